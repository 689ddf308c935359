/* A job's JSON, laid out as a person would write it: what is short stays on one line. */
#ifndef SHEAF_JOBS_REPORT_SETTINGS_H
#define SHEAF_JOBS_REPORT_SETTINGS_H

#include <jansson.h>

#include "base/text.h"

/* Writes the text of a <pre>. */
void sheaf_settings_write(sheaf_text *page, json_t *document);

#endif
