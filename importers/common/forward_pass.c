/* Gives each parameter of an exported function its role, and runs the function on any batch. */
#include "importers/common/forward_pass.h"

#include <string.h>

#include "serialization/load.h"
#include "serialization/notation/formula.h"

typedef enum role {
    WEIGHTS,
    BATCH,
    TRAINING,
    KEY
} role;

typedef struct pass {
    sheaf_lowering call;
    const sheaf_computation *function;
    size_t count;
    sheaf_type *const *types;
    const char *const *paths;
    role *roles;
    int64_t batch;
} pass;

static size_t head_length(const char *path) {
    return strcspn(path, "/");
}

static bool have_one_head(const char *a, const char *b) {
    return head_length(a) == head_length(b) && !strncmp(a, b, head_length(a));
}

static void assign_roles(pass *self) {
    const char *batch = "";
    for (size_t i = 0; i < self->count; i++) {
        const char *path = self->paths[i];
        bool is_key = !strcmp(path, "key") || !strcmp(path, "rng");
        self->roles[i] = is_key ? KEY : strcmp(path, "training") ? WEIGHTS : TRAINING;
        if (self->roles[i] == WEIGHTS && !have_one_head(batch, "x"))
            batch = path;
    }
    for (size_t i = 0; i < self->count; i++)
        if (self->roles[i] == WEIGHTS && have_one_head(self->paths[i], batch))
            self->roles[i] = BATCH;
}

static sheaf_status check_parameter(pass *self, size_t index) {
    static const char *const wanted[] = {
        "float32 weights (a flag must be named training, and a key must be named key or rng)",
        "a batch (the argument named x, or else the last), whose first size is that of the result",
        "a bool", "a Threefry key, which is uint32[2]"};
    const sheaf_type *type = self->types[index];
    role which = self->roles[index];
    sheaf_dims sizes = sheaf_dims_of_type(type);
    if (type->kind == SHEAF_TENSOR &&
        ((which == WEIGHTS && type->tensor.dtype == SHEAF_FLOAT32) ||
         (which == BATCH && sizes.count && sizes.at[0] == self->batch) ||
         (which == TRAINING && !sizes.count && type->tensor.dtype == SHEAF_BOOL) ||
         (which == KEY && sheaf_dims_equal(sizes, DIMS(2)) && type->tensor.dtype == SHEAF_UINT32)))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "the parameter %.200s: expected %s, found %s",
                      self->paths[index], wanted[which], sheaf_label(type).text);
}

/* The struct for `count` tensors with these paths, in which those that share a head are adjacent.
 */
static const sheaf_type *nest(sheaf_builder *builder, size_t count, const char **paths,
                              const sheaf_type **types, size_t depth) {
    const char **names = sheaf_builder_allocate(builder, count + 1, sizeof *names);
    const sheaf_type **fields = sheaf_builder_allocate(builder, count + 1, sizeof *fields);
    size_t made = 0;
    for (size_t first = 0, end; first < count && !builder->status; first = end, made++) {
        size_t length = head_length(paths[first]);
        char *name = sheaf_builder_allocate(builder, length + 1, 1);
        names[made] = name ? memcpy(name, paths[first], length) : NULL;
        fields[made] = types[first];
        end = first + 1;
        if (!name || !paths[first][length] || depth >= SHEAF_MAX_RANK)
            continue;
        for (end = first; end < count && have_one_head(paths[end], name) && paths[end][length];
             end++)
            paths[end] += length + 1;
        fields[made] = nest(builder, end - first, paths + first, types + first, depth + 1);
    }
    sheaf_type *type = NULL;
    return builder->status
               ? NULL
               : sheaf_keep_type(builder,
                                 sheaf_type_struct(made, names, (sheaf_type *const *)fields, &type),
                                 &type);
}

static const sheaf_type *with_any_batch(sheaf_builder *builder, const sheaf_type *tensor) {
    sheaf_dims sizes = sheaf_dims_of_type(tensor);
    sizes.at[0] = SHEAF_ANY_SIZE;
    sheaf_type *type = NULL;
    return sheaf_keep_type(
        builder, sheaf_type_tensor(tensor->tensor.dtype, sizes.count, sizes.at, &type), &type);
}

