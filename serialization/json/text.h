/* A JSON document, or any part of one, as text. */
#ifndef SHEAF_SERIALIZATION_JSON_TEXT_H
#define SHEAF_SERIALIZATION_JSON_TEXT_H

#include <jansson.h>

#include "base/text.h"

/* `flags` are those of json_dumps. */
void sheaf_text_json(sheaf_text *text, const json_t *value, size_t flags);

#endif
