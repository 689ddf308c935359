/* Datasets, which are sequences of flat tuples. */
#include "importers/tensorflow/control_flow.h"
#include "importers/tensorflow/epochs.h"
#include "importers/tensorflow/ops/ops.h"
#include "importers/tensorflow/pipeline.h"
#include "serialization/protobuf/array.h"

static sheaf_node *lower_rows(sheaf_lowering *call) {
    return APPLY(call, "sequence_rows", sheaf_build_tuple(call->builder, call->count, call->in));
}

static sheaf_node *lower_single(sheaf_lowering *call) {
    return FORMULA(call, "element: sequence_map((i: int32 -> element), sequence_range(1))",
                   sheaf_tf_tuple(tf_call_of(call)->importer, inputs_from(call, 0)));
}

static sheaf_node *lower_range(sheaf_lowering *call) {
    sheaf_node *step = sheaf_lower_require(call, call->in[2],
                                           APPLY(call, "not_equal", call->in[2], number(call, 0)),
                                           "the step is zero");
    sheaf_node *numbers = FORMULA(call,
                                  "start, stop, step: sequence_map((i: int64 -> start + i * step), "
                                  "sequence_range(maximum(-floor_divide(start - stop, step), 0)))",
                                  call->in[0], call->in[1], step);
    const Sheaf__AttrList *types = sheaf_tf_list(call, "output_types");
    sheaf_dtype dtype = SHEAF_INT64;
    if (types->n_type)
        sheaf_builder_check(call->builder, sheaf_dtype_from_proto(types->type[0], &dtype));
    sheaf_node *each =
        sheaf_build_parameter(call->builder, sheaf_scalar_type(call->builder, SHEAF_INT64));
    sheaf_node *element = SHEAF_TUPLE(call->builder, cast(call, each, dtype));
    return APPLY(call, "sequence_map", sheaf_build_lambda(call->builder, element), numbers);
}

/* A negative count has no end. */
static sheaf_node *count_of(sheaf_lowering *call) {
    sheaf_node *count = cast(call, call->in[1], SHEAF_INT64);
    return APPLY(call, "where", APPLY(call, "less", count, number(call, 0)), int64(call, INT64_MAX),
                 count);
}

static sheaf_node *lower_take(sheaf_lowering *call) {
    return APPLY(call, "sequence_take", call->in[0], count_of(call));
}

static sheaf_node *lower_repeat(sheaf_lowering *call) {
    tf_call *self = tf_call_of(call);
    sheaf_node *count = count_of(call);
    if (!self->values[0].recipe && self->importer->draws == self->draws_before)
        return APPLY(call, "sequence_repeat", call->in[0], count);
    sheaf_static_integer known = sheaf_static_integer_at(count, 0);
    if (!known.is_known || known.number == INT64_MAX) /* endless epochs of nothing end at once */
        count = FORMULA(call,
                        "s, n: cond(less(n, 9223372036854775807), ( -> n), "
                        "( -> n * cast(sequence_next(s).found, int64)))",
                        call->in[0], count);
    return sheaf_tf_repeat_epochs(self, count);
}

/* A sequence stays the same anyway. */
static sheaf_node *lower_cache(sheaf_lowering *call) {
    const sheaf_node *file = call->in[1];
    if (!is_literal(file) || !sheaf_type_accepts_tensor(file->type, SHEAF_STR, 0, NULL) ||
        ((const sheaf_string *)file->detail.value->tensor.elements)->size)
        return SHEAF_UNSUPPORTED(call->builder, "%s with a file", call->op_name);
    tf_call *self = tf_call_of(call);
    self->recipe = NULL;
    tf_value dataset = sheaf_tf_open_dataset(self->importer, self->values[0]);
    return sheaf_tf_return_one(call, sheaf_tf_flush_stages(self->importer, dataset));
}

enum generator {
    OWN,   /* each reduce and iterator starts from the seeds */
    SHARED /* they go on where the last one ended */
};

/* The seeds of this reading are the next two words of the stream of the dataset's seeds. */
static sheaf_node *epoch_seeds(sheaf_lowering *call, sheaf_node *seeds) {
    tf_call *self = tf_call_of(call);
    tf_recipe *recipe = self->recipe;
    if (!self->is_remade) {
        recipe->epochs = sheaf_tf_new_resource(self->importer, TF_EPOCHS, NULL);
        if (recipe->epochs)
            recipe->epochs->value = sheaf_build_materialized(call->builder, int64(call, 0));
        if (recipe->epochs && variant_of(call) == OWN)
            recipe->first_epoch = recipe->epochs->value;
    }
    sheaf_node *epoch = recipe->epochs ? recipe->epochs->value : NULL;
    if (epoch && self->is_remade)
        recipe->epochs->value = APPLY(call, "add", epoch, int64(call, 1));
    return FORMULA(call,
                   "seeds, epoch: cast(philox(gather(seeds, 0), seeds * const(uint64[2], [0, 1]), "
                   "2 * epoch + const(int64[2], [0, 1])), uint64)",
                   seeds, epoch);
}

