/* Prints a schema, as Sheaf is built: write-schema job|stack */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "packaging/schemas/schemas.h"

void check(sheaf_status status) {
    if (!status)
        return;
    fprintf(stderr, "write-schema: %s\n", sheaf_status_message(status));
    exit(EXIT_FAILURE);
}

json_t *pack(const char *format, ...) {
    json_error_t error;
    va_list arguments;
    va_start(arguments, format);
    json_t *value = json_vpack_ex(&error, 0, format, arguments);
    va_end(arguments);
    check(value ? SHEAF_OK : sheaf_fail(SHEAF_FAILED, "%s: %s", format, error.text));
    return value;
}

void put(json_t *object, const char *key, json_t *value) {
    check(json_object_set_new(object, key, value) ? sheaf_no_memory() : SHEAF_OK);
}

void append(json_t *array, json_t *value) {
    check(json_array_append_new(array, value) ? sheaf_no_memory() : SHEAF_OK);
}

/* A reference is a URI, which has no spaces. */
json_t *reference_to(const char *definition) {
    json_t *uri = pack("s", "#/definitions/");
    for (const char *byte = definition; *byte; byte++) {
        json_auto_t *start = uri;
        uri = *byte == ' ' ? pack("s+", json_string_value(start), "%20")
                           : pack("s+#", json_string_value(start), byte, 1);
    }
    return pack("{so}", "$ref", uri);
}

json_t *closed(json_t *properties) {
    return pack("{so sb}", "properties", properties, "additionalProperties", false);
}

json_t *when_kind(const char *key, const char *kind, json_t *schema) {
    return pack("{s{s[s] s{s{ss}}} so}", "if", "required", key, "properties", key, "const", kind,
                "then", schema);
}

json_t *by_presence(const char *key, json_t *with, json_t *without) {
    return pack("{s{ss s[s]} so so}", "if", "type", "object", "required", key, "then", with, "else",
                without);
}

int main(int argc, char **argv) {
    if (argc != 2 || (strcmp(argv[1], "job") != 0 && strcmp(argv[1], "stack") != 0))
        check(sheaf_fail(SHEAF_INVALID, "expected job or stack"));
    json_auto_t *whole = pack("{ss ss+ ss}", "$schema", "http://json-schema.org/draft-07/schema#",
                              "title", "Sheaf ", argv[1], "type", "object");
    json_t *definitions = pack("{}");
    json_t *root = strcmp(argv[1], "job") ? stack_schema(definitions) : job_schema(definitions);
    put(json_object_get(root, "properties"), "$schema", pack("{ss}", "type", "string"));
    check(json_object_update_new(whole, root) ? sheaf_no_memory() : SHEAF_OK);
    put(whole, "definitions", definitions);
    return json_dumpf(whole, stdout, JSON_INDENT(2)) || puts("") < 0 || fflush(stdout);
}
