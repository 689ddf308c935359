/* Checks the ops that a host defines, and makes rows of the op table from them. */
#include "computations/library.h"

#include <string.h>

#include "base/options.h"
#include "computations/scope.h"

enum {
    LONGEST_NAME = 32
};

typedef struct host_op {
    sheaf_op row; /* first, so that a row leads back to its definition */
    sheaf_op_definition definition;
    char name[LONGEST_NAME + 1];
} host_op;

struct sheaf_library {
    sheaf_index by_name;
    sheaf_library *parts[2]; /* that were joined, and own the user data; or NULL */
    size_t count; /* 0 until all are accepted: only then is their user data ours to release */
    host_op ops[];
};

static const sheaf_op_definition *definition_of(const sheaf_op *row) {
    return &((const host_op *)row)->definition;
}

static sheaf_status infer(const sheaf_op_call *call, sheaf_operand *result) {
    const sheaf_op_definition *op = definition_of(call->op);
    if (op->infer)
        SHEAF_TRY(op->infer(op->user_data, call->operands, result));
    if ((unsigned)result->dtype >= SHEAF_DTYPE_COUNT || result->rank > SHEAF_MAX_RANK)
        return sheaf_fail(SHEAF_INVALID, "its type rule gave a dtype or a rank that cannot be");
    return SHEAF_OK;
}

static sheaf_status kernel(const sheaf_op_call *call) {
    const sheaf_op_definition *op = definition_of(call->op);
    return sheaf_annotate(op->kernel(op->user_data, call->operands, call->result), "%s", op->name);
}

/* Every row has this rule, since a row without one would be treated as a constant. */
static sheaf_node *gradient(sheaf_backward *step) {
    const sheaf_op *row = step->node->detail.op;
    const sheaf_op_definition *op = definition_of(row);
    if (!op->gradient)
        return SHEAF_REFUSE(step->builder, "grad: %s has no gradient", op->name);
    sheaf_op_backward request = {step->builder, row->library,   step->operands,
                                 step->node,    step->gradient, step->index};
    sheaf_node *contribution = op->gradient(op->user_data, &request);
    if (!contribution || !sheaf_builder_validate(step->builder, 1, &contribution))
        return NULL;
    const sheaf_type *wanted = step->operands[step->index]->type;
    if (!sheaf_type_accepts(wanted, contribution->type) &&
        !sheaf_type_accepts(contribution->type, wanted))
        return SHEAF_REFUSE(step->builder, "%s: the gradient of operand %zu: expected %s, found %s",
                            op->name, step->index + 1, sheaf_label(wanted).text,
                            sheaf_label(contribution->type).text);
    return sheaf_build_materialized(step->builder, contribution);
}

static uint64_t hash_name(const char *name) {
    return sheaf_hash_bytes(0, name, strlen(name));
}

static bool is_named(const void *row, const void *name) {
    return !strcmp(((const sheaf_op *)row)->name, name);
}

const sheaf_op *sheaf_library_op_named(const sheaf_library *library, const char *name) {
    return library ? sheaf_index_find(&library->by_name, hash_name(name), is_named, name) : NULL;
}

const sheaf_op *sheaf_library_op_at(const sheaf_library *library, size_t index) {
    return library && index < library->count ? &library->ops[index].row : NULL;
}

void sheaf_library_suggest(const sheaf_library *library, sheaf_suggestion *suggestion) {
    for (size_t i = 0; library && i < library->count; i++)
        sheaf_suggestion_consider(suggestion, library->ops[i].name);
}

/* A program must be able to spell the name, and to mean nothing else by it. */
static sheaf_status check_name(const char *name) {
    static const char letters[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    static const char *const reserved[] = {"builtin", "cast", "const", "data",  "false", "in",
                                           "let",     "true", "type",  "widen", "zeros"};
    size_t length = name ? strspn(name, letters) : 0;
    if (!length || length > LONGEST_NAME || name[length] || name[0] <= '9')
        return sheaf_fail(SHEAF_INVALID,
                          "expected a name of 1 to %d letters, digits and _, with no digit first",
                          LONGEST_NAME);
    for (size_t i = 0; i < SHEAF_COUNT(reserved); i++)
        if (!strcmp(name, reserved[i]))
            return sheaf_fail(SHEAF_INVALID, "%s is a word of the notation", name);
    return SHEAF_OK;
}

static sheaf_status add_op(sheaf_library *library, const void *given, host_op *op) {
    sheaf_op_definition *definition = &op->definition;
    SHEAF_TRY(SHEAF_READ_OPTIONS(given, definition));
    SHEAF_TRY(check_name(definition->name));
    definition->name = memcpy(op->name, definition->name, strlen(definition->name) + 1);
    if (sheaf_library_op_named(library, op->name))
        return sheaf_fail(SHEAF_INVALID, "%s is defined twice", op->name);
    if (!definition->kernel)
        return sheaf_fail(SHEAF_INVALID, "%s has no kernel", op->name);
    if (!definition->operand_count || definition->operand_count >= UINT_MAX)
        return sheaf_fail(SHEAF_INVALID, "%s cannot take %zu operands", op->name,
                          definition->operand_count);
    op->row = (sheaf_op){.name = op->name,
                         .least = (unsigned)definition->operand_count,
                         .most = (unsigned)definition->operand_count,
                         .families = SHEAF_ANY_FAMILY,
                         .infer = infer,
                         .kernel = kernel,
                         .gradient = gradient,
                         .library = library};
    return sheaf_index_add(&library->by_name, hash_name(op->name), &op->row);
}

static void destroy_library(void *object) {
    sheaf_library *library = object;
    sheaf_index_clear(&library->by_name);
    for (size_t i = 0; i < library->count; i++) {
        const sheaf_op_definition *op = &library->ops[i].definition;
        if (op->release && !library->parts[1])
            op->release(op->user_data);
    }
    sheaf_release(library->parts[0]);
    sheaf_release(library->parts[1]);
}

sheaf_status sheaf_library_create(size_t count, const sheaf_op_definition *ops,
                                  sheaf_library **out) {
    SHEAF_SCOPED sheaf_library *library = NULL;
    if (count < SIZE_MAX / 2 / sizeof(host_op))
        library = sheaf_object_create(sizeof *library + count * sizeof(host_op), destroy_library);
    if (!library)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        /* The array's items have the size that the host's compiler saw. */
        sheaf_status status = add_op(library, (const char *)ops + i * ops->size, &library->ops[i]);
        SHEAF_TRY(sheaf_annotate(status, "ops[%zu]", i));
    }
    library->count = count;
    *out = SHEAF_TAKE(library);
    return SHEAF_OK;
}

sheaf_status sheaf_library_join(const sheaf_library *first, const sheaf_library *second,
                                sheaf_library **out) {
    size_t before = first ? first->count : 0, count = before + second->count;
    SHEAF_SCOPED sheaf_library *both =
        sheaf_object_create(sizeof *both + count * sizeof(host_op), destroy_library);
    if (!both)
        return sheaf_no_memory();
    both->parts[0] = sheaf_retain(first);
    both->parts[1] = sheaf_retain(second);
    for (; both->count < count; both->count++) {
        size_t i = both->count;
        const host_op *op = i < before ? &first->ops[i] : &second->ops[i - before];
        SHEAF_TRY(add_op(both, &op->definition, &both->ops[i]));
    }
    *out = SHEAF_TAKE(both);
    return SHEAF_OK;
}
