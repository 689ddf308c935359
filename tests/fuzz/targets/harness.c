#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "serialization/json/body_table.h"
#include "serialization/json/type_table.h"
#include "serialization/notation/words.h"
#include "sheaf/notation.h"
#include "tests/fuzz/targets/fuzz.h"

const fuzz_target fuzz_targets[] = {
    {"notation", fuzz_notation, FUZZ_TOKENS}, {"values", fuzz_values, FUZZ_TOKENS},
    {"stored", fuzz_stored, FUZZ_JSON},       {"job", fuzz_job, FUZZ_JSON},
    {"stack", fuzz_stack, FUZZ_JSON},         {"weights", fuzz_weights, FUZZ_JSON},
    {"arrays", fuzz_arrays, FUZZ_BYTES},      {"csv", fuzz_csv, FUZZ_BYTES},
    {"leaf", fuzz_leaf, FUZZ_TOKENS},         {"protobuf", fuzz_protobuf, FUZZ_PROTOBUF},
    {"graph", fuzz_graph, FUZZ_PROTOBUF},     {"grpc", fuzz_grpc, FUZZ_BYTES},
    {"link", fuzz_link, FUZZ_PROTOBUF},       {"onnx", fuzz_onnx, FUZZ_PROTOBUF},
    {"hlo", fuzz_hlo, FUZZ_PROTOBUF},         {0},
};

char fuzz_refusal[256];

void fuzz_fault(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("FAULT: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    abort();
}

void fuzz_must(sheaf_status status) {
    if (status)
        fuzz_fault("code %d: %s", sheaf_status_code(status), sheaf_status_message(status));
}

bool fuzz_accepts(sheaf_status status) {
    if (!status)
        return true;
    if (sheaf_status_code(status) != SHEAF_INVALID || !*sheaf_status_message(status))
        fuzz_must(status);
    strncpy(fuzz_refusal, sheaf_status_message(status), sizeof fuzz_refusal - 1);
    sheaf_release(status);
    return false;
}

bool fuzz_affords(sheaf_status status) {
    if (sheaf_status_code(status) != SHEAF_NO_MEMORY)
        return fuzz_accepts(status);
    sheaf_release(status);
    return false;
}

/* A type prints its names bare, as TensorFlow Federated does, so no other name reads back. */
static bool has_only_words(const sheaf_type *type) {
    sheaf_type_table table = {0};
    bool only_words = true;
    fuzz_must(sheaf_type_table_add(&table, type, &(sheaf_type_entry *){0}));
    for (size_t i = 0; i < table.entries.count; i++) {
        const sheaf_type *part = table.entries.items[i]->type;
        for (size_t field = 0; field < sheaf_type_count(part); field++) {
            const char *name = sheaf_type_name(part, field);
            only_words &= !name || sheaf_word_length(sheaf_string_of(name)) == strlen(name);
        }
    }
    sheaf_type_table_clear(&table);
    return only_words;
}

void fuzz_check_type(sheaf_type *type) {
    char *text, *json;
    sheaf_type *from_text = NULL, *from_json;
    fuzz_must(sheaf_type_to_text(type, &text));
    if (has_only_words(type))
        fuzz_must(sheaf_annotate(sheaf_type_from_text(text, &from_text), "reading back %s", text));
    fuzz_must(sheaf_type_to_json(type, &json));
    fuzz_must(sheaf_annotate(sheaf_type_from_json(json, &from_json), "reading back %s", json));
    FUZZ_EXPECT((!from_text || sheaf_type_equal(type, from_text)) &&
                sheaf_type_equal(type, from_json));
    void *const made[] = {type, text, json, from_text, from_json};
    for (size_t i = 0; i < SHEAF_COUNT(made); i++)
        sheaf_release(made[i]);
}

static bool hands_over_constant(const sheaf_computation *body) {
    const sheaf_instruction *all = body->instructions;
    for (const sheaf_instruction *user = all; user < all + body->count; user++)
        for (size_t i = 0; user->form == SHEAF_FORM_LAMBDA && i < user->operand_count; i++) {
            const sheaf_instruction *captured = &all[user->operands[i]];
            if (captured->form == SHEAF_FORM_LITERAL ||
                (captured->form == SHEAF_FORM_LAMBDA && !captured->operand_count))
                return true;
        }
    return false;
}

/* As text, a function that captures a constant gets it in its body: see docs/formats.md. */
static bool captures_constant(const sheaf_computation *computation) {
    sheaf_body_table bodies = {0};
    bool found = hands_over_constant(computation);
    fuzz_must(sheaf_body_table_fill(&bodies, computation));
    for (size_t i = 0; i < bodies.entries.count; i++)
        found |= hands_over_constant(bodies.entries.items[i]->body);
    sheaf_body_table_clear(&bodies);
    return found;
}

/* Writing may be refused, as it is for a string that is not UTF-8 in a constant sequence. */
static void check_form(const sheaf_computation *computation, bool is_exact,
                       sheaf_status (*write)(const sheaf_computation *, char **),
                       sheaf_status (*read)(const char *, sheaf_computation **)) {
    char *text;
    sheaf_computation *again;
    if (!fuzz_affords(write(computation, &text)))
        return;
    fuzz_must(sheaf_annotate(read(text, &again), "reading back %s", text));
    if (!(is_exact ? sheaf_computation_equal(computation, again)
                   : sheaf_type_equal(computation->type, again->type)))
        fuzz_fault("this reads back as another computation: %s", text);
    sheaf_release(again);
    sheaf_release(text);
}

void fuzz_check_computation(sheaf_computation *computation) {
    check_form(computation, !captures_constant(computation), sheaf_computation_to_text,
               sheaf_computation_from_text);
    check_form(computation, true, sheaf_computation_to_json, sheaf_computation_from_json);
    sheaf_release(computation);
}

sheaf_string fuzz_take_line(sheaf_string *input) {
    const char *end = memchr(input->bytes, '\n', input->size);
    sheaf_string line = {input->bytes, end ? (size_t)(end - input->bytes) : input->size};
    size_t taken = line.size + (end != NULL);
    *input = (sheaf_string){input->bytes + taken, input->size - taken};
    return line;
}

uint8_t fuzz_take_byte(sheaf_string *input) {
    if (!input->size)
        return 0;
    input->size--;
    return (uint8_t)*input->bytes++;
}

sheaf_bytes *fuzz_copy(sheaf_string input) {
    sheaf_bytes *bytes = sheaf_bytes_create(input.size);
    FUZZ_EXPECT(bytes);
    memcpy(bytes->data, input.bytes, input.size);
    return bytes;
}
