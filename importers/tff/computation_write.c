/* Writes computations as TFF's messages. Each message carries Sheaf's own JSON form. A computation
 * without tensor ops is also written in TFF's form: a block with a local for each instruction. */
#include <stdio.h>
#include <string.h>

#include "computations/intrinsic.h"
#include "importers/tff/convert.h"
#include "importers/tff/intrinsics.h"
#include "serialization/protobuf/array.h"
#include "sheaf/notation.h"

/* TFF's form repeats each function and each type at every use, and stock parsers stop at 100 levels
 * of messages. */
enum {
    MOST_PARTS = 1 << 16,
    MOST_LEVELS = 12,
    NAME_SIZE = 48
};

static bool has_tff_form(const sheaf_computation *body, size_t *parts);

static bool is_known_to_tff(const sheaf_computation *body, const sheaf_instruction *step,
                            size_t *parts) {
    switch (step->form) {
    case SHEAF_FORM_OP:
        return false;
    case SHEAF_FORM_LITERAL:
        return step->type->kind == SHEAF_TENSOR;
    case SHEAF_FORM_LAMBDA:
        return has_tff_form(step->detail.body, parts);
    case SHEAF_FORM_SELECTION:
        return body->instructions[step->operands[0]].type->kind == SHEAF_STRUCT;
    case SHEAF_FORM_INTRINSIC:
        return sheaf_tff_intrinsic_named(step->detail.intrinsic->name);
    default:
        return true;
    }
}

static bool has_tff_form(const sheaf_computation *body, size_t *parts) {
    for (const sheaf_instruction *step = body->instructions;
         step < body->instructions + body->count; step++) {
        *parts += step->type->parts;
        if (*parts > MOST_PARTS || !is_known_to_tff(body, step, parts))
            return false;
    }
    return body->depth <= MOST_LEVELS;
}

/* A body that is being written. */
typedef struct writer {
    sheaf_arena *arena;
    const sheaf_computation *body;
    size_t level;
    Sheaf__Computation **references; /* to each instruction so far; messages may share them */
} writer;

static sheaf_status write_body(writer *self, Sheaf__Computation *const *captures,
                               Sheaf__Computation *message);

static sheaf_status begin(writer *self, Sheaf__Computation__KindCase kind, const sheaf_type *type,
                          Sheaf__Computation **out) {
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, *out, computation));
    (*out)->kind_case = kind;
    return sheaf_type_to_proto(self->arena, type, &(*out)->type);
}

static sheaf_status write_fields(writer *self, const sheaf_instruction *step,
                                 const sheaf_type *type, Sheaf__Computation **out) {
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_STRUCT, type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->struct_, struct));
    SHEAF_TRY(SHEAF_NEW_LIST(self->arena, (*out)->struct_, element, step->operand_count));
    Sheaf__Struct__Element **fields = (*out)->struct_->element;
    for (size_t i = 0; i < step->operand_count; i++) {
        SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, fields[i], struct__element));
        fields[i]->name = (char *)sheaf_type_name(type, i);
        fields[i]->value = self->references[step->operands[i]];
    }
    return SHEAF_OK;
}

static sheaf_status write_struct(writer *self, const sheaf_instruction *step,
                                 Sheaf__Computation **out) {
    return write_fields(self, step, step->type, out);
}

static sheaf_status write_literal(writer *self, const sheaf_instruction *step,
                                  Sheaf__Computation **out) {
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_LITERAL, step->type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->literal, literal));
    return sheaf_array_to_proto(self->arena, step->detail.value, SHEAF_ARRAY_LIST,
                                &(*out)->literal->value);
}

static sheaf_status write_data(writer *self, const sheaf_instruction *step,
                               Sheaf__Computation **out) {
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_DATA, step->type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->data, data));
    (*out)->data->uri = (char *)step->detail.value->data.uri;
    return SHEAF_OK;
}

static sheaf_status write_lambda(writer *self, const sheaf_instruction *step,
                                 Sheaf__Computation **out) {
    Sheaf__Computation **captures =
        sheaf_arena_allocate(self->arena, step->operand_count, sizeof *captures);
    if (!captures)
        return sheaf_no_memory();
    for (size_t i = 0; i < step->operand_count; i++)
        captures[i] = self->references[step->operands[i]];
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_LAMBDA, step->type, out));
    return write_body(&(writer){self->arena, step->detail.body, .level = self->level + 1}, captures,
                      *out);
}

static sheaf_status write_call(writer *self, const sheaf_instruction *step,
                               Sheaf__Computation **out) {
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_CALL, step->type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->call, call));
    (*out)->call->function = self->references[step->operands[0]];
    if (step->operand_count > 1)
        (*out)->call->argument = self->references[step->operands[1]];
    return SHEAF_OK;
}

static sheaf_status write_selection(writer *self, const sheaf_instruction *step,
                                    Sheaf__Computation **out) {
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_SELECTION, step->type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->selection, selection));
    (*out)->selection->source = self->references[step->operands[0]];
    (*out)->selection->index = (int32_t)step->detail.index;
    return SHEAF_OK;
}

/* Sets the argument of `call`, and gives its type: that of the one operand, or a tuple of all. */
static sheaf_status write_operands(writer *self, const sheaf_instruction *step, Sheaf__Call *call,
                                   sheaf_type **type) {
    sheaf_type **types = sheaf_arena_allocate(self->arena, step->operand_count, sizeof *types);
    if (!types)
        return sheaf_no_memory();
    for (size_t i = 0; i < step->operand_count; i++)
        types[i] = self->body->instructions[step->operands[i]].type;
    call->argument = self->references[step->operands[0]];
    *type = types[0];
    if (step->operand_count == 1)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_type_struct(step->operand_count, NULL, types, type));
    SHEAF_TRY(sheaf_arena_hold(self->arena, *type));
    return write_fields(self, step, *type, &call->argument);
}

