/* Random graphs, run as one plan, against their ops run one at a time. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "compiler/engine.h"
#include "computations/op.h"
#include "tests/support/evaluate.h"
#include "tests/support/parallel_pool.h"
#include "tests/support/values.h"

enum {
    INPUTS = 6,
    MOST_TENSORS = 160,
    MOST_RESULTS = 6,
    MOST_ELEMENTS = 20000,
    RANK = 3
};

/* What graphs are made of. Fused products round differently, so graphs with products keep to whole
 * numbers that are small enough for every order of the sums to be exact. */
typedef struct recipe {
    const char *const *ops;
    size_t op_count;
    const int64_t (*shapes)[RANK];
    size_t shape_count;
    bool has_products;
} recipe;

typedef struct tensor {
    sheaf_node *node;
    sheaf_value *value;
} tensor;

typedef struct graph {
    const recipe *recipe;
    uint64_t seed, draws;
    const sheaf_kernels *kernels;
    sheaf_machine *machine;
    sheaf_builder *builder;
    sheaf_dtype dtypes[2];
    const int64_t *shape;
    size_t count;
    tensor tensors[MOST_TENSORS];
} graph;

static size_t draw(graph *g, size_t bound) {
    return sheaf_random_below(g->seed, g->draws++, bound);
}

static void draw_element(graph *g, sheaf_dtype dtype, void *element) {
    static const sheaf_string words[] = {{"", 0}, {"a", 1}, {"sheaf", 5}};
    static const double oddities[] = {NAN, INFINITY, -INFINITY, -0.0, 1e30};
    if (dtype == SHEAF_STR) {
        *(sheaf_string *)element = words[draw(g, SHEAF_COUNT(words))];
        return;
    }
    double number = (double)draw(g, 7) - 3;
    if (!g->recipe->has_products)
        number = draw(g, 3000) ? number * 1.37 : oddities[draw(g, SHEAF_COUNT(oddities))];
    sheaf_cast_find(g->kernels, SHEAF_FLOAT64, dtype)(1, element, (const void *[]){&number}, 0);
}

/* A tensor that broadcasts to the graph's shape. */
static sheaf_value *draw_value(graph *g, bool scalar) {
    size_t rank = scalar ? 0 : g->recipe->has_products ? 2 - !draw(g, 4) : RANK - draw(g, 3) / 2;
    int64_t sizes[RANK];
    for (size_t i = 0; i < rank; i++)
        sizes[i] = draw(g, 5) ? g->shape[RANK - rank + i] : 1;
    sheaf_dtype dtype = g->dtypes[!g->recipe->has_products && !draw(g, 4)];
    sheaf_value *value;
    assert_ok(sheaf_tensor_create(dtype, rank, sizes, &value));
    for (size_t i = 0; i < value->tensor.count; i++)
        draw_element(g, dtype, (char *)value->tensor.elements + i * sheaf_dtypes[dtype].size);
    return value;
}

static sheaf_operand operand_of(const sheaf_value *value) {
    sheaf_operand operand = {value->tensor.dtype, value->tensor.rank,
                             .elements = value->tensor.elements};
    memcpy(operand.sizes, value->tensor.sizes, operand.rank * sizeof(int64_t));
    return operand;
}

/* The element of `source` that is broadcast to element `index` of `result`. */
static const void *element_for(const sheaf_operand *source, const sheaf_operand *result,
                               size_t index) {
    size_t offset = 0, stride = sheaf_dtypes[source->dtype].size;
    for (size_t back = 1; back <= source->rank; back++) {
        size_t size = (size_t)source->sizes[source->rank - back];
        offset += index % size * stride;
        stride *= size;
        index /= (size_t)result->sizes[result->rank - back];
    }
    return (const char *)source->elements + offset;
}

static sheaf_value *by_elements(const graph *g, const sheaf_op *op, const sheaf_operand *operands,
                                const sheaf_operand *result) {
    size_t reads = op->kind == SHEAF_OP_ELEMENTWISE ? op->least : 1;
    size_t size = sheaf_dtypes[result->dtype].size;
    sheaf_elementwise_kernel kernel = NULL;
    if (op->kind == SHEAF_OP_ELEMENTWISE)
        kernel = sheaf_elementwise_find(g->kernels, op->operation, operands[reads - 1].dtype);
    else if (operands->dtype != result->dtype)
        kernel = sheaf_cast_find(g->kernels, operands->dtype, result->dtype);
    sheaf_value *value;
    assert_ok(sheaf_tensor_create(result->dtype, result->rank, result->sizes, &value));
    for (size_t i = 0; i < value->tensor.count; i++) {
        const void *inputs[3] = {element_for(operands, result, i)};
        for (size_t j = 1; j < reads; j++)
            inputs[j] = element_for(&operands[j], result, i);
        char *out = (char *)value->tensor.elements + i * size;
        if (kernel)
            kernel(1, out, inputs, 0);
        else
            memcpy(out, inputs[0], size);
    }
    return value;
}

