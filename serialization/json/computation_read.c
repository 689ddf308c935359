/* A computation from JSON. Every step goes through the builder, so nothing in a file is trusted. */
#include <string.h>

#include "computations/library.h"
#include "serialization/json/stored.h"
#include "sheaf/json.h"
#include "sheaf/notation.h"
#include "values/reference.h"

typedef struct reader {
    const sheaf_library *library;
    bool is_callers; /* see sheaf_data_parsed */
    sheaf_builder *builder;
    sheaf_arena arena;
    sheaf_list *types;
    SHEAF_VECTOR(struct function) functions;

    /* Of the function that is being read. */
    sheaf_node *parameter;
    sheaf_node *captures; /* a struct of them, in a function around it */
} reader;

/* A row of the table of functions. */
struct function {
    const sheaf_node *lambda; /* whose operands are selections from `captures` */
    const sheaf_type *captures;
};

typedef struct step {
    sheaf_json row;
    size_t count;
    sheaf_node **operands;
} step;

static sheaf_status read_own_type(reader *reader, const step *step, sheaf_type **out) {
    return sheaf_stored_read_type(sheaf_json_required(step->row, "type"), reader->types, out);
}

static sheaf_status read_index(const step *step, size_t *out) {
    int64_t index = 0;
    SHEAF_TRY(sheaf_json_integer(sheaf_json_required(step->row, "index"), 0, INT64_MAX, &index));
    *out = (size_t)index;
    return SHEAF_OK;
}

static sheaf_status read_parameter(reader *reader, const step *step, sheaf_node **out) {
    *out = reader->parameter;
    return *out ? SHEAF_OK : sheaf_json_fail(step->row, "there is no parameter here");
}

static sheaf_status read_capture(reader *reader, const step *step, sheaf_node **out) {
    if (!reader->captures)
        return sheaf_json_fail(step->row, "only a function can capture");
    size_t index, count = reader->captures->operand_count;
    SHEAF_TRY(sheaf_stored_read_reference(sheaf_json_required(step->row, "index"), count, &index));
    *out = reader->captures->operands[index];
    return SHEAF_OK;
}

static sheaf_status read_bytes(sheaf_json place, sheaf_arena *arena, sheaf_string *out) {
    static const char digits[] = "0123456789abcdef";
    const char *hex;
    SHEAF_TRY(sheaf_json_string(place, &hex));
    size_t length = strlen(hex);
    if (length % 2 || strspn(hex, digits) != length)
        return sheaf_json_expected(place, "pairs of hexadecimal digits, in lower case");
    char *bytes = sheaf_arena_allocate(arena, length / 2, 1);
    if (!bytes)
        return sheaf_no_memory();
    for (size_t i = 0; i < length; i++)
        bytes[i / 2] = (char)(16 * bytes[i / 2] + (int)(strchr(digits, hex[i]) - digits));
    *out = (sheaf_string){bytes, length / 2};
    return SHEAF_OK;
}

static sheaf_status read_element(sheaf_json place, sheaf_dtype dtype, sheaf_arena *arena,
                                 void *element) {
    if (dtype == SHEAF_STR)
        return read_bytes(place, arena, element);
    sheaf_string bytes = {"", 0};
    SHEAF_TRY(read_bytes(place, arena, &bytes));
    if (bytes.size != sheaf_dtypes[dtype].size)
        return sheaf_json_fail(place, "expected %zu bytes, found %zu", sheaf_dtypes[dtype].size,
                               bytes.size);
    memcpy(element, bytes.bytes, bytes.size);
    return SHEAF_OK;
}

static sheaf_status read_hex(sheaf_json list, const sheaf_type *type, sheaf_arena *arena,
                             sheaf_value **out) {
    if (type->kind != SHEAF_TENSOR || type->tensor.dtype == SHEAF_BOOL)
        return sheaf_json_fail(list, "%s cannot be given as bytes", sheaf_label(type).text);
    sheaf_dtype dtype = type->tensor.dtype;
    size_t count, size = sheaf_dtypes[dtype].size;
    SHEAF_TRY(sheaf_json_annotate(
        list, sheaf_shape_count(dtype, type->tensor.rank, type->tensor.sizes, &count)));
    SHEAF_TRY(sheaf_json_array(list, count, count, &count));
    char *elements = sheaf_arena_allocate(arena, count, size);
    if (!elements)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_element(sheaf_json_item(list, i), dtype, arena, elements + i * size));
    return sheaf_value_tensor(dtype, type->tensor.rank, type->tensor.sizes, elements, out);
}

