#include "datasets/encoding/encode.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "datasets/formats/tensor_rows.h"

enum {
    BYTES_AT_A_TIME = 1 << 20
};

/* For each word of `from`, its number in `to`; left NULL if they are the same table. */
static sheaf_status translate(const sheaf_string_table *from, const sheaf_string_table *to,
                              size_t **out) {
    if (from == to)
        return SHEAF_OK;
    *out = sheaf_allocate(sheaf_string_table_count(from), sizeof **out);
    if (!*out)
        return sheaf_no_memory();
    for (size_t i = 0; i < sheaf_string_table_count(from); i++)
        sheaf_string_table_find(to, sheaf_string_table_word(from, i), &(*out)[i]);
    return SHEAF_OK;
}

sheaf_status sheaf_encode_labels(sheaf_raw_examples *raw, const sheaf_encoding *encoding) {
    if (!raw->y_is_words)
        return SHEAF_OK;
    raw->y_is_words = false;
    SHEAF_SCOPED_MEMORY size_t *translated = NULL;
    float *labels = raw->y->tensor.elements;
    SHEAF_TRY(translate(raw->found->classes.known, encoding->classes.known, &translated));
    for (size_t i = 0; translated && i < raw->y->tensor.count; i++)
        labels[i] = (float)translated[(size_t)labels[i]];
    return SHEAF_OK;
}

/* Goes through a model's inputs in order. It starts with only its `input_spec`. */
typedef struct input_cursor {
    const sheaf_input_spec *input_spec;
    size_t run, first;    /* the first input of that run */
    size_t long_integers; /* inputs before that */
} input_cursor;

static sheaf_dtype seek_input(input_cursor *cursor, size_t input) {
    const sheaf_input_dtypes *dtypes = cursor->input_spec->dtypes;
    if (!dtypes)
        return cursor->input_spec->vocabulary ? SHEAF_INT32 : SHEAF_FLOAT32;
    for (; cursor->run < dtypes->count; cursor->run++) {
        size_t length = dtypes->runs[cursor->run].length;
        if (input - cursor->first < length)
            return dtypes->runs[cursor->run].dtype;
        cursor->first += length;
        cursor->long_integers +=
            sheaf_is_long_integer(dtypes->runs[cursor->run].dtype) ? length : 0;
    }
    return SHEAF_FLOAT32;
}

void sheaf_exempt_integers(sheaf_encoding *encoding, const sheaf_input_spec *input_spec) {
    input_cursor cursor = {.input_spec = input_spec};
    if (input_spec->is_rounded || !(input_spec->dtypes || input_spec->vocabulary) ||
        !sheaf_encoding_uses_moments(encoding))
        return;
    for (size_t i = 0, input = 0; i < encoding->features.count; i++) {
        sheaf_feature *feature = &encoding->features.items[i];
        if (feature->categories.is_open)
            return;
        if (sheaf_dtype_in(seek_input(&cursor, input), SHEAF_INTEGERS) &&
            !feature->categories.known)
            feature->has_moments = true;
        input += sheaf_feature_width(feature);
    }
}

/* What becomes of one column of the raw examples. */
typedef struct column_plan {
    size_t input;      /* its first */
    size_t low_input;  /* for SHEAF_LOW_BITS; or 0 */
    sheaf_dtype dtype; /* in which the model takes it */
    bool is_categorical, is_integer;
    size_t *translated;
    double fill, mean, deviation; /* NaN, 0 and 1 change nothing */
} column_plan;

typedef struct encoder {
    const sheaf_raw_examples *raw;
    const sheaf_encoding *encoding;
    const sheaf_input_spec *input_spec;
    size_t count, width; /* of a row, before and after */
    column_plan *plans;
    sheaf_dtype stored;
    char *row; /* where the next goes; NULL if rows are only checked */
} encoder;

static sheaf_status plan_columns(encoder *self) {
    sheaf_encoding_policy policy = self->encoding->policy;
    input_cursor cursor = {.input_spec = self->input_spec};
    size_t inputs = sheaf_shape_elements(&self->input_spec->input);
    for (size_t i = 0, input = 0; i < self->count; i++) {
        column_plan *plan = &self->plans[i];
        sheaf_dtype dtype = seek_input(&cursor, input);
        *plan = (column_plan){input, .dtype = dtype,
                              .is_integer = sheaf_dtype_in(dtype, SHEAF_INTEGERS), .fill = NAN,
                              .deviation = 1};
        if (self->width > inputs && sheaf_is_long_integer(dtype))
            plan->low_input = inputs + cursor.long_integers + input - cursor.first;
        const sheaf_feature *feature =
            i < self->encoding->features.count ? &self->encoding->features.items[i] : NULL;
        input += feature ? sheaf_feature_width(feature) : 1;
        if (!feature)
            continue;
        plan->is_categorical = feature->categories.known;
        if (plan->is_categorical)
            SHEAF_TRY(translate(self->raw->found->features.items[i].categories.known,
                                feature->categories.known, &plan->translated));
        if (policy.missing == SHEAF_MISSING_IS_MEAN && !plan->is_integer)
            plan->fill = feature->mean;
        plan->mean = policy.standardizes ? feature->mean : 0;
        plan->deviation = policy.standardizes ? feature->deviation : 1;
    }
    return SHEAF_OK;
}