/* NULL if the op refuses these operands, as `max` does an empty one. */
static sheaf_value *by_itself(const graph *g, const char *name, size_t count,
                              const tensor *operands) {
    sheaf_builder *builder;
    assert_ok(sheaf_builder_create(&builder));
    sheaf_node *nodes[3];
    for (size_t i = 0; i < count; i++)
        nodes[i] = sheaf_build_literal(builder, operands[i].value);
    sheaf_computation *computation;
    assert_ok(sheaf_builder_finish(builder, sheaf_build_apply(builder, name, count, nodes),
                                   &computation));
    sheaf_value *function, *value = NULL;
    assert_ok(sheaf_value_function(computation, &function));
    sheaf_release(evaluate_on(g->machine, SHEAF_SLICE_FUEL, function, NULL, &value));
    sheaf_release(function);
    sheaf_release(computation);
    sheaf_release(builder);
    return value;
}

static bool is_usable(const graph *g, const sheaf_value *value) {
    for (size_t i = 0; value && g->recipe->has_products && i < value->tensor.count; i++)
        if (fabs(sheaf_real_at(value->tensor.dtype, value->tensor.elements, i)) > 500)
            return false;
    return value != NULL;
}

/* Mostly a recent one, which makes chains. */
static tensor draw_tensor(graph *g) {
    return g->tensors[g->count - 1 - draw(g, draw(g, 2) ? 2 : g->count)];
}

static tensor literal_of(graph *g, sheaf_value *value) {
    return g->tensors[g->count++] = (tensor){sheaf_build_literal(g->builder, value), value};
}

static size_t draw_operands(graph *g, const sheaf_op *op, const tensor *axis, tensor *operands) {
    for (size_t i = 0; i < op->least; i++)
        operands[i] = draw_tensor(g);
    bool takes_axis =
        !strcmp(op->name, "expand_dims") || (op->kind == SHEAF_OP_REDUCTION && !draw(g, 3));
    if (takes_axis)
        operands[1] = *axis;
    return takes_axis ? 2 : op->least;
}

static void try_op(graph *g, const tensor *axis) {
    const sheaf_op *op = sheaf_op_named(g->recipe->ops[draw(g, g->recipe->op_count)]);
    tensor chosen[3];
    sheaf_operand operands[3], result;
    sheaf_node *nodes[3];
    size_t count = draw_operands(g, op, axis, chosen), elements = 0;
    for (size_t i = 0; i < count; i++) {
        operands[i] = operand_of(chosen[i].value);
        nodes[i] = chosen[i].node;
    }
    sheaf_status status = sheaf_op_infer(op, count, operands, &result);
    if (!status)
        status = sheaf_shape_count(result.dtype, result.rank, result.sizes, &elements);
    sheaf_release(status);
    if (status || elements > MOST_ELEMENTS)
        return;
    bool is_elementwise = op->kind >= SHEAF_OP_ELEMENTWISE && op->kind <= SHEAF_OP_BROADCAST;
    sheaf_value *value = is_elementwise ? by_elements(g, op, operands, &result)
                                        : by_itself(g, op->name, count, chosen);
    if (is_usable(g, value))
        g->tensors[g->count++] =
            (tensor){sheaf_build_apply(g->builder, op->name, count, nodes), value};
    else
        sheaf_release(value);
}

static void add_inputs(graph *g) {
    sheaf_type *types[INPUTS], *parameter_type;
    for (size_t i = 0; i < INPUTS; i++) {
        sheaf_value *value = g->tensors[g->count++].value = draw_value(g, !draw(g, 6));
        sheaf_operand shape = operand_of(value);
        if (draw(g, 2))
            shape.sizes[0] = SHEAF_ANY_SIZE;
        assert_ok(sheaf_type_tensor(shape.dtype, shape.rank, shape.sizes, &types[i]));
    }
    assert_ok(sheaf_type_struct(INPUTS, NULL, types, &parameter_type));
    sheaf_node *parameter = sheaf_build_parameter(g->builder, parameter_type);
    for (size_t i = 0; i < INPUTS; i++) {
        g->tensors[i].node = sheaf_build_item(g->builder, parameter, i);
        sheaf_release(types[i]);
    }
    sheaf_release(parameter_type);
}