/* A literal has its JSON as a string under "value", or its elements' bytes under "hex". */
static sheaf_status read_literal_value(sheaf_json step, const sheaf_type *type, sheaf_value **out) {
    sheaf_json hex = sheaf_json_optional(step, "hex"), value = sheaf_json_required(step, "value");
    if (hex.value && value.value)
        return sheaf_json_fail(step, "a literal has either \"value\" or \"hex\", not both");
    SHEAF_SCOPED_WITH(sheaf_arena_clear) sheaf_arena arena = {0};
    if (hex.value)
        return read_hex(hex, type, &arena, out);
    const char *json;
    SHEAF_TRY(sheaf_json_string(value, &json));
    return sheaf_json_annotate(value, sheaf_value_from_json(json, strlen(json), type, out));
}

static sheaf_status read_literal(reader *reader, const step *step, sheaf_node **out) {
    sheaf_type *type = NULL;
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_TRY(read_own_type(reader, step, &type));
    SHEAF_TRY(read_literal_value(step->row, type, &value));
    *out = sheaf_build_widened(reader->builder, sheaf_build_literal(reader->builder, value), type);
    return SHEAF_OK;
}

static sheaf_status read_data(reader *reader, const step *step, sheaf_node **out) {
    sheaf_type *type = NULL;
    const char *uri;
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_TRY(read_own_type(reader, step, &type));
    SHEAF_TRY(sheaf_json_string(sheaf_json_required(step->row, "uri"), &uri));
    SHEAF_TRY(
        sheaf_json_annotate(step->row, sheaf_data_parsed(uri, type, reader->is_callers, &value)));
    *out = sheaf_build_literal(reader->builder, value);
    return SHEAF_OK;
}

static sheaf_status check_captured(const step *step, const sheaf_type *captures) {
    if (step->count != captures->fields.count)
        return sheaf_json_fail(step->row, "expected %zu operands to capture, found %zu",
                               captures->fields.count, step->count);
    for (size_t i = 0; i < step->count; i++)
        if (!sheaf_type_equal(captures->fields.types[i], step->operands[i]->type))
            return sheaf_json_fail(step->row, "capture %zu: expected %s, found %s", i,
                                   sheaf_label(captures->fields.types[i]).text,
                                   sheaf_label(step->operands[i]->type).text);
    return SHEAF_OK;
}

static sheaf_status read_lambda(reader *reader, const step *step, sheaf_node **out) {
    size_t number;
    SHEAF_TRY(sheaf_stored_read_reference(sheaf_json_required(step->row, "function"),
                                          reader->functions.count, &number));
    const struct function *function = &reader->functions.items[number];
    SHEAF_TRY(check_captured(step, function->captures));

    /* The builder keeps only the captures that are used, in an order of its own. */
    const sheaf_node *lambda = function->lambda;
    sheaf_node **used = sheaf_arena_allocate(&reader->arena, lambda->operand_count, sizeof *used);
    if (!used)
        return sheaf_no_memory();
    for (size_t i = 0; i < lambda->operand_count; i++)
        used[i] = step->operands[lambda->operands[i]->detail.index];
    sheaf_instruction instruction = {.form = SHEAF_FORM_LAMBDA,
                                     .type = lambda->type,
                                     .detail = lambda->detail,
                                     .operand_count = lambda->operand_count};
    *out = sheaf_build_copy(reader->builder, &instruction, used);
    return SHEAF_OK;
}

static sheaf_status read_call(reader *reader, const step *step, sheaf_node **out) {
    *out = sheaf_build_call(reader->builder, step->operands[0],
                            step->count > 1 ? step->operands[1] : NULL);
    return SHEAF_OK;
}

static sheaf_status read_struct(reader *reader, const step *step, sheaf_node **out) {
    const char **names;
    SHEAF_TRY(sheaf_stored_read_names(step->row, step->count, &reader->arena, &names));
    *out = sheaf_build_struct(reader->builder, step->count, names, step->operands);
    return SHEAF_OK;
}

static sheaf_status read_selection(reader *reader, const step *step, sheaf_node **out) {
    size_t index;
    SHEAF_TRY(read_index(step, &index));
    *out = sheaf_build_item(reader->builder, step->operands[0], index);
    return SHEAF_OK;
}