static sheaf_status write_intrinsic(writer *self, const sheaf_instruction *step,
                                    Sheaf__Computation **out) {
    sheaf_type *parameter, *type;
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_CALL, step->type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->call, call));
    Sheaf__Call *call = (*out)->call;
    SHEAF_TRY(write_operands(self, step, call, &parameter));
    SHEAF_TRY(sheaf_type_function(parameter, step->type, &type));
    SHEAF_TRY(sheaf_arena_hold(self->arena, type));
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_INTRINSIC, type, &call->function));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, call->function->intrinsic, intrinsic));
    call->function->intrinsic->uri = (char *)step->detail.intrinsic->name;
    return SHEAF_OK;
}

static sheaf_status refer(writer *self, size_t index, char *name) {
    Sheaf__Computation **out = &self->references[index];
    SHEAF_TRY(
        begin(self, SHEAF__COMPUTATION__KIND_REFERENCE, self->body->instructions[index].type, out));
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, (*out)->reference, reference));
    (*out)->reference->name = name;
    return SHEAF_OK;
}

/* Names differ from level to level, so that none hides one that is captured. */
static char *make_name(const writer *self, const char *stem, size_t index) {
    char *name = sheaf_arena_allocate(self->arena, NAME_SIZE, 1);
    if (name)
        snprintf(name, NAME_SIZE, "%s%zu_%zu", stem, self->level, index);
    return name;
}

static sheaf_status write_local(writer *self, size_t index, Sheaf__Block *block) {
    static sheaf_status (*const writers[])(writer *, const sheaf_instruction *,
                                           Sheaf__Computation **) = {
        [SHEAF_FORM_LITERAL] = write_literal,     [SHEAF_FORM_DATA] = write_data,
        [SHEAF_FORM_LAMBDA] = write_lambda,       [SHEAF_FORM_CALL] = write_call,
        [SHEAF_FORM_STRUCT] = write_struct,       [SHEAF_FORM_SELECTION] = write_selection,
        [SHEAF_FORM_INTRINSIC] = write_intrinsic,
    };
    const sheaf_instruction *step = &self->body->instructions[index];
    Sheaf__Block__Local *local;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, local, block__local));
    if (!(local->name = make_name(self, "v", index)))
        return sheaf_no_memory();
    block->local[block->n_local++] = local;
    SHEAF_TRY(writers[step->form](self, step, &local->value));
    return refer(self, index, local->name);
}

static sheaf_status write_block(writer *self, char *parameter, Sheaf__Computation *const *captures,
                                Sheaf__Computation *message) {
    const sheaf_computation *body = self->body;
    message->kind_case = SHEAF__COMPUTATION__KIND_BLOCK;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, message->block, block));
    SHEAF_TRY(SHEAF_NEW_LIST(self->arena, message->block, local, body->count));
    message->block->n_local = 0;
    self->references = sheaf_arena_allocate(self->arena, body->count, sizeof *self->references);
    if (!self->references)
        return sheaf_no_memory();
    for (size_t i = 0; i < body->count; i++) {
        const sheaf_instruction *step = &body->instructions[i];
        if (step->form == SHEAF_FORM_PARAMETER)
            SHEAF_TRY(refer(self, i, parameter));
        else if (step->form == SHEAF_FORM_CAPTURE)
            self->references[i] = captures ? captures[step->detail.index] : NULL;
        else if (step->form == SHEAF_FORM_WIDENING) /* TFF needs none */
            self->references[i] = self->references[step->operands[0]];
        else
            SHEAF_TRY(write_local(self, i, message->block));
    }
    message->block->result = self->references[body->count - 1];
    return SHEAF_OK;
}

static sheaf_status write_body(writer *self, Sheaf__Computation *const *captures,
                               Sheaf__Computation *message) {
    const sheaf_type *type = self->body->type;
    if (self->body->is_expression)
        return write_block(self, NULL, captures, message);
    message->kind_case = SHEAF__COMPUTATION__KIND_LAMBDA;
    SHEAF_TRY(SHEAF_NEW_MESSAGE(self->arena, message->lambda, lambda));
    Sheaf__Lambda *lambda = message->lambda;
    if (type->function.parameter && !(lambda->parameter_name = make_name(self, "arg", 0)))
        return sheaf_no_memory();
    SHEAF_TRY(begin(self, SHEAF__COMPUTATION__KIND_BLOCK, type->function.result, &lambda->result));
    return write_block(self, lambda->parameter_name, captures, lambda->result);
}

sheaf_status sheaf_computation_to_proto(sheaf_arena *arena, const sheaf_computation *computation,
                                        Sheaf__Computation **out) {
    writer self = {.arena = arena, .body = computation};
    char *json;
    SHEAF_TRY(sheaf_arena_hold(arena, sheaf_retain(computation)));
    SHEAF_TRY(sheaf_computation_to_json(computation, &json));
    SHEAF_TRY(sheaf_arena_hold(arena, json));
    SHEAF_TRY(begin(&self, SHEAF__COMPUTATION__KIND__NOT_SET, computation->type, out));
    (*out)->json = (ProtobufCBinaryData){strlen(json), (uint8_t *)json};
    return has_tff_form(computation, &(size_t){0}) ? write_body(&self, NULL, *out) : SHEAF_OK;
}
