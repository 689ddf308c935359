/* Parses text into a JSON document, and rewords jansson's errors. */
#include <stdio.h>
#include <string.h>

#include "serialization/charset.h"
#include "serialization/json/document.h"
#include "serialization/json/scanner.h"
#include "serialization/utf8.h"

/* A hint for syntax that other languages allow. The scanner is at the token that was refused. */
static const char *explain(const sheaf_scanner *scanner) {
    if (scanner->offset >= scanner->size)
        return "";
    size_t before = scanner->offset;
    while (before && strchr(" \t\r\n", scanner->text[before - 1]))
        before--;
    char byte = scanner->text[scanner->offset];
    if ((byte == '}' || byte == ']') && before && scanner->text[before - 1] == ',')
        return "; JSON has no comma after the last item";
    if (byte == '/' || byte == '#')
        return "; JSON has no comments";
    return byte == '\'' ? "; JSON's strings are in double quotes" : "";
}

sheaf_status sheaf_json_parse(const char *text, size_t size, const char *file, json_t **out) {
    sheaf_scanner scanner = sheaf_scanner_start(text, size);
    json_error_t error;
    json_t *document =
        json_loadb(scanner.text, scanner.size,
                   JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
    if (document) {
        *out = document;
        return SHEAF_OK;
    }
    /* When one of its own allocations fails, jansson may leave no message at all. */
    if (!*error.text || json_error_code(&error) == json_error_out_of_memory)
        return sheaf_no_memory();
    /* It stands just past the token that it refused. */
    scanner.offset = error.position > 0 ? (size_t)error.position - 1 : 0;
    if (json_error_code(&error) == json_error_stack_overflow)
        snprintf(error.text, sizeof error.text, "nested deeper than the limit of %d levels",
                 JSON_PARSER_MAX_DEPTH);
    sheaf_excerpt cause = sheaf_excerpt_of(error.text, strlen(error.text));
    return sheaf_scanner_locate(&scanner, file,
                                sheaf_fail(SHEAF_INVALID, "%s%s", cause.text, explain(&scanner)));
}

/* A file that is not JSON at all gets a plain error, since jansson's would not help. */
static sheaf_status expect_document(const sheaf_bytes *text, const char *label) {
    sheaf_scanner scanner = sheaf_scanner_start(text->data, text->size);
    scanner.comments = true; /* which the parser explains */
    int first = sheaf_scanner_peek(&scanner);
    if (first == SHEAF_END_OF_TEXT)
        return sheaf_fail(SHEAF_INVALID, "%s: the file is empty; expected a JSON object", label);
    if (first == '{' || first == '[' || first == '/')
        return SHEAF_OK;
    return sheaf_scanner_locate(
        &scanner, label, sheaf_scanner_expected(&scanner, "a JSON object, which starts with '{'"));
}

sheaf_status sheaf_json_load(const char *path, json_t **out) {
    const char *label = sheaf_file_label(path);
    SHEAF_SCOPED sheaf_bytes *bytes = NULL, *text = NULL;
    SHEAF_TRY(sheaf_file_read(path, &bytes));
    SHEAF_TRY(sheaf_text_decode(bytes, label, &text));
    SHEAF_TRY(expect_document(text, label));
    return sheaf_json_parse(text->data, text->size, label, out);
}