/* An argument that has all of a role's tensors is left out of their names. */
static const sheaf_type *type_of_role(const pass *self, role wanted) {
    sheaf_builder *builder = self->call.builder;
    const char **paths = sheaf_builder_allocate(builder, self->count + 1, sizeof *paths);
    const sheaf_type **types = sheaf_builder_allocate(builder, self->count + 1, sizeof *types);
    size_t count = 0;
    for (size_t i = 0; i < self->count && !builder->status; i++)
        if (self->roles[i] == wanted) {
            paths[count] = self->paths[i];
            types[count++] =
                wanted == BATCH ? with_any_batch(builder, self->types[i]) : self->types[i];
        }
    const sheaf_type *all = nest(builder, count, paths, types, 0);
    const sheaf_type *only = all && all->fields.count == 1 ? all->fields.types[0] : NULL;
    return only && (wanted == BATCH || only->kind == SHEAF_STRUCT) ? only : all;
}

static sheaf_node *key_from(sheaf_builder *builder, sheaf_node *seed) {
    return SHEAF_FORMULA(builder, "seed: bitcast(seed, zeros(uint32))", seed);
}

/* The function's arguments, from the program's. */
static sheaf_node **open_program(const pass *self, sheaf_node **seed) {
    sheaf_builder *builder = self->call.builder;
    const char *const names[] = {"weights", "x", "training", "seed"};
    const sheaf_type *fields[] = {type_of_role(self, WEIGHTS), type_of_role(self, BATCH),
                                  sheaf_scalar_type(builder, SHEAF_BOOL),
                                  sheaf_scalar_type(builder, SHEAF_INT64)};
    sheaf_type *type = NULL;
    if (builder->status)
        return NULL;
    sheaf_node *all = sheaf_build_parameter(
        builder,
        sheaf_keep_type(builder, sheaf_type_struct(4, names, (sheaf_type *const *)fields, &type),
                        &type));
    sheaf_node **next[SHEAF_COUNT(names)],
        **arguments = sheaf_builder_allocate(builder, self->count, sizeof *arguments);
    for (size_t i = 0; i < SHEAF_COUNT(names); i++)
        next[i] = sheaf_build_leaves(builder, sheaf_build_item(builder, all, i));
    *seed = sheaf_build_item(builder, all, KEY);
    for (size_t i = 0; i < self->count && !builder->status; i++) {
        role which = self->roles[i];
        arguments[i] = which == KEY        ? key_from(builder, *seed)
                       : which == TRAINING ? *next[which]
                                           : *next[which]++;
    }
    return builder->status ? NULL : arguments;
}

/* Scans over batches of the function's own size. The last is filled up with the first rows again,
 * whose results are dropped. */
static sheaf_node *in_batches(pass *self, sheaf_node **arguments, sheaf_node *seed) {
    sheaf_builder *builder = self->call.builder;
    sheaf_node *x = NULL, *pair[2];
    for (size_t i = 0; i < self->count; i++)
        x = self->roles[i] == BATCH ? arguments[i] : x;
    sheaf_node *batches =
        SHEAF_FORMULA(builder,
                      "x, batch: let n = cast(size(x, 0), int64) in "
                      "let numbers = arange(floor_divide(n + batch - 1, batch)) in "
                      "<numbers, remainder(expand_dims(numbers * batch, 1) + arange(batch), n)>",
                      x, int64(&self->call, self->batch));
    const sheaf_type *row[] = {
        sheaf_scalar_type(builder, SHEAF_INT64),
        sheaf_node_type(sheaf_fixed_iota(&self->call, SHEAF_INT64, self->batch, 0, 1))};
    sheaf_node *none = sheaf_build_tuple(builder, 0, NULL);
    sheaf_build_pair_parameter(builder, sheaf_node_type(none), sheaf_tuple_type(builder, 2, row),
                               pair);
    for (size_t i = 0; i < self->count; i++)
        if (self->roles[i] == BATCH)
            arguments[i] =
                SHEAF_APPLY(builder, "gather", arguments[i], sheaf_build_item(builder, pair[1], 1));
        else if (self->roles[i] == KEY)
            arguments[i] = key_from(builder, SHEAF_APPLY(builder, "random_split", seed,
                                                         sheaf_build_item(builder, pair[1], 0)));
    sheaf_node *output =
        sheaf_build_inlined(builder, sheaf_build_computation(builder, self->function),
                            sheaf_build_tuple(builder, self->count, arguments));
    sheaf_dims sizes = sizes_of(output);
    sizes.at[0] = -1;
    sheaf_node *step = sheaf_build_lambda(builder, SHEAF_TUPLE(builder, pair[0], output));
    sheaf_node *outputs =
        sheaf_build_item(builder, SHEAF_APPLY(builder, "scan", batches, none, step), 1);
    return SHEAF_FORMULA(builder,
                         "outputs, sizes, x: gather(reshape(outputs, sizes), arange_like(x, 0))",
                         outputs, listed(&self->call, sizes), x);
}

