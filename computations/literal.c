/* Constants: numbers, values and zeros. */
#include <math.h>

#include "base/limits.h"
#include "computations/closure.h"
#include "computations/scope.h"

/* Zeros with more elements than this are a broadcast, which costs nothing to store or print. */
enum {
    MOST_LITERAL_ZEROS = 8
};

static sheaf_node *build_leaf(sheaf_builder *builder, sheaf_form form, const sheaf_value *value) {
    sheaf_node draft = {.form = form, .detail.value = (sheaf_value *)value};
    if (builder->status || !sheaf_builder_check(builder, sheaf_value_type(value, &draft.type)))
        return NULL;
    return sheaf_builder_add_typed(builder, draft);
}

static sheaf_node *build_tensor(sheaf_builder *builder, sheaf_dtype dtype, size_t rank,
                                const int64_t *sizes, const void *elements) {
    SHEAF_SCOPED sheaf_value *tensor = NULL;
    if (builder->status ||
        !sheaf_builder_check(builder, sheaf_value_tensor(dtype, rank, sizes, elements, &tensor)))
        return NULL;
    return build_leaf(builder, SHEAF_FORM_LITERAL, tensor);
}

sheaf_node *sheaf_build_number_as(sheaf_builder *builder, sheaf_number number, sheaf_dtype dtype) {
    max_align_t element;
    if (!sheaf_builder_check(builder, sheaf_number_store(number, dtype, &element)))
        return NULL;
    return build_tensor(builder, dtype, 0, NULL, &element);
}

sheaf_node *sheaf_build_scalar(sheaf_builder *builder, sheaf_dtype dtype, double number) {
    if (dtype == SHEAF_BOOL)
        return build_tensor(builder, dtype, 0, NULL, &(uint8_t){number != 0});
    if (number == 0 && !signbit(number))
        return build_tensor(builder, dtype, 0, NULL, NULL);
    return sheaf_build_number_as(builder, sheaf_number_of_real(number), dtype);
}

sheaf_node *sheaf_build_sizes(sheaf_builder *builder, size_t count, const int64_t *sizes) {
    int32_t *narrow = sheaf_builder_allocate(builder, count, sizeof *narrow);
    int64_t length = (int64_t)count;
    for (size_t i = 0; narrow && i < count; i++) {
        if (sizes[i] < INT32_MIN || sizes[i] > INT32_MAX)
            return build_tensor(builder, SHEAF_INT64, 1, &length, sizes);
        narrow[i] = (int32_t)sizes[i];
    }
    return build_tensor(builder, SHEAF_INT32, 1, &length, narrow);
}

/* The dtype that a bare number shows. One that its default cannot hold may yet meet a wider
 * operand, so it is not an error until it is materialized. */
static sheaf_dtype apparent_dtype(sheaf_number number) {
    if (!number.written_whole)
        return isinf(number.single) && isfinite(number.real) ? SHEAF_FLOAT64 : SHEAF_FLOAT32;
    if (number.real >= INT32_MIN && number.real <= INT32_MAX)
        return SHEAF_INT32;
    return number.exact && number.magnitude <= INT64_MAX ? SHEAF_INT64 : SHEAF_FLOAT64;
}

sheaf_node *sheaf_build_number(sheaf_builder *builder, sheaf_number number) {
    sheaf_node *literal = sheaf_build_number_as(builder, number, apparent_dtype(number));
    struct {
        sheaf_node node;
        sheaf_number number;
    } *bare = sheaf_builder_allocate(builder, 1, sizeof *bare);
    if (!literal || !bare)
        return NULL;
    bare->number = number;
    bare->node = (sheaf_node){.form = SHEAF_FORM_LITERAL,
                              .type = literal->type,
                              .detail = literal->detail,
                              .position = literal->position,
                              .bare = &bare->number};
    return &bare->node;
}

sheaf_node *sheaf_build_integer(sheaf_builder *builder, int64_t number) {
    return sheaf_build_number(builder, sheaf_number_of_integer(number));
}

sheaf_node *sheaf_build_real(sheaf_builder *builder, double number) {
    return sheaf_build_number(builder, sheaf_number_of_real(number));
}

static sheaf_node *build_value(sheaf_builder *builder, const sheaf_value *value, size_t depth);

