/* Gradients with respect to variables. What lies between their values and the scalar becomes a
 * function of those values, which `grad` is applied to. */
#include "computations/tracing/slice.h"

static sheaf_variable *variable_asked_for(const sheaf_tracer *tracer, const sheaf_node *node) {
    const sheaf_mark *mark = sheaf_mark_of(tracer, node);
    return mark && mark->variable && mark->variable->slot ? mark->variable : NULL;
}

/* A struct of the values that were read from those variables, in the order they were reached. */
static sheaf_node *gather_reads(const sheaf_slice *slice) {
    sheaf_node **reads =
        sheaf_builder_allocate(slice->builder, slice->reached.count, sizeof *reads);
    size_t count = 0;
    for (size_t i = 0; reads && i < slice->reached.count; i++)
        if (variable_asked_for(slice->tracer, slice->reached.items[i]->node))
            reads[count++] = slice->reached.items[i]->node;
    return sheaf_build_struct(slice->builder, count, NULL, reads);
}

static sheaf_node *define_scalar(sheaf_slice *slice, sheaf_node *scalar, const sheaf_node *reads) {
    sheaf_node *given = sheaf_build_parameter(slice->builder, reads->type);
    for (size_t i = 0, count = 0; i < slice->reached.count; i++)
        if (variable_asked_for(slice->tracer, slice->reached.items[i]->node))
            slice->reached.items[i]->image = sheaf_build_item(slice->builder, given, count++);
    return sheaf_build_lambda(slice->builder, sheaf_slice_copy(slice, scalar));
}

/* Counts the named tensors that the gradient flows through, and lists them unless `crossed` is
 * NULL. Those that an earlier gradient flows through count if this one flows through that. */
static size_t list_crossed(const sheaf_slice *slice, const sheaf_mark **crossed) {
    size_t count = 0;
    for (size_t i = 0; i < slice->reached.count; i++) {
        const sheaf_slice_entry *entry = slice->reached.items[i];
        const sheaf_mark *mark = sheaf_mark_of(slice->tracer, entry->node);
        if (!mark || entry->image == entry->node)
            continue;
        size_t more = mark->name ? 1 : mark->crossed_count;
        for (size_t j = 0; crossed && j < more; j++)
            crossed[count + j] = mark->name ? mark : mark->crossed[j];
        count += more;
    }
    return count;
}

/* A struct with the gradient for each of `reads`. */
static sheaf_node *differentiate(sheaf_tracer *tracer, sheaf_slice *slice, sheaf_node *scalar,
                                 sheaf_node *reads) {
    sheaf_builder *builder = tracer->builder;
    sheaf_node *gradient = SHEAF_APPLY(builder, "grad", define_scalar(slice, scalar, reads));
    sheaf_mark *mark = sheaf_tracer_mark(tracer, sheaf_build_call(builder, gradient, reads));
    if (!mark)
        return NULL;
    mark->crossed =
        sheaf_builder_allocate(builder, list_crossed(slice, NULL), sizeof *mark->crossed);
    mark->crossed_count = list_crossed(slice, mark->crossed);
    return mark->node;
}

/* Adds each read's gradient to its variable's place in `sums`. */
static void sum_gradients(sheaf_tracer *tracer, sheaf_node *scalar, sheaf_node **sums) {
    sheaf_builder *builder = tracer->builder;
    sheaf_slice slice = {.tracer = tracer, .builder = builder};
    sheaf_slice_reach(&slice, scalar);
    sheaf_node *reads = gather_reads(&slice);
    sheaf_node *gradients = reads ? differentiate(tracer, &slice, scalar, reads) : NULL;
    for (size_t i = 0; gradients && i < reads->operand_count; i++) {
        sheaf_node **sum = &sums[variable_asked_for(tracer, reads->operands[i])->slot - 1];
        sheaf_node *term = sheaf_build_item(builder, gradients, i);
        *sum = *sum ? SHEAF_APPLY(builder, "add", *sum, term) : term;
    }
    sheaf_slice_clear(&slice);
}

static bool check_arguments(sheaf_tracer *tracer, const sheaf_node *scalar, size_t count,
                            sheaf_variable *const *variables) {
    const sheaf_type *type = scalar->type;
    if (type->kind != SHEAF_TENSOR || type->tensor.rank ||
        !sheaf_dtype_in(type->tensor.dtype, SHEAF_FLOATS))
        SHEAF_REFUSE(tracer->builder, "gradient: expected a float scalar, found %s",
                     sheaf_label(type).text);
    for (size_t i = 0; i < count && !tracer->builder->status; i++)
        if (!variables[i] || variables[i]->tracer != tracer)
            SHEAF_REFUSE(tracer->builder, "gradient: variable %zu is none of this trace's", i);
        else
            sheaf_tracer_at_top(tracer, "take the gradient for", variables[i]->name);
    return !tracer->builder->status;
}

sheaf_node *sheaf_tracer_gradient(sheaf_tracer *tracer, sheaf_node *scalar, size_t count,
                                  sheaf_variable *const *variables) {
    sheaf_builder *builder = tracer->builder;
    scalar = sheaf_build_materialized(builder, scalar);
    sheaf_node **sums = sheaf_builder_allocate(builder, count, sizeof *sums);
    const char **names = sheaf_builder_allocate(builder, count, sizeof *names);
    if (!scalar || !sums || !names || !check_arguments(tracer, scalar, count, variables))
        return NULL;
    for (size_t i = 0; i < count; i++)
        variables[i]->slot = i + 1;
    if (count)
        sum_gradients(tracer, scalar, sums);
    for (size_t i = 0; i < count; i++) {
        variables[i]->slot = 0;
        names[i] = variables[i]->name;
        if (!sums[i])
            sums[i] = SHEAF_APPLY(builder, "zeros_like", variables[i]->start);
    }
    return sheaf_build_struct(builder, count, names, sums);
}
