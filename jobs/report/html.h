/* Text for a page, and its style sheet. */
#ifndef SHEAF_JOBS_REPORT_HTML_H
#define SHEAF_JOBS_REPORT_HTML_H

#include "base/text.h"

/* The colours of the style sheet are the classes c0, c1 and so on. */
#define SHEAF_COLOURS 20

extern const char *const sheaf_style_rules[]; /* ends with NULL */

/* Writes any bytes as text, which is also safe inside an attribute's quotes. */
void sheaf_html_write(sheaf_text *page, const char *bytes, size_t size);
void sheaf_html_put(sheaf_text *page, const char *string);

#endif