static sheaf_status read_widening(reader *reader, const step *step, sheaf_node **out) {
    sheaf_type *type = NULL;
    SHEAF_TRY(read_own_type(reader, step, &type));
    *out = sheaf_build_widened(reader->builder, step->operands[0], type);
    return SHEAF_OK;
}

static sheaf_status read_apply(reader *reader, const step *step, sheaf_node **out) {
    const char *op = NULL, *builtin = NULL;
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(step->row, "op"), &op));
    SHEAF_TRY(sheaf_json_string(
        (op ? sheaf_json_optional : sheaf_json_required)(step->row, "builtin"), &builtin));
    if (op && builtin)
        return sheaf_json_fail(step->row, "expected \"builtin\" or \"op\", found both");
    if (op && !sheaf_library_op_named(reader->library, op))
        return sheaf_json_fail(step->row, "the program needs a library with the op \"%s\"", op);
    *out = op ? sheaf_build_apply_with(reader->builder, reader->library, op, step->count,
                                       step->operands)
              : sheaf_build_apply(reader->builder, builtin, step->count, step->operands);
    return SHEAF_OK;
}

#define KEYS(...)                                                                                  \
    { "form", "name", "operands", __VA_ARGS__ }

/* `read` leaves the builder's errors in the builder. */
static const struct form {
    const char *name;
    size_t least, most; /* operands */
    sheaf_status (*read)(reader *reader, const step *step, sheaf_node **out);
    const char *keys[7];
} forms[] = {
    {"parameter", 0, 0, read_parameter, KEYS(NULL)},
    {"capture", 0, 0, read_capture, KEYS("index")},
    {"literal", 0, 0, read_literal, KEYS("type", "value", "hex")},
    {"data", 0, 0, read_data, KEYS("type", "uri")},
    {"lambda", 0, SIZE_MAX, read_lambda, KEYS("function")},
    {"call", 1, 2, read_call, KEYS(NULL)},
    {"struct", 0, SIZE_MAX, read_struct, KEYS("names")},
    {"selection", 1, 1, read_selection, KEYS("index")},
    {"widening", 1, 1, read_widening, KEYS("type")},
    {"apply", 0, SIZE_MAX, read_apply, KEYS("builtin", "op")},
};

static sheaf_status builder_error_at(reader *reader, sheaf_json place) {
    return sheaf_json_annotate(place, sheaf_retain(sheaf_builder_status(reader->builder)));
}

static sheaf_status read_operands(reader *reader, const struct form *form, sheaf_node *const *nodes,
                                  size_t count, step *step) {
    sheaf_json list =
        (form->least ? sheaf_json_required : sheaf_json_optional)(step->row, "operands");
    SHEAF_TRY(sheaf_json_array(list, form->least, form->most, &step->count));
    step->operands = sheaf_arena_allocate(&reader->arena, step->count, sizeof *step->operands);
    if (!step->operands)
        return sheaf_no_memory();
    for (size_t i = 0, number; i < step->count; i++) {
        SHEAF_TRY(sheaf_stored_read_reference(sheaf_json_item(list, i), count, &number));
        step->operands[i] = nodes[number];
    }
    return SHEAF_OK;
}

/* Reads the step that follows `count` others into `nodes`. */
static sheaf_status read_step(reader *reader, sheaf_json row, sheaf_node **nodes, size_t count) {
    step step = {.row = row};
    size_t form;
    const char *name = NULL;
    SHEAF_TRY(sheaf_json_object(row, NULL));
    SHEAF_TRY(SHEAF_JSON_CHOICE(sheaf_json_required(row, "form"), forms, &form));
    SHEAF_TRY(sheaf_json_object(row, forms[form].keys));
    SHEAF_TRY(sheaf_json_string(sheaf_json_optional(row, "name"), &name));
    SHEAF_TRY(read_operands(reader, &forms[form], nodes, count, &step));
    SHEAF_TRY(forms[form].read(reader, &step, &nodes[count]));
    if (name)
        sheaf_build_named(reader->builder, nodes[count], name, strlen(name));
    return builder_error_at(reader, row);
}