/* Two seeds of 0 ask for random ones. */
static sheaf_node *shuffle_seeds(sheaf_lowering *call, bool reshuffles) {
    sheaf_node *given = SHAPE(call, call->in[2], call->in[3]);
    sheaf_node *is_seeded = APPLY(call, "any", APPLY(call, "not_equal", given, number(call, 0)));
    if (is_literal(is_seeded) && !*(const bool *)is_seeded->detail.value->tensor.elements)
        return sheaf_tf_secret_seeds(call);
    sheaf_node *seeds = cast(call, given, SHEAF_UINT64);
    if (reshuffles)
        seeds = epoch_seeds(call, seeds);
    if (is_literal(is_seeded))
        return seeds;
    return APPLY(call, "where", is_seeded, seeds, sheaf_tf_secret_seeds(call));
}

static sheaf_node *lower_shuffle(sheaf_lowering *call) {
    enum {
        WHOLE_DATASET = -2
    };
    tf_call *self = tf_call_of(call);
    bool reshuffles = sheaf_tf_flag(call, "reshuffle_each_iteration", true);
    sheaf_node *seeds = self->recipe->seeds ? self->recipe->seeds : shuffle_seeds(call, reshuffles);
    if (reshuffles)
        self->importer->draws++;
    else
        self->recipe->seeds = seeds;
    sheaf_node *size = cast(call, call->in[1], SHEAF_INT64);
    size = APPLY(call, "where", APPLY(call, "equal", size, number(call, WHOLE_DATASET)),
                 int64(call, INT64_MAX), size);
    return APPLY(call, "sequence_shuffle_buffer", call->in[0], size, seeds);
}

/* Opens a function of the elements of `sequence`, and gives its parameter. */
static sheaf_node *open_element(sheaf_lowering *call, const sheaf_node *sequence) {
    return sheaf_build_parameter(call->builder, sequence ? sequence->type->element : NULL);
}

/* Closes that function, and applies `intrinsic` to it and to the sequence. */
static sheaf_node *close_over(sheaf_lowering *call, const char *intrinsic, sheaf_node *result,
                              sheaf_node *sequence) {
    return APPLY(call, intrinsic, sheaf_build_lambda(call->builder, result), sequence);
}

static sheaf_node *take_field(sheaf_lowering *call, sheaf_node *sequence, size_t index) {
    sheaf_node *field = sheaf_build_item(call->builder, open_element(call, sequence), index);
    return close_over(call, "sequence_map", field, sequence);
}

static sheaf_node *lower_skip(sheaf_lowering *call) {
    sheaf_node *count = count_of(call);
    sheaf_node *numbered = APPLY(call, "sequence_zip", call->in[0],
                                 APPLY(call, "sequence_range", int64(call, INT64_MAX)));
    sheaf_node *position = sheaf_build_item(call->builder, open_element(call, numbered), 1);
    sheaf_node *is_kept = APPLY(call, "greater_equal", position, count);
    return take_field(call, close_over(call, "sequence_filter", is_kept, numbered), 0);
}

/* Only full batches, whose size then shows in their type if it is a constant. */
static sheaf_node *drop_remainder(sheaf_lowering *call, sheaf_node *batches) {
    sheaf_node *size = call->in[1];
    sheaf_node *first = sheaf_build_item(call->builder, open_element(call, batches), 0);
    sheaf_node *is_full =
        APPLY(call, "equal", sheaf_lower_size(call, first, 0), cast(call, size, SHEAF_INT64));
    sheaf_node *is_kept =
        APPLY(call, "logical_or", is_full, APPLY(call, "logical_not", call->in[2]));
    batches = close_over(call, "sequence_filter", is_kept, batches);
    if (!is_literal(size) || !is_literal(call->in[2]))
        return batches;
    tf_values columns = sheaf_tf_fields(call->builder, open_element(call, batches));
    for (size_t i = 0; i < columns.count; i++) {
        sheaf_node **column = &columns.items[i].node;
        sheaf_node *rest = number(call, (int64_t)rank_of(*column) - 1);
        *column = APPLY(call, "ensure_shape", *column,
                        SHAPE(call, size, APPLY(call, "broadcast_to", int64(call, -1), rest)));
    }
    return close_over(call, "sequence_map", sheaf_tf_tuple(tf_call_of(call)->importer, columns),
                      batches);
}