static bool is_used(const sheaf_computation *function, size_t parameter) {
    for (const sheaf_instruction *it = function->instructions;
         it < function->instructions + function->count; it++)
        if (it->form == SHEAF_FORM_SELECTION && it->detail.index == parameter &&
            function->instructions[it->operands[0]].form == SHEAF_FORM_PARAMETER)
            return true;
    return false;
}

static sheaf_node *build_program(pass *self) {
    sheaf_builder *builder = self->call.builder;
    self->roles = sheaf_builder_allocate(builder, self->count, sizeof *self->roles);
    if (!self->roles)
        return NULL;
    assign_roles(self);
    bool has_batch = false, draws = false;
    for (size_t i = 0; i < self->count && sheaf_builder_check(builder, check_parameter(self, i));
         i++) {
        has_batch |= self->roles[i] == BATCH;
        draws |= self->roles[i] == KEY && is_used(self->function, i);
    }
    if (!has_batch)
        return SHEAF_REFUSE(builder, "no parameter is the batch; name it x");
    sheaf_node *seed = NULL, **arguments = open_program(self, &seed);
    if (!arguments || !sheaf_builder_hold(builder, self->function))
        return NULL;
    /* What is drawn for a batch of one row would be broadcast to every row. */
    sheaf_node *output =
        draws && self->batch == 1
            ? NULL
            : sheaf_lower_for_any_batch(&self->call, self->function, self->batch, arguments);
    output = output ? output : in_batches(self, arguments, seed);
    return sheaf_build_lambda(builder, is_in(output, SHEAF_HALVES)
                                           ? sheaf_build_cast(builder, output, SHEAF_FLOAT32)
                                           : output);
}

sheaf_status sheaf_forward_pass_from_function(const sheaf_computation *function,
                                              const char *const *paths, sheaf_computation **out) {
    const sheaf_type *parameters = sheaf_type_parameter(function->type),
                     *result = sheaf_type_result(function->type);
    sheaf_dims sizes = sheaf_dims_of_type(result);
    if (!parameters || sizes.count < 2 || !sizes.at[0])
        return sheaf_fail(
            SHEAF_INVALID,
            "expected a function from weights and a batch to one array [batch, outputs], found %s",
            sheaf_label(function->type).text);
    SHEAF_SCOPED sheaf_builder *builder = NULL;
    SHEAF_SCOPED sheaf_engine *engine = NULL;
    SHEAF_SCOPED sheaf_computation *program = NULL;
    SHEAF_TRY(sheaf_builder_create(&builder));
    pass self = {{builder, &engine, "the model", .node_name = ""},
                 function,
                 parameters->fields.count,
                 parameters->fields.types,
                 paths,
                 .batch = sizes.at[0]};
    SHEAF_TRY(sheaf_builder_finish(builder, build_program(&self), &program));
    SHEAF_TRY(sheaf_check_inlining(program));
    *out = SHEAF_TAKE(program);
    return SHEAF_OK;
}
