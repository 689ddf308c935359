/* Makes a model's WEIGHTS from its initializers or from a file. */
#include "learning/models/weights.h"

#include <string.h>

#include "base/index.h"
#include "base/random.h"
#include "base/text.h"
#include "learning/models/model_file.h"
#include "learning/models/patterns.h"
#include "serialization/file.h"
#include "serialization/utf8.h"
#include "values/fields.h"

const char *sheaf_weight_role(const sheaf_weight *weight) {
    const char *slash = strrchr(weight->name, '/');
    return slash ? slash + 1 : weight->name;
}

void sheaf_weights_truncate(sheaf_weight_list *list, size_t count) {
    while (list->count > count)
        sheaf_release(list->items[--list->count].name);
}

sheaf_status sheaf_weights_flatten(const sheaf_value *weights, sheaf_value **out) {
    sheaf_fields list = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < sheaf_value_count(weights) && !status; i++)
        status = sheaf_fields_add_all(&list, sheaf_value_item(weights, i));
    return sheaf_fields_finish(&list, status, out);
}

enum {
    BAND = 16
};

/* From the order of a file to that in which the weight is held, or `back`. */
static sheaf_status reorder(const sheaf_weight *weight, const sheaf_value *tensor, bool back,
                            sheaf_value **out) {
    size_t rank = weight->shape.rank;
    int64_t sizes[SHEAF_MAX_RANK], strides[SHEAF_MAX_RANK], at[SHEAF_MAX_RANK] = {0};
    if (!weight->is_reordered || rank < 2) {
        *out = sheaf_retain(tensor);
        return SHEAF_OK;
    }
    for (size_t axis = 0; axis < rank; axis++) {
        sizes[axis] = weight->shape.sizes[weight->order[axis]];
        strides[axis] = 1;
        for (size_t later = (size_t)weight->order[axis] + 1; later < rank; later++)
            strides[axis] *= weight->shape.sizes[later];
    }
    SHEAF_TRY(sheaf_tensor_create(SHEAF_FLOAT32, rank, back ? weight->shape.sizes : sizes, out));
    const float *from = tensor->tensor.elements;
    float *to = (*out)->tensor.elements;
    int64_t width = sizes[rank - 1], step = strides[rank - 1],
            count = (int64_t)tensor->tensor.count;
    /* A band of columns at a time, so that both sides stay in the cache. */
    for (int64_t band = 0; band < width; band += BAND) {
        for (int64_t held = 0, filed = 0; held < count; held += width) {
            for (int64_t i = band; i < band + BAND && i < width; i++)
                to[back ? filed + i * step : held + i] = from[back ? held + i : filed + i * step];
            for (size_t axis = rank - 1; axis--;
                 filed -= sizes[axis] * strides[axis], at[axis] = 0) {
                filed += strides[axis];
                if (++at[axis] < sizes[axis])
                    break;
            }
        }
    }
    return SHEAF_OK;
}

static sheaf_status add_as_filed(const sheaf_weight_list *list, const sheaf_value *held,
                                 sheaf_fields *tensors) {
    for (size_t i = 0, next = 0; i < sheaf_value_count(held); i++) {
        const char *name = sheaf_value_name(held, i);
        const sheaf_weight *weight = &(sheaf_weight){0};
        /* Each part is in the order of the list, so the search goes on from the last match. */
        for (size_t tried = 0; !weight->name && tried < list->count; tried++, next++)
            if (!strcmp(list->items[next % list->count].name, name))
                weight = &list->items[next % list->count];
        sheaf_value *tensor = NULL;
        SHEAF_TRY(reorder(weight, sheaf_value_item(held, i), true, &tensor));
        SHEAF_TRY(sheaf_fields_take(tensors, name, tensor));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_weights_to_tensors(const sheaf_weight_list *list, const sheaf_value *weights,
                                      sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *held = NULL;
    sheaf_fields tensors = {0};
    SHEAF_TRY(sheaf_weights_flatten(weights, &held));
    return sheaf_fields_finish(&tensors, add_as_filed(list, held, &tensors), out);
}

static bool is_declared(const sheaf_weight_list *list, const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i].name, name))
            return true;
    return false;
}