static sheaf_node *lower_batch(sheaf_lowering *call) {
    sheaf_node *batches = APPLY(call, "sequence_batch", call->in[0], call->in[1]);
    const sheaf_node *drops = call->count > 2 ? call->in[2] : NULL;
    if (!drops ||
        (is_literal(drops) && sheaf_type_accepts_tensor(drops->type, SHEAF_BOOL, 0, NULL) &&
         !*(const bool *)drops->detail.value->tensor.elements))
        return batches;
    return drop_remainder(call, batches);
}

static sheaf_node *lower_parallel_batch(sheaf_lowering *call) {
    call->in[2] = call->in[3];
    return lower_batch(call);
}

/* For each element, the largest sizes that one of its components has in its batch. */
static sheaf_node *largest_in_batches(sheaf_lowering *call, size_t index) {
    sheaf_node *x = sheaf_build_item(call->builder, open_element(call, call->in[0]), index);
    if (x && x->type->kind != SHEAF_TENSOR)
        return SHEAF_UNSUPPORTED(call->builder, "%s of anything but tensors", call->op_name);
    sheaf_node *sizes = sheaf_lower_sizes(call, x, 0, rank_of(x));
    return FORMULA(call,
                   "s, n: sequence_flatten(sequence_map((b: int64[?,?] -> let most = max(b, 0) in "
                   "sequence_map((i: int32 -> most), sequence_range(size(b, 0)))), "
                   "sequence_batch(s, n)))",
                   close_over(call, "sequence_map", sizes, call->in[0]), call->in[1]);
}

/* `x` in the shape `wanted`, whose negative sizes are taken from `largest`. */
static sheaf_node *padded(sheaf_lowering *call, sheaf_node *x, sheaf_node *wanted,
                          sheaf_node *largest, sheaf_node *padding) {
    if (!rank_of(x))
        return x;
    sheaf_node *rank = number(call, (int64_t)rank_of(x));
    wanted = APPLY(call, "ensure_shape", cast(call, wanted, SHEAF_INT64), rank);
    sheaf_node *like =
        sheaf_lower_like(call, APPLY(call, "where", APPLY(call, "less", wanted, number(call, 0)),
                                     APPLY(call, "ensure_shape", largest, rank), wanted));
    if (is_literal(wanted))
        like = APPLY(call, "ensure_shape", like, wanted);
    return FORMULA(call,
                   "x, starts, like, padding: where(pad_like(broadcast_like(true, x), starts, "
                   "like), pad_like(x, starts, like), padding)",
                   x, APPLY(call, "zeros_like", wanted), like, padding);
}

/* After the batch size come a shape for each component, and then a padding for each. The dataset is
 * read once more for each component, to find the sizes. */
