/* Appends a JSON document to a text. */
#include "serialization/json/text.h"

static int append(const char *bytes, size_t size, void *text) {
    sheaf_text_write(text, bytes, size);
    return 0;
}

void sheaf_text_json(sheaf_text *text, const json_t *value, size_t flags) {
    text->exhausted |= json_dump_callback(value, append, text, flags | JSON_ENCODE_ANY) != 0;
}