static sheaf_value *grow(graph *g, tensor *results) {
    add_inputs(g);
    tensor axis = {.value = tensor_of(SHEAF_INT32, draw(g, 2) ? "0" : "-1")};
    axis.node = sheaf_build_literal(g->builder, axis.value);
    for (size_t tries = 10 + draw(g, 120); tries; tries--)
        if (draw(g, 20))
            try_op(g, &axis);
        else
            literal_of(g, draw_value(g, draw(g, 3)));
    sheaf_release(axis.value);
    sheaf_node *nodes[MOST_RESULTS];
    for (size_t i = 0; i < MOST_RESULTS; i++) {
        results[i] = draw_tensor(g);
        nodes[i] = results[i].node;
    }
    sheaf_node *result = sheaf_build_struct(g->builder, MOST_RESULTS, NULL, nodes);
    sheaf_computation *computation;
    sheaf_value *function;
    assert_ok(
        sheaf_builder_finish(g->builder, sheaf_build_lambda(g->builder, result), &computation));
    assert_ok(sheaf_value_function(computation, &function));
    sheaf_release(computation);
    return function;
}

/* Only signs may differ: that of a NaN made from two NaNs, which IEEE 754 leaves open, and that of
 * a zero that a product adds up in another order. */
static bool agrees(const graph *g, const sheaf_value *found, const sheaf_value *expected) {
    sheaf_dtype dtype = expected->tensor.dtype;
    if (!sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES))
        return sheaf_value_equal(found, expected);
    if (found->tensor.dtype != dtype || found->tensor.rank != expected->tensor.rank ||
        memcmp(found->tensor.sizes, expected->tensor.sizes, found->tensor.rank * sizeof(int64_t)) !=
            0)
        return false;
    for (size_t i = 0; i < found->tensor.count; i++) {
        double a = sheaf_real_at(dtype, found->tensor.elements, i);
        double b = sheaf_real_at(dtype, expected->tensor.elements, i);
        bool same = a == b && (g->recipe->has_products || !signbit(a) == !signbit(b));
        if (!same && !(isnan(a) && isnan(b)))
            return false;
    }
    return true;
}

/* Gives up its copy of each input, except for those with a bit in `shared`. */
static void check_run(graph *g, sheaf_frame *frame, const tensor *expected, unsigned shared) {
    sheaf_value *held[INPUTS], *results[MOST_RESULTS], **arguments = sheaf_frame_arguments(frame);
    for (size_t i = 0; i < INPUTS; i++) {
        sheaf_operand input = operand_of(g->tensors[i].value);
        assert_ok(sheaf_value_tensor(input.dtype, input.rank, input.sizes, input.elements,
                                     &arguments[i]));
        held[i] = shared >> i & 1 ? sheaf_retain(arguments[i]) : NULL;
    }
    g->machine->fuel = INT64_MAX;
    assert_ok(sheaf_frame_run(frame, g->machine, results));
    for (size_t i = 0; i < INPUTS; i++)
        assert_that(!held[i] || sheaf_value_equal(held[i], g->tensors[i].value));
    sheaf_values_clear(held, INPUTS);
    for (size_t i = 0; i < MOST_RESULTS; i++)
        if (!agrees(g, results[i], expected[i].value))
            fail_at(__FILE__, __LINE__, "result %zu differs with seed %zu", i, (size_t)g->seed);
    sheaf_values_clear(results, MOST_RESULTS);
}

