/* Programs, types and values as text. */
#include <string.h>

#include "serialization/load.h"
#include "sheaf/json.h"
#include "sheaf/notation.h"
#include "tests/fuzz/targets/fuzz.h"

static bool read_program(const char *name, sheaf_string input) {
    sheaf_bytes *bytes = fuzz_copy(input);
    sheaf_computation *program;
    bool accepted = fuzz_affords(sheaf_program_read(NULL, name, bytes, &program));
    sheaf_release(bytes);
    if (accepted)
        fuzz_check_computation(program);
    return accepted;
}

bool fuzz_notation(sheaf_string input) {
    return read_program("input.sheaf", input);
}

/* A computation or a type, as JSON. */
bool fuzz_stored(sheaf_string input) {
    if (!memmem(input.bytes, input.size, "sheaf-type", strlen("sheaf-type")))
        return read_program("input.json", input);
    sheaf_bytes *json = fuzz_copy(input);
    sheaf_type *type;
    bool accepted = fuzz_accepts(sheaf_type_from_json(json->data, &type));
    sheaf_release(json);
    if (accepted)
        fuzz_check_type(type);
    return accepted;
}

/* Compares texts and not values, for JSON has only one NaN. */
static void check_value(const sheaf_value *value, const sheaf_type *type) {
    char *first, *second;
    sheaf_value *again;
    if (!fuzz_affords(sheaf_value_to_json(value, type, &first)))
        return;
    fuzz_must(sheaf_annotate(sheaf_value_from_json(first, strlen(first), type, &again),
                             "reading back %s", first));
    fuzz_must(sheaf_value_to_json(again, type, &second));
    if (strcmp(first, second) != 0)
        fuzz_fault("%s reads back as %s", first, second);
    sheaf_release(again);
    sheaf_release(first);
    sheaf_release(second);
}

/* A type on the first line, and then a file that holds a value of it. */
bool fuzz_values(sheaf_string input) {
    sheaf_bytes *line = fuzz_copy(fuzz_take_line(&input)), *file = fuzz_copy(input);
    sheaf_type *type;
    sheaf_value *value = NULL;
    if (fuzz_accepts(sheaf_type_from_text(line->data, &type))) {
        if (fuzz_accepts(sheaf_value_decode(file, "input", type, &value)))
            check_value(value, type);
        fuzz_check_type(type);
    }
    sheaf_release(value);
    sheaf_release(file);
    sheaf_release(line);
    return value != NULL;
}