/* Shows the first names in the file that the model lacks, since one may be the tensor's. */
static sheaf_status refuse_missing(const sheaf_weight_list *list, sheaf_weights_source source) {
    enum {
        MOST_SHOWN = 4
    };
    sheaf_text text = {0};
    bool is_state_dict = false;
    sheaf_text_put(&text, "the model needs it, but the file lacks it");
    for (size_t i = 0, shown = 0; i < sheaf_value_count(source.stored) && shown <= MOST_SHOWN;
         i++) {
        const char *name = sheaf_value_name(source.stored, i);
        if (is_declared(list, name) || sheaf_patterns_choose(source.skipped, name))
            continue;
        is_state_dict |= strstr(name, ".weight") || strstr(name, ".bias");
        sheaf_text_printf(&text, "%s%s", shown ? ", " : ", and has ",
                          shown < MOST_SHOWN ? sheaf_excerpt_of(name, strlen(name)).text
                                             : "and more");
        shown++;
    }
    return sheaf_advise(sheaf_text_fail(&text, SHEAF_INVALID),
                        is_state_dict ? "those are PyTorch's names: rename its tensors and "
                                        "transpose its kernels, as docs/models.md shows"
                                      : source.advice);
}

/* Whether a kernel has the model's sizes in another order. */
static bool is_permuted(const sheaf_value *stored, const sheaf_value *tensor) {
    size_t rank = tensor->tensor.rank;
    const int64_t *found = stored->tensor.sizes, *wanted = tensor->tensor.sizes;
    if (stored->tensor.rank != rank || rank < 2 || !memcmp(found, wanted, rank * sizeof *found))
        return false;
    for (size_t i = 0; i < rank; i++) {
        int balance = 0;
        for (size_t j = 0; j < rank; j++)
            balance += (found[j] == wanted[i]) - (wanted[j] == wanted[i]);
        if (balance)
            return false;
    }
    return true;
}

static sheaf_status convert(const sheaf_value *stored, const char *advice, sheaf_value *tensor) {
    sheaf_dtype dtype = stored->tensor.dtype;
    size_t rank = tensor->tensor.rank;
    bool fits = sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES) && stored->tensor.rank == rank;
    for (size_t axis = 0; fits && axis < rank; axis++)
        fits = stored->tensor.sizes[axis] == tensor->tensor.sizes[axis];
    if (is_permuted(stored, tensor))
        advice = "transpose it: PyTorch puts a kernel's outputs first, and Sheaf last, as "
                 "docs/models.md shows";
    if (!fits)
        return sheaf_advise(
            sheaf_fail(SHEAF_INVALID, "the model needs %s, but the file has %s",
                       sheaf_tensor_label(SHEAF_FLOAT32, rank, tensor->tensor.sizes).text,
                       sheaf_tensor_label(dtype, stored->tensor.rank, stored->tensor.sizes).text),
            advice);
    float *elements = tensor->tensor.elements;
    for (size_t i = 0; i < tensor->tensor.count; i++)
        elements[i] = (float)sheaf_real_at(dtype, stored->tensor.elements, i);
    return SHEAF_OK;
}

/* A tensor's seed comes from its name, so that changing one layer disturbs no other. */
static sheaf_status fill(const sheaf_weight_list *list, const sheaf_weight *weight,
                         sheaf_weights_source source, bool has_adapters, sheaf_value *tensor) {
    if (source.stored && (has_adapters || !weight->is_adapter) &&
        !sheaf_patterns_choose(source.skipped, weight->name)) {
        const sheaf_value *stored = sheaf_value_field(source.stored, weight->name);
        return stored ? convert(stored, source.advice, tensor) : refuse_missing(list, source);
    }
    if (weight->start)
        return convert(weight->start, NULL, tensor);
    uint64_t stream = sheaf_seed_of_name(weight->name);
    return sheaf_initialize(&weight->initializer, sheaf_random(source.seed, stream), &weight->shape,
                            tensor->tensor.elements);
}

