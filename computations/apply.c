/* Functions by name: a host's ops, and the built-in sugar, intrinsics, ops and composites. */
#include <string.h>

#include "computations/intrinsic.h"
#include "computations/library.h"
#include "computations/scope.h"

/* Exactly one of the three is set. Sugar is a composite that may shadow an intrinsic or a
 * built-in op. */
typedef struct builtin {
    const sheaf_composite *composite;
    const sheaf_intrinsic *intrinsic;
    const sheaf_op *op;
    size_t least, most;
} builtin;

static const sheaf_composite *sugar_named(const char *name) {
    for (size_t i = 0;; i++) {
        const sheaf_composite *sugar = sheaf_sugar_at(i);
        if (!sugar || !strcmp(sugar->name, name))
            return sugar;
    }
}

static bool find_builtin(const sheaf_library *library, const char *name, builtin *out) {
    const sheaf_op *op = sheaf_library_op_named(library, name);
    const sheaf_composite *composite = sugar_named(name);
    op = op || composite ? op : sheaf_op_named(name);
    if (op) {
        *out = (builtin){.op = op, .least = op->least, .most = op->most};
        return true;
    }
    composite = composite ? composite : sheaf_composite_named(name);
    if (composite) {
        *out =
            (builtin){.composite = composite, .least = composite->least, .most = composite->most};
        return true;
    }
    const sheaf_intrinsic *intrinsic = sheaf_intrinsic_named(name);
    size_t count = intrinsic ? intrinsic->operand_count : 0;
    *out = (builtin){.intrinsic = intrinsic, .least = count, .most = count};
    return intrinsic;
}

bool sheaf_is_builtin(const char *name) {
    return find_builtin(NULL, name, &(builtin){0});
}

const char *sheaf_builtin_at(size_t index) {
    if (index < SHEAF_INTRINSIC_COUNT)
        return sheaf_intrinsics[index].name;
    index -= SHEAF_INTRINSIC_COUNT;
    for (size_t i = 0; sheaf_op_at(i); i++)
        if (!index--)
            return sheaf_op_at(i)->name;
    for (size_t i = 0; sheaf_composite_at(i); i++)
        if (!index--)
            return sheaf_composite_at(i)->name;
    for (size_t i = 0; sheaf_sugar_at(i); i++)
        if (!sheaf_intrinsic_named(sheaf_sugar_at(i)->name) &&
            !sheaf_op_named(sheaf_sugar_at(i)->name) && !index--)
            return sheaf_sugar_at(i)->name;
    return NULL;
}

static sheaf_node *refuse_name(sheaf_builder *builder, const sheaf_library *library,
                               const char *name) {
    sheaf_suggestion suggestion = {.word = name};
    sheaf_library_suggest(library, &suggestion);
    for (size_t i = 0; sheaf_builtin_at(i); i++)
        sheaf_suggestion_consider(&suggestion, sheaf_builtin_at(i));
    return SHEAF_REFUSE(builder, "unknown function \"%s\"; did you mean \"%s\"?", name,
                        suggestion.nearest);
}

static sheaf_node *refuse_count(sheaf_builder *builder, const char *name, const builtin *found,
                                size_t count) {
    size_t bound = count < found->least ? found->least : found->most;
    const char *limit = count < found->least ? "at least " : "at most ";
    return SHEAF_REFUSE(builder, "%s takes %s%zu operand%s, but was given %zu", name,
                        found->least == found->most ? "" : limit, bound, bound == 1 ? "" : "s",
                        count);
}

static sheaf_node *apply(sheaf_builder *builder, const builtin *found, size_t count,
                         sheaf_node *const *operands) {
    if (found->composite)
        return found->composite->expand(builder, count, operands);
    if (found->intrinsic)
        return sheaf_build_intrinsic(builder, found->intrinsic->id, count, operands);
    if (found->op->kind == SHEAF_OP_ELEMENTWISE || found->op->kind == SHEAF_OP_CAST)
        return sheaf_build_leafwise(builder, found->op, count, operands);
    return sheaf_build_op(builder, found->op, count, operands);
}

/* `f(<a,b>)` is `f(a, b)`, which is how TFF hands an intrinsic its operands. */
static sheaf_node *apply_to_struct(sheaf_builder *builder, const builtin *found,
                                   sheaf_node *argument) {
    size_t count = argument->type->fields.count;
    sheaf_node **operands = sheaf_builder_allocate(builder, count, sizeof *operands);
    for (size_t i = 0; operands && i < count; i++)
        operands[i] = sheaf_build_item(builder, argument, i);
    return builder->status ? NULL : apply(builder, found, count, operands);
}

static bool takes(const builtin *found, size_t count) {
    return found->least <= count && count <= found->most;
}

sheaf_node *sheaf_build_apply_with(sheaf_builder *builder, const sheaf_library *library,
                                   const char *name, size_t count, sheaf_node *const *operands) {
    builtin found;
    if (!sheaf_builder_validate(builder, count, operands))
        return NULL;
    if (!find_builtin(library, name, &found))
        return refuse_name(builder, library, name);
    if (takes(&found, count))
        return apply(builder, &found, count, operands);
    if (count == 1 && operands[0]->type->kind == SHEAF_STRUCT &&
        takes(&found, operands[0]->type->fields.count))
        return apply_to_struct(builder, &found, operands[0]);
    if (count > 1 && found.intrinsic && takes(&found, 1))
        return SHEAF_APPLY(builder, name, sheaf_build_struct(builder, count, NULL, operands));
    return refuse_count(builder, name, &found, count);
}

sheaf_node *sheaf_build_apply(sheaf_builder *builder, const char *name, size_t count,
                              sheaf_node *const *operands) {
    return sheaf_build_apply_with(builder, NULL, name, count, operands);
}

sheaf_status sheaf_computation_intrinsic(const char *name, const sheaf_type *parameter,
                                         sheaf_computation **out) {
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    sheaf_node *result = SHEAF_APPLY(builder, name, sheaf_build_parameter(builder, parameter));
    return sheaf_builder_finish(builder, sheaf_build_lambda(builder, result), out);
}