static sheaf_status read_steps(reader *reader, sheaf_json owner, sheaf_node **out) {
    sheaf_json list = sheaf_json_required(owner, "steps");
    size_t count;
    SHEAF_TRY(sheaf_json_array(list, 1, SIZE_MAX, &count));
    sheaf_node **nodes = sheaf_arena_allocate(&reader->arena, count, sizeof *nodes);
    if (!nodes)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_step(reader, sheaf_json_item(list, i), nodes, i));
    *out = nodes[count - 1];
    return SHEAF_OK;
}

/* Opens a function that stands in for whatever surrounds the lambdas of this row. */
static sheaf_status open_enclosing_function(reader *reader, sheaf_json row) {
    sheaf_json list = sheaf_json_optional(row, "captures");
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(list, 0, SIZE_MAX, &count));
    sheaf_type **types = sheaf_arena_allocate(&reader->arena, count, sizeof *types), *whole;
    sheaf_node **items = sheaf_arena_allocate(&reader->arena, count, sizeof *items);
    if (!types || !items)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_stored_read_type(sheaf_json_item(list, i), reader->types, &types[i]));
    SHEAF_TRY(sheaf_json_annotate(list, sheaf_type_struct(count, NULL, types, &whole)));
    sheaf_node *parameter = sheaf_build_parameter(reader->builder, whole);
    sheaf_release(whole);
    for (size_t i = 0; i < count; i++)
        items[i] = sheaf_build_item(reader->builder, parameter, i);
    reader->captures = sheaf_build_struct(reader->builder, count, NULL, items);
    return builder_error_at(reader, row);
}

static sheaf_status read_function(reader *reader, sheaf_json row) {
    sheaf_type *type = NULL;
    sheaf_node *result;
    SHEAF_TRY(sheaf_json_object(row, SHEAF_WORDS("parameter", "captures", "steps")));
    SHEAF_TRY(sheaf_stored_read_type(sheaf_json_optional(row, "parameter"), reader->types, &type));
    SHEAF_TRY(open_enclosing_function(reader, row));
    reader->parameter = sheaf_build_parameter(reader->builder, type);
    SHEAF_TRY(builder_error_at(reader, row));
    SHEAF_TRY(read_steps(reader, row, &result));
    struct function function = {sheaf_build_lambda(reader->builder, result),
                                reader->captures->type};
    sheaf_build_lambda(reader->builder, reader->captures);
    reader->parameter = reader->captures = NULL;
    SHEAF_TRY(builder_error_at(reader, row));
    return SHEAF_PUSH(&reader->functions, function);
}

static sheaf_status read_document(reader *reader, sheaf_json document, sheaf_computation **out) {
    SHEAF_TRY(
        sheaf_stored_read_header(document, SHEAF_COMPUTATION_FORMAT,
                                 SHEAF_WORDS("format", "version", "types", "functions", "steps")));
    SHEAF_TRY(sheaf_stored_read_types(document, &reader->arena, &reader->types));
    SHEAF_TRY(sheaf_builder_create(&reader->builder));
    sheaf_json functions = sheaf_json_required(document, "functions");
    size_t count;
    SHEAF_TRY(sheaf_json_array(functions, 0, SIZE_MAX, &count));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(read_function(reader, sheaf_json_item(functions, i)));
    sheaf_node *result;
    SHEAF_TRY(read_steps(reader, document, &result));
    return sheaf_json_annotate(document, sheaf_builder_finish(reader->builder, result, out));
}

static sheaf_status read_computation(reader reader, const char *json, size_t size, const char *file,
                                     sheaf_computation **out) {
    json_auto_t *document = NULL;
    SHEAF_TRY(sheaf_json_parse(json, size, file, &document));
    sheaf_status status = read_document(&reader, sheaf_json_root(document, file), out);
    sheaf_release(reader.builder);
    sheaf_arena_clear(&reader.arena);
    sheaf_free(reader.functions.items);
    return status;
}

sheaf_status sheaf_stored_read_computation(const sheaf_library *library, const char *json,
                                           size_t size, const char *file, sheaf_computation **out) {
    return read_computation((reader){.library = library}, json, size, file, out);
}

sheaf_status sheaf_computation_from_json_with(const sheaf_library *library, const char *json,
                                              sheaf_computation **out) {
    return read_computation((reader){library, .is_callers = true}, json, strlen(json), NULL, out);
}

sheaf_status sheaf_computation_from_json(const char *json, sheaf_computation **out) {
    return sheaf_computation_from_json_with(NULL, json, out);
}