/* `value` is one that the stored dtype holds, or for float32 one to be rounded. */
static inline void put(const encoder *self, size_t input, double value) {
    if (!self->row)
        return;
    if (self->stored == SHEAF_FLOAT32)
        ((float *)self->row)[input] = (float)value;
    else if (self->stored == SHEAF_FLOAT64)
        ((double *)self->row)[input] = value;
    else if (sheaf_dtypes[self->stored].size == sizeof(int32_t))
        ((uint32_t *)self->row)[input] = (uint32_t)(int64_t)value;
    else
        ((int64_t *)self->row)[input] = (int64_t)value;
}

static sheaf_status refuse_index(const encoder *self, double value) {
    sheaf_dtype dtype = self->raw->x->tensor.dtype;
    bool is_float = !self->raw->x_is_text && sheaf_dtype_in(dtype, SHEAF_FLOATS | SHEAF_HALVES);
    sheaf_decimal index = is_float ? sheaf_decimal_of_real(dtype, value)
                                   : sheaf_number_word(sheaf_number_of_real(value));
    return sheaf_with_safe_message(
        sheaf_fail(SHEAF_INVALID,
                   "index %s: out of range: the embedding takes whole numbers from 0 to %" PRId64
                   ", as its input_dim says",
                   index.text, self->input_spec->vocabulary - 1),
        "an index is out of range: the embedding takes whole numbers from 0 to %" PRId64
        ", as its input_dim says",
        self->input_spec->vocabulary - 1);
}

static sheaf_status put_integer(const encoder *self, const column_plan *plan, size_t index,
                                double value) {
    int64_t vocabulary = self->input_spec->vocabulary;
    if (vocabulary && value >= 0 && value < (double)vocabulary && value == floor(value)) {
        put(self, plan->input, value);
        return SHEAF_OK;
    }
    if (isnan(value) && self->raw->row_numbers)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "the cell is empty, and no mean stands in for an integer "
                               "input; fill it, or set data.missing to \"drop\" or \"zero\"");
    if (vocabulary)
        return refuse_index(self, value);
    bool is_as_read = plan->mean == 0 && plan->deviation == 1;
    sheaf_number number = is_as_read ? sheaf_number_at(self->raw->x, self->raw->x_remainders, index)
                                     : sheaf_number_of_real(value);
    uint64_t bits = 0;
    sheaf_status status = sheaf_number_store(number, plan->dtype, &bits);
    if (status || !self->row) {
        status = sheaf_with_safe_message(status, "a number does not fit %s",
                                         sheaf_dtypes[plan->dtype].name);
        return is_as_read ? status : sheaf_annotate_safe(status, "once it is standardized");
    }
    if (sheaf_is_long_integer(self->stored)) {
        ((uint64_t *)self->row)[plan->input] = bits;
    } else if (plan->low_input) {
        uint64_t high = bits & ~(uint64_t)SHEAF_LOW_BITS;
        put(self, plan->input, plan->dtype == SHEAF_INT64 ? (double)(int64_t)high : (double)high);
        put(self, plan->low_input, (double)(bits - high));
    } else {
        put(self, plan->input, value);
    }
    return SHEAF_OK;
}

static sheaf_status locate(const encoder *self, size_t row, size_t column, sheaf_status status) {
    const sheaf_value *numbers = self->raw->row_numbers;
    if (!numbers && self->input_spec->vocabulary)
        return sheaf_annotate(status, "row %zu", row);
    if (!numbers)
        return sheaf_annotate(sheaf_annotate_safe(status, "feature %zu", column + 1), "row %zu",
                              row);
    return sheaf_locate_cell(status, (size_t)((const int64_t *)numbers->tensor.elements)[row],
                             column, self->encoding->features.items[column].name,
                             !self->raw->has_unsure_names);
}

static sheaf_status encode_row(const encoder *self, size_t row) {
    sheaf_dtype dtype = self->raw->x->tensor.dtype;
    const void *cells = self->raw->x->tensor.elements;
    for (size_t i = 0, index = row * self->count; i < self->count; i++, index++) {
        const column_plan *plan = &self->plans[i];
        double cell = dtype == SHEAF_FLOAT64   ? ((const double *)cells)[index]
                      : dtype == SHEAF_FLOAT32 ? ((const float *)cells)[index]
                                               : sheaf_real_at(dtype, cells, index);
        if (plan->is_categorical) {
            if (!isnan(cell))
                put(self,
                    plan->input +
                        (plan->translated ? plan->translated[(size_t)cell] : (size_t)cell),
                    1);
            continue;
        }
        double value = ((isnan(cell) && !isnan(plan->fill) ? plan->fill : cell) - plan->mean) /
                       plan->deviation;
        sheaf_status status = SHEAF_OK;
        if (plan->is_integer)
            status = put_integer(self, plan, index, value);
        else if (isinf((float)value) && isfinite(value) && plan->dtype == SHEAF_FLOAT32)
            status = sheaf_with_safe_message(
                sheaf_fail(SHEAF_INVALID, "%g is too large for float32", value),
                "a number is too large for float32");
        else
            put(self, plan->input, value);
        if (status)
            return locate(self, row, i, status);
    }
    return SHEAF_OK;
}