static sheaf_node *lower_padded_batch(sheaf_lowering *call) {
    size_t count = sheaf_type_count(call->in[0]->type->element);
    sheaf_node **parts = sheaf_builder_allocate(call->builder, count + 1, sizeof *parts);
    if (!parts || call->count != 2 * count + 3)
        return SHEAF_REFUSE(call->builder, "expected a shape and a padding for each component");
    for (size_t i = 0; i < count; i++)
        parts[i] = largest_in_batches(call, i);
    parts[count] = call->in[0];
    sheaf_node *zipped =
        APPLY(call, "sequence_zip", sheaf_build_tuple(call->builder, count + 1, parts));
    sheaf_node *each = open_element(call, zipped);
    sheaf_node *element = sheaf_build_item(call->builder, each, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = padded(call, sheaf_build_item(call->builder, element, i), call->in[2 + i],
                          sheaf_build_item(call->builder, each, i), call->in[2 + count + i]);
    call->in[0] =
        close_over(call, "sequence_map", sheaf_build_tuple(call->builder, count, parts), zipped);
    call->in[2] = call->in[call->count - 1];
    return lower_batch(call);
}

static sheaf_node *lower_unbatch(sheaf_lowering *call) {
    sheaf_node *rows = APPLY(call, "sequence_rows", open_element(call, call->in[0]));
    return APPLY(call, "sequence_flatten", close_over(call, "sequence_map", rows, call->in[0]));
}

static sheaf_node *lower_zip(sheaf_lowering *call) {
    sheaf_builder *builder = call->builder;
    sheaf_node *zipped =
        APPLY(call, "sequence_zip", sheaf_build_tuple(builder, call->count, call->in));
    sheaf_node *nested = open_element(call, zipped), **leaves = sheaf_build_leaves(builder, nested);
    return close_over(call, "sequence_map",
                      sheaf_build_tuple(builder, leaves ? nested->type->leaf_count : 0, leaves),
                      zipped);
}

static sheaf_node *lower_concatenate(sheaf_lowering *call) {
    sheaf_builder *builder = call->builder;
    const sheaf_type *type = sheaf_tf_common_type(builder, call->in[0]->type, call->in[1]->type);
    return FORMULA(call,
                   "a, b: sequence_flatten(sequence_map("
                   "(i: int32 -> cond(equal(i, 0), ( -> a), ( -> b))), sequence_range(2)))",
                   sheaf_tf_fitted(builder, call->in[0], type),
                   sheaf_tf_fitted(builder, call->in[1], type));
}

/* The row's text names the function. After the dataset come the state and what it captures, and
 * then `hints` more. */
static tf_stage read_stage(sheaf_lowering *call, tf_stage_kind kind, size_t hints) {
    size_t carried =
        kind == TF_SCAN || kind == TF_REDUCE ? sheaf_tf_list(call, "Tstate")->n_type : 0;
    tf_values given = some_of(inputs_from(call, 1), 0, call->count - 1 - hints);
    return (tf_stage){kind, sheaf_tf_function(call, tf_call_of(call)->op->text),
                      some_of(given, 0, carried), .captured = some_of(given, carried, SIZE_MAX)};
}

static tf_value extend(sheaf_lowering *call, size_t hints) {
    return sheaf_tf_extend(tf_call_of(call)->importer, tf_call_of(call)->values[0],
                           read_stage(call, variant_of(call), hints));
}

static sheaf_node *lower_stage(sheaf_lowering *call) {
    return sheaf_tf_return_one(call, extend(call, 0));
}

static sheaf_node *lower_parallel_map(sheaf_lowering *call) {
    return sheaf_tf_return_one(call, extend(call, 1));
}

static sheaf_node *lower_flat_map(sheaf_lowering *call) {
    tf_value dataset = sheaf_tf_flush_stages(tf_call_of(call)->importer, extend(call, 0));
    dataset.node = APPLY(call, "sequence_flatten", take_field(call, dataset.node, 0));
    return sheaf_tf_return_one(call, dataset);
}

static sheaf_node *lower_reduce(sheaf_lowering *call) {
    tf_call *self = tf_call_of(call);
    self->recipe = NULL;
    tf_value dataset = sheaf_tf_open_dataset(self->importer, self->values[0]);
    return sheaf_tf_return(
        call, sheaf_tf_consume(self->importer, dataset, read_stage(call, TF_REDUCE, 0)));
}

#define STAGE(name, inputs, lower, function, kind)                                                 \
    { name, inputs, lower, function, function, .variant = (kind) }

const tf_op sheaf_tf_dataset_ops[] = {
    {"BatchDataset", "di", .lower = lower_batch},
    {"BatchDatasetV2", "dit", .lower = lower_batch},
    {"CacheDataset", "st", .lower = lower_cache},
    {"CacheDatasetV2", "sta", .lower = lower_cache},
    {"ConcatenateDataset", "dd", .lower = lower_concatenate},
    STAGE("FilterDataset", "sa*", lower_stage, "predicate", TF_FILTER),
    STAGE("FlatMapDataset", "sa*", lower_flat_map, "f", TF_MAP),
    STAGE("MapDataset", "sa*", lower_stage, "f", TF_MAP),
    {"OptionsDataset", "s", sheaf_tf_lower_identity, .attributes = "serialized_options"},
    {"PaddedBatchDatasetV2", "dit*", .lower = lower_padded_batch},
    {"ParallelBatchDataset", "diit", .lower = lower_parallel_batch},
    STAGE("ParallelMapDataset", "saa*", lower_parallel_map, "f", TF_MAP),
    STAGE("ParallelMapDatasetV2", "saa*", lower_parallel_map, "f", TF_MAP),
    {"PrefetchDataset", "si", sheaf_tf_lower_identity,
     .attributes = "buffer_size_min legacy_autotune slack_period"},
    {"RangeDataset", "iii", .lower = lower_range},
    STAGE("ReduceDataset", "sa*", lower_reduce, "f", TF_REDUCE),
    {"RepeatDataset", "di", .lower = lower_repeat},
    {"RewriteDataset", "st", .lower = sheaf_tf_lower_identity},
    STAGE("ScanDataset", "sa*", lower_stage, "f", TF_SCAN),
    {"ShuffleDataset", "diii", lower_shuffle, .attributes = "reshuffle_each_iteration",
     .variant = OWN},
    {"ShuffleDatasetV3", "diiia", lower_shuffle, .attributes = "reshuffle_each_iteration",
     .variant = SHARED},
    {"SkipDataset", "di", .lower = lower_skip},
    {"TakeDataset", "di", .lower = lower_take},
    STAGE("TakeWhileDataset", "sa*", lower_stage, "predicate", TF_TAKE_WHILE),
    {"TensorDataset", "a*", .lower = lower_single},
    {"TensorSliceDataset", "tt*", lower_rows, .attributes = "is_files"},
    {"UnbatchDataset", "d", .lower = lower_unbatch},
    {"ZipDataset", "dd*", .lower = lower_zip},
    {0},
};
