/* A computation as JSON: tables of its types and functions, and then its own steps. */
#include <string.h>

#include "computations/intrinsic.h"
#include "computations/op.h"
#include "serialization/json/body_table.h"
#include "serialization/json/stored.h"
#include "serialization/json/value_json.h"
#include "sheaf/json.h"
#include "sheaf/notation.h"

typedef struct writer {
    sheaf_text text; /* what follows the types, which are known only at the end */
    sheaf_type_table types;
    sheaf_body_table bodies;
} writer;

static sheaf_status write_type(writer *writer, const char *before, const sheaf_type *type) {
    sheaf_type_entry *entry;
    SHEAF_TRY(sheaf_type_table_add(&writer->types, type, &entry));
    sheaf_text_printf(&writer->text, "%s%zu", before, entry->number);
    return SHEAF_OK;
}

static sheaf_status write_string(writer *writer, const char *key, const char *string) {
    sheaf_text_printf(&writer->text, ", \"%s\": ", key);
    return sheaf_string_write_json(&writer->text, string, strlen(string));
}

static sheaf_status write_index(writer *writer, const sheaf_instruction *step) {
    sheaf_text_printf(&writer->text, ", \"index\": %zu", step->detail.index);
    return SHEAF_OK;
}

static sheaf_status write_own_type(writer *writer, const sheaf_instruction *step) {
    return write_type(writer, ", \"type\": ", step->type);
}

static sheaf_string element_bytes(const sheaf_value *tensor, size_t index) {
    if (tensor->tensor.dtype == SHEAF_STR)
        return ((const sheaf_string *)tensor->tensor.elements)[index];
    size_t size = sheaf_dtypes[tensor->tensor.dtype].size;
    return (sheaf_string){(const char *)tensor->tensor.elements + index * size, size};
}

static void write_hex(sheaf_text *text, const sheaf_value *tensor) {
    sheaf_text_put(text, ", \"hex\": [");
    for (size_t i = 0; i < tensor->tensor.count; i++) {
        sheaf_string element = element_bytes(tensor, i);
        sheaf_text_put(text, i ? ", \"" : "\"");
        for (size_t j = 0; j < element.size; j++)
            sheaf_text_printf(text, "%02x", (unsigned char)element.bytes[j]);
        sheaf_text_put(text, "\"");
    }
    sheaf_text_put(text, "]");
}

/* The value's JSON, if that reads back as the same bits. */
static sheaf_status exact_json(const sheaf_value *value, const sheaf_type *type, char **out) {
    SHEAF_SCOPED char *json = NULL;
    SHEAF_SCOPED sheaf_value *again = NULL;
    SHEAF_TRY(sheaf_value_to_json(value, type, &json));
    SHEAF_TRY(sheaf_value_from_json(json, strlen(json), type, &again));
    if (!sheaf_value_equal(value, again))
        return sheaf_fail(SHEAF_INVALID, "JSON cannot hold this %s exactly",
                          sheaf_label(type).text);
    *out = SHEAF_TAKE(json);
    return SHEAF_OK;
}

/* Writes a literal bit for bit, after a comma. jansson holds neither 64-bit unsigned integers nor
 * NaN, so the value's own JSON is embedded as a string, under "value". A tensor that JSON cannot
 * hold either, with a NaN's payload or bytes that are not UTF-8, goes under "hex". */
static sheaf_status write_literal_value(sheaf_text *text, const sheaf_value *value,
                                        const sheaf_type *type) {
    SHEAF_SCOPED char *json = NULL;
    sheaf_status status = value->kind == SHEAF_TENSOR ? exact_json(value, type, &json)
                                                      : sheaf_value_to_json(value, type, &json);
    if (status && status->code != SHEAF_NO_MEMORY && value->kind == SHEAF_TENSOR) {
        sheaf_release(status);
        write_hex(text, value);
        return SHEAF_OK;
    }
    if (!json)
        return status;
    sheaf_text_put(text, ", \"value\": ");
    return sheaf_string_write_json(text, json, strlen(json));
}

static sheaf_status write_literal(writer *writer, const sheaf_instruction *step) {
    SHEAF_TRY(write_own_type(writer, step));
    return write_literal_value(&writer->text, step->detail.value, step->type);
}

static sheaf_status write_data(writer *writer, const sheaf_instruction *step) {
    SHEAF_TRY(write_own_type(writer, step));
    return write_string(writer, "uri", step->detail.value->data.uri);
}

static sheaf_status write_lambda(writer *writer, const sheaf_instruction *step) {
    sheaf_text_printf(&writer->text, ", \"function\": %zu",
                      sheaf_body_table_find(&writer->bodies, step->detail.body)->number);
    return SHEAF_OK;
}

static sheaf_status write_names(writer *writer, const sheaf_instruction *step) {
    return sheaf_stored_write_names(&writer->text, step->type);
}

