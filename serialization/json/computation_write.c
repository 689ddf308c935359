/* A computation as JSON: tables of its types and functions, and then its own steps. */
#include <string.h>

#include "computations/intrinsic.h"
#include "computations/op.h"
#include "serialization/json/body_table.h"
#include "serialization/json/literal_json.h"
#include "serialization/json/stored.h"
#include "serialization/json/value_json.h"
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

static sheaf_status write_literal(writer *writer, const sheaf_instruction *step) {
    SHEAF_TRY(write_own_type(writer, step));
    return sheaf_literal_write_json(&writer->text, step->detail.value, step->type);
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

static sheaf_status write_document(writer *writer, const sheaf_computation *computation,
                                   sheaf_text *document, char **out) {
    sheaf_instruction lambda;
    sheaf_computation program;
    SHEAF_TRY(sheaf_as_expression(computation, &lambda, &program));
    SHEAF_TRY(write_program(writer, &program));
    sheaf_stored_write_header(document, SHEAF_COMPUTATION_FORMAT);
    SHEAF_TRY(sheaf_stored_write_types(document, &writer->types));
    sheaf_text_write(document, writer->text.bytes.items, writer->text.bytes.count);
    sheaf_text_put(document, "\n}");
    return sheaf_text_finish(document, out);
}

sheaf_status sheaf_computation_to_json(const sheaf_computation *computation, char **out) {
    writer writer = {0};
    sheaf_text document = {0};
    sheaf_status status = write_document(&writer, computation, &document, out);
    sheaf_text_discard(&document);
    sheaf_text_discard(&writer.text);
    sheaf_type_table_clear(&writer.types);
    sheaf_body_table_clear(&writer.bodies);
    return status;
}
