#include "jobs/report/html.h"

#include <string.h>

#include "serialization/utf8.h"

static const char *replacement_for(const char *character, size_t length) {
    static const char *const entities[] = {
        ['"'] = "&quot;", ['&'] = "&amp;", ['\''] = "&#39;", ['<'] = "&lt;", ['>'] = "&gt;",
    };
    unsigned char byte = (unsigned char)*character;
    if (!length || (byte < ' ' && byte != '\n' && byte != '\t'))
        return "\ufffd";
    return byte < SHEAF_COUNT(entities) ? entities[byte] : NULL;
}

void sheaf_html_write(sheaf_text *page, const char *bytes, size_t size) {
    for (size_t i = 0; i < size;) {
        size_t length = sheaf_utf8_length(bytes + i, size - i);
        const char *replacement = replacement_for(bytes + i, length);
        if (replacement)
            sheaf_text_put(page, replacement);
        else
            sheaf_text_write(page, bytes + i, length);
        i += length ? length : 1;
    }
}

void sheaf_html_put(sheaf_text *page, const char *string) {
    sheaf_html_write(page, string, strlen(string));
}