static sheaf_node **build_values(sheaf_builder *builder, size_t count, sheaf_value *const *values,
                                 size_t depth) {
    sheaf_node **nodes = sheaf_builder_allocate(builder, count, sizeof *nodes);
    for (size_t i = 0; !builder->status && i < count; i++)
        nodes[i] = build_value(builder, values[i], depth + 1);
    return builder->status ? NULL : nodes;
}

static sheaf_node *build_function(sheaf_builder *builder, const sheaf_value *value, size_t depth) {
    const sheaf_closure *closure = sheaf_closure_of(value);
    if (!closure)
        return SHEAF_REFUSE(builder, "a function of the kind \"%s\" cannot be a constant",
                            value->function.methods->name);
    if (depth >= SHEAF_MAX_DEPTH)
        return SHEAF_REFUSE(builder, "closures are nested deeper than the limit of %d levels",
                            SHEAF_MAX_DEPTH);
    const sheaf_computation *body = closure->body;
    sheaf_node **leaves = build_values(builder, closure->count, closure->captured, depth);
    sheaf_node **captures = sheaf_builder_allocate(builder, body->capture_count, sizeof *captures);
    if (!leaves || !captures)
        return NULL;
    for (size_t i = 0; i < body->capture_count; i++) {
        captures[i] = sheaf_build_packed(builder, body->capture_types[i], leaves);
        leaves += body->capture_types[i]->leaf_count;
    }
    return sheaf_build_closure(builder, body, body->capture_count, captures);
}

static sheaf_node *build_value(sheaf_builder *builder, const sheaf_value *value, size_t depth) {
    if (value->kind == SHEAF_STRUCT)
        return sheaf_build_struct_with(
            builder, value->fields.count, value->fields.names,
            build_values(builder, value->fields.count, value->fields.values, depth));
    if (value->kind == SHEAF_FUNCTION)
        return build_function(builder, value, depth);
    if (value->kind == SHEAF_DATA)
        return build_leaf(builder, SHEAF_FORM_DATA, value);
    if (value->holds & SHEAF_HOLDS(SHEAF_DATA))
        return SHEAF_REFUSE(builder,
                            "a constant %s cannot hold data references: pass it as an argument",
                            value->kind == SHEAF_SEQUENCE ? "sequence" : "federated value");
    return build_leaf(builder, SHEAF_FORM_LITERAL, value);
}

sheaf_node *sheaf_build_literal(sheaf_builder *builder, const sheaf_value *value) {
    if (!value)
        return SHEAF_REFUSE(builder, "a constant is missing: NULL was given in its place");
    return build_value(builder, value, 0);
}

static bool has_many_elements(const sheaf_type *tensor) {
    int64_t count = 1;
    for (size_t i = 0; i < tensor->tensor.rank; i++)
        count *= tensor->tensor.sizes[i] == SHEAF_ANY_SIZE ? 0 : tensor->tensor.sizes[i];
    return count > MOST_LITERAL_ZEROS;
}

static sheaf_node *build_zero_leaf(sheaf_builder *builder, const sheaf_type *type) {
    if (type->kind == SHEAF_TENSOR && has_many_elements(type)) {
        sheaf_node *zero = sheaf_build_scalar(builder, type->tensor.dtype, 0);
        sheaf_node *sizes = sheaf_build_sizes(builder, type->tensor.rank, type->tensor.sizes);
        return SHEAF_APPLY(builder, "broadcast_to", zero, sizes);
    }
    SHEAF_SCOPED sheaf_value *zeros = NULL;
    if (builder->status || !sheaf_builder_check(builder, sheaf_value_zeros(type, &zeros)))
        return NULL;
    return sheaf_build_widened(builder, build_leaf(builder, SHEAF_FORM_LITERAL, zeros), type);
}

sheaf_node *sheaf_build_zeros(sheaf_builder *builder, const sheaf_type *type) {
    if (!type)
        return SHEAF_REFUSE(builder, "zeros: the type is missing");
    if (type->kind != SHEAF_STRUCT)
        return build_zero_leaf(builder, type);
    size_t count = type->fields.count;
    sheaf_node **fields = sheaf_builder_allocate(builder, count, sizeof *fields);
    for (size_t i = 0; !builder->status && i < count; i++)
        fields[i] = sheaf_build_zeros(builder, type->fields.types[i]);
    return sheaf_build_struct_with(builder, count, type->fields.names, fields);
}