static sheaf_status write_intrinsic(writer *writer, const sheaf_instruction *step) {
    return write_string(writer, "builtin", step->detail.intrinsic->name);
}

static sheaf_status write_op(writer *writer, const sheaf_instruction *step) {
    return write_string(writer, step->detail.op->library ? "op" : "builtin", step->detail.op->name);
}

static const struct {
    const char *name;
    sheaf_status (*write_detail)(writer *writer, const sheaf_instruction *step);
} forms[] = {
    [SHEAF_FORM_PARAMETER] = {"parameter", NULL},
    [SHEAF_FORM_CAPTURE] = {"capture", write_index},
    [SHEAF_FORM_LITERAL] = {"literal", write_literal},
    [SHEAF_FORM_DATA] = {"data", write_data},
    [SHEAF_FORM_LAMBDA] = {"lambda", write_lambda},
    [SHEAF_FORM_CALL] = {"call", NULL},
    [SHEAF_FORM_STRUCT] = {"struct", write_names},
    [SHEAF_FORM_SELECTION] = {"selection", write_index},
    [SHEAF_FORM_WIDENING] = {"widening", write_own_type},
    [SHEAF_FORM_INTRINSIC] = {"apply", write_intrinsic},
    [SHEAF_FORM_OP] = {"apply", write_op},
};

static sheaf_status write_step(writer *writer, const sheaf_instruction *step) {
    sheaf_text *text = &writer->text;
    sheaf_text_printf(text, "{\"form\": \"%s\"", forms[step->form].name);
    if (forms[step->form].write_detail)
        SHEAF_TRY(forms[step->form].write_detail(writer, step));
    for (size_t i = 0; i < step->operand_count; i++)
        sheaf_text_printf(text, "%s%zu", i ? ", " : ", \"operands\": [", step->operands[i]);
    sheaf_text_put(text, step->operand_count ? "]" : "");
    if (step->name)
        SHEAF_TRY(write_string(writer, "name", step->name));
    sheaf_text_put(text, "}");
    return SHEAF_OK;
}

static sheaf_status write_steps(writer *writer, const sheaf_computation *block, int indent) {
    sheaf_text_put(&writer->text, "\"steps\": [");
    for (size_t i = 0; i < block->count; i++) {
        sheaf_text_printf(&writer->text, "%s\n  %*s", i ? "," : "", indent, "");
        SHEAF_TRY(write_step(writer, &block->instructions[i]));
    }
    sheaf_text_printf(&writer->text, "\n%*s]", indent, "");
    return SHEAF_OK;
}

static sheaf_status write_function(writer *writer, const sheaf_computation *body) {
    sheaf_text_put(&writer->text, "\n    {");
    if (body->type->function.parameter) {
        SHEAF_TRY(write_type(writer, "\"parameter\": ", body->type->function.parameter));
        sheaf_text_put(&writer->text, ", ");
    }
    for (size_t i = 0; i < body->capture_count; i++)
        SHEAF_TRY(write_type(writer, i ? ", " : "\"captures\": [", body->capture_types[i]));
    sheaf_text_put(&writer->text, body->capture_count ? "], " : "");
    SHEAF_TRY(write_steps(writer, body, 4));
    sheaf_text_put(&writer->text, "}");
    return SHEAF_OK;
}

static sheaf_status write_program(writer *writer, const sheaf_computation *program) {
    SHEAF_TRY(sheaf_body_table_fill(&writer->bodies, program));
    sheaf_text_put(&writer->text, ",\n  \"functions\": [");
    for (size_t i = 0; i < writer->bodies.entries.count; i++) {
        sheaf_text_put(&writer->text, i ? "," : "");
        SHEAF_TRY(write_function(writer, writer->bodies.entries.items[i]->body));
    }
    sheaf_text_put(&writer->text, "\n  ],\n  ");
    SHEAF_TRY(write_steps(writer, program, 2));
    return writer->text.exhausted ? sheaf_no_memory() : SHEAF_OK;
}

static void clear_writer(writer *writer) {
    sheaf_text_discard(&writer->text);
    sheaf_type_table_clear(&writer->types);
    sheaf_body_table_clear(&writer->bodies);
}

sheaf_status sheaf_computation_to_json(const sheaf_computation *computation, char **out) {
    SHEAF_SCOPED_WITH(clear_writer) writer writer = {0};
    SHEAF_SCOPED_WITH(sheaf_text_discard) sheaf_text document = {0};
    sheaf_instruction lambda;
    sheaf_computation program;
    SHEAF_TRY(sheaf_as_expression(computation, &lambda, &program));
    SHEAF_TRY(write_program(&writer, &program));
    sheaf_stored_write_header(&document, SHEAF_COMPUTATION_FORMAT);
    SHEAF_TRY(sheaf_stored_write_types(&document, &writer.types));
    sheaf_text_write(&document, writer.text.bytes.items, writer.text.bytes.count);
    sheaf_text_put(&document, "\n}");
    return sheaf_text_finish(&document, out);
}