/* Gives the system back the whole pages within these bytes, which will not be read again. So a
 * table is never in memory both before and after it is encoded. */
static char *discard_pages(char *start, char *end) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    start += -(uintptr_t)start % page;
    end -= (uintptr_t)end % page;
    if (start < end)
        madvise(start, (size_t)(end - start), MADV_DONTNEED);
    return end;
}

static sheaf_status encode_rows(encoder *self) {
    const sheaf_value *x = self->raw->x;
    size_t bytes = self->width * sheaf_dtypes[self->stored].size;
    char *read = x->tensor.elements, *kept = read;
    SHEAF_TRY(plan_columns(self));
    for (size_t row = 0, rows = sheaf_tensor_rows(x); row < rows; row++) {
        if (self->row)
            memset(self->row, 0, bytes);
        SHEAF_TRY(encode_row(self, row));
        if (!self->row)
            continue;
        self->row += bytes;
        read += self->count * sheaf_dtypes[x->tensor.dtype].size;
        if (self->raw->x_is_text && read - kept > BYTES_AT_A_TIME)
            kept = discard_pages(kept, read);
    }
    return SHEAF_OK;
}

static sheaf_status run(encoder *self) {
    self->plans = sheaf_allocate(self->count, sizeof *self->plans);
    if (!self->plans)
        return sheaf_no_memory();
    sheaf_status status = encode_rows(self);
    for (size_t i = 0; i < self->count; i++)
        sheaf_free(self->plans[i].translated);
    sheaf_free(self->plans);
    return status;
}

static sheaf_status convert(const sheaf_value *x, sheaf_dtype dtype, sheaf_value **out) {
    if (x->tensor.dtype == dtype) {
        *out = sheaf_retain(x);
        return SHEAF_OK;
    }
    SHEAF_TRY(sheaf_tensor_create(dtype, x->tensor.rank, x->tensor.sizes, out));
    encoder self = {.stored = dtype, .row = (*out)->tensor.elements};
    for (size_t i = 0; i < x->tensor.count; i++)
        put(&self, i, sheaf_real_at(x->tensor.dtype, x->tensor.elements, i));
    return SHEAF_OK;
}

sheaf_status sheaf_raw_features(const sheaf_raw_examples *raw, const sheaf_encoding *encoding,
                                const sheaf_input_spec *input_spec, sheaf_value **out) {
    sheaf_dtype dtype = input_spec->is_rounded ? SHEAF_FLOAT32
                        : raw->is_alone        ? raw->x->tensor.dtype
                                               : SHEAF_FLOAT64;
    SHEAF_SCOPED sheaf_value *x = NULL;
    SHEAF_TRY(convert(raw->x, dtype, &x));
    return sheaf_shape_view_rows(&(sheaf_shape){1, {(int64_t)encoding->features.count}}, x, out);
}

static bool changes_numbers(const sheaf_encoding *encoding) {
    for (size_t i = 0; i < encoding->features.count; i++)
        if (encoding->features.items[i].categories.known)
            return true;
    return sheaf_encoding_uses_moments(encoding);
}

sheaf_status sheaf_encode_features(sheaf_raw_examples *raw, const sheaf_encoding *encoding,
                                   const sheaf_input_spec *input_spec, sheaf_value **out) {
    size_t inputs = sheaf_shape_elements(&input_spec->input),
           low = sheaf_low_columns(input_spec->dtypes);
    encoder self = {.raw = raw,
                    .encoding = encoding,
                    .input_spec = input_spec,
                    .count = sheaf_tensor_row_size(raw->x),
                    .width = inputs + low,
                    .stored = sheaf_input_spec_dtype(input_spec)};
    if (!changes_numbers(encoding) &&
        (!raw->x_is_text || (raw->x->tensor.dtype == self.stored && !low))) {
        SHEAF_TRY(input_spec->dtypes || input_spec->vocabulary ? run(&self) : SHEAF_OK);
        return sheaf_shape_view_rows(&input_spec->input, raw->x, out);
    }
    sheaf_value *x;
    if (input_spec->is_rounded) {
        SHEAF_TRY(convert(raw->x, SHEAF_FLOAT32, &x));
        sheaf_release(raw->x);
        raw->x = x;
    }
    sheaf_shape row = low ? (sheaf_shape){1, {(int64_t)self.width}} : input_spec->input;
    int64_t sizes[SHEAF_MAX_RANK] = {(int64_t)sheaf_tensor_rows(raw->x)};
    memcpy(sizes + 1, row.sizes, row.rank * sizeof *sizes);
    SHEAF_TRY(sheaf_tensor_create(self.stored, row.rank + 1, sizes, &x));
    self.row = x->tensor.elements;
    return sheaf_value_finish(x, run(&self), out);
}