static bool stores_adapters(const sheaf_weight_list *list, const sheaf_value *stored) {
    for (size_t i = 0; stored && i < list->count; i++)
        if (list->items[i].is_adapter && sheaf_value_field(stored, list->items[i].name))
            return true;
    return false;
}

static sheaf_status make_tensors(const sheaf_weight_list *list, sheaf_weights_source source,
                                 bool trainable, sheaf_fields *tensors) {
    bool has_adapters = stores_adapters(list, source.stored);
    for (size_t i = 0; i < list->count; i++) {
        const sheaf_weight *weight = &list->items[i];
        SHEAF_SCOPED sheaf_value *tensor = NULL;
        sheaf_value *held = NULL;
        if (weight->trainable != trainable)
            continue;
        SHEAF_TRY(
            sheaf_tensor_create(SHEAF_FLOAT32, weight->shape.rank, weight->shape.sizes, &tensor));
        SHEAF_TRY(
            sheaf_annotate(fill(list, weight, source, has_adapters, tensor), "%s", weight->name));
        SHEAF_TRY(reorder(weight, tensor, false, &held));
        SHEAF_TRY(sheaf_fields_take(tensors, weight->name, held));
    }
    return SHEAF_OK;
}

static sheaf_status make_weights(const sheaf_weight_list *list, sheaf_weights_source source,
                                 sheaf_value **out) {
    sheaf_fields first = {0}, second = {0};
    SHEAF_SCOPED sheaf_value *trainable = NULL;
    SHEAF_SCOPED sheaf_value *non_trainable = NULL;
    SHEAF_SCOPED sheaf_value *local = NULL;
    SHEAF_TRY(sheaf_fields_finish(&first, make_tensors(list, source, true, &first), &trainable));
    SHEAF_TRY(
        sheaf_fields_finish(&second, make_tensors(list, source, false, &second), &non_trainable));
    SHEAF_TRY(sheaf_value_struct(0, NULL, NULL, &local));
    return sheaf_value_struct(3, SHEAF_WORDS("trainable", "non_trainable", "local"),
                              (sheaf_value *[]){trainable, non_trainable, local}, out);
}

/* A tensor that is left over shows that the file is another model's. */
static sheaf_status check_all_used(const sheaf_value *weights, sheaf_weights_source source) {
    for (size_t i = 0; source.stored && i < sheaf_value_count(source.stored); i++) {
        const char *name = sheaf_value_name(source.stored, i);
        if (!sheaf_value_field(sheaf_value_item(weights, 0), name) &&
            !sheaf_value_field(sheaf_value_item(weights, 1), name) &&
            !sheaf_patterns_choose(source.skipped, name))
            return sheaf_advise(sheaf_fail(SHEAF_INVALID, "%s: the model has no such tensor", name),
                                source.advice);
    }
    return SHEAF_OK;
}

sheaf_status sheaf_weights_create(const sheaf_weight_list *list, sheaf_weights_source source,
                                  sheaf_value **out) {
    sheaf_value *weights = NULL;
    SHEAF_TRY(make_weights(list, source, &weights));
    return sheaf_value_finish(weights, check_all_used(weights, source), out);
}

sheaf_status sheaf_weights_of_tensors(const sheaf_weight_list *list, const sheaf_value *stored,
                                      sheaf_value **out) {
    const char *advice = "use the job, and the --set, that trained these weights";
    return sheaf_weights_create(list, (sheaf_weights_source){.stored = stored, .advice = advice},
                                out);
}

sheaf_status sheaf_weights_load(const sheaf_weight_list *list, const char *path,
                                sheaf_value **metadata, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *stored = NULL;
    SHEAF_TRY(sheaf_model_file_read(path, metadata, &stored));
    return sheaf_annotate(sheaf_weights_of_tensors(list, stored, out), "%s",
                          sheaf_file_label(path));
}