static void check_graph(graph *g) {
    static const sheaf_dtype usual[] = {SHEAF_FLOAT32, SHEAF_FLOAT32, SHEAF_FLOAT64, SHEAF_INT32};
    for (size_t i = 0; i < 2; i++)
        g->dtypes[i] = g->recipe->has_products || draw(g, 2)
                           ? usual[draw(g, SHEAF_COUNT(usual))]
                           : (sheaf_dtype)draw(g, SHEAF_DTYPE_COUNT);
    g->shape = g->recipe->shapes[draw(g, g->recipe->shape_count)];
    assert_ok(sheaf_builder_create(&g->builder));
    tensor expected[MOST_RESULTS];
    sheaf_value *function = grow(g, expected);
    sheaf_frame *frame;
    assert_ok(sheaf_frame_create(g->machine, function, &frame));
    check_run(g, frame, expected, 0);
    check_run(g, frame, expected, ~0U);
    check_run(g, frame, expected, (unsigned)draw(g, 1 << INPUTS));
    sheaf_release(frame);
    sheaf_release(function);
    sheaf_release(g->builder);
    for (size_t i = 0; i < g->count; i++)
        sheaf_release(g->tensors[i].value);
}

/* Gives the number of parallel loops that were large enough to share. */
static size_t check_graphs(const recipe *kind, uint64_t count) {
    sheaf_kernels *kernels;
    sheaf_machine machine = {0};
    assert_ok(sheaf_kernels_create(NULL, false, &kernels));
    assert_ok(sheaf_engine_create(kernels, &machine.engine));
    reversing_pool contrary = make_reversing_pool();
    machine.engine->pool = &contrary.pool;
    for (uint64_t seed = 0; seed < count; seed++)
        check_graph(&(graph){kind, seed, .kernels = kernels, .machine = &machine});
    sheaf_release(machine.engine);
    sheaf_release(kernels);
    return contrary.parallels;
}

static void fused_loops_give_the_same_bits(void **state) {
    (void)state;
    static const char *const ops[] = {"add",
                                      "subtract",
                                      "subtract",
                                      "multiply",
                                      "divide",
                                      "maximum",
                                      "negative",
                                      "square",
                                      "exp",
                                      "tanh",
                                      "less",
                                      "equal",
                                      "isfinite",
                                      "logical_and",
                                      "where",
                                      "where",
                                      "cast",
                                      "cast",
                                      "broadcast_like",
                                      "broadcast_like",
                                      "reshape_like",
                                      "expand_dims",
                                      "stop_gradient",
                                      "sum_like",
                                      "transpose",
                                      "flip",
                                      "size",
                                      "sum",
                                      "sum",
                                      "max",
                                      "all",
                                      "argmax"};
    static const int64_t shapes[][RANK] = {{2, 3, 4},    {1, 1, 1},   {3, 0, 2},  {5, 7, 31},
                                           {4, 1, 1100}, {70, 33, 2}, {2, 32, 32}};
    check_graphs(&(recipe){ops, SHEAF_COUNT(ops), shapes, SHEAF_COUNT(shapes), false}, 600);
}

/* Large cheap terms that are read both before and after a reduction. */
static void repeated_terms_give_the_same_bits(void **state) {
    (void)state;
    static const char *const ops[] = {"subtract", "add", "multiply", "negative", "max", "max"};
    static const int64_t shapes[][RANK] = {{1, 1, 16500}};
    check_graphs(&(recipe){ops, SHEAF_COUNT(ops), shapes, SHEAF_COUNT(shapes), false}, 100);
}

static void shared_loops_give_the_same_bits(void **state) {
    (void)state;
    static const char *const ops[] = {"subtract", "add",  "multiply",       "negative", "less",
                                      "where",    "cast", "broadcast_like", "sum",      "max"};
    static const int64_t shapes[][RANK] = {{1, 1, 19997}, {3, 61, 107}};
    assert_that(
        check_graphs(&(recipe){ops, SHEAF_COUNT(ops), shapes, SHEAF_COUNT(shapes), false}, 25) > 0);
}

static void fused_products_give_the_same_numbers(void **state) {
    (void)state;
    static const char *const ops[] = {
        "matmul", "matmul",  "matmul_transpose_a", "matmul_transpose_b", "transpose",
        "add",    "add",     "subtract",           "multiply",           "negative",
        "relu",   "maximum", "reshape_like",       "expand_dims",        "broadcast_like"};
    static const int64_t shapes[][RANK] = {{1, 3, 3}, {1, 5, 5}, {1, 2, 7}, {1, 17, 17}, {1, 0, 3}};
    check_graphs(&(recipe){ops, SHEAF_COUNT(ops), shapes, SHEAF_COUNT(shapes), true}, 1500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_loops_give_the_same_bits),
        cmocka_unit_test(repeated_terms_give_the_same_bits),
        cmocka_unit_test(shared_loops_give_the_same_bits),
        cmocka_unit_test(fused_products_give_the_same_numbers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
