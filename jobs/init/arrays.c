/* A look at data that is arrays already. */
#include <string.h>

#include "datasets/formats/array.h"
#include "datasets/holding.h"
#include "datasets/json.h"
#include "jobs/init/draft.h"

static sheaf_status add_labels(sheaf_draft *draft, const sheaf_raw_examples *raw) {
    sheaf_column_profile *label = draft->profile.columns.items;
    if (!raw->y || sheaf_dtype_in(raw->y->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: there are no labels to predict; they go in an array y",
                          draft->options.data);
    draft->profile.rows += sheaf_tensor_rows(raw->x);
    for (size_t i = 0; i < raw->y->tensor.count; i++) {
        sheaf_number number = sheaf_number_at(raw->y, raw->y_remainders, i);
        label->texts += raw->y_is_words;
        if (!isfinite(number.real))
            return sheaf_fail(SHEAF_INVALID, "%s: a label is not a finite number",
                              draft->options.data);
        SHEAF_TRY(raw->y_is_words ? sheaf_column_add_value(
                                        label, sheaf_string_table_word(raw->found->classes.known,
                                                                       number.magnitude))
                                  : sheaf_column_add_number(label, number));
    }
    return SHEAF_OK;
}

static sheaf_status add_other_clients(sheaf_draft *draft, const sheaf_holding *holding) {
    sheaf_status status = SHEAF_OK;
    for (size_t i = holding->first + 1; holding->client_index && i < draft->clients && !status;
         i++) {
        sheaf_raw_examples raw = {0};
        status = sheaf_source_load_client(&holding->reading, holding->client_index, i, &raw);
        if (!status)
            status = add_labels(draft, &raw);
        sheaf_raw_examples_clear(&raw);
    }
    return status;
}

static sheaf_status look(sheaf_draft *draft, const sheaf_holding *holding) {
    const sheaf_value *x = holding->raw.x;
    SHEAF_TRY(sheaf_profile_add_column(&draft->profile, "y"));
    draft->label = draft->profile.columns.items;
    draft->clients = sheaf_string_table_count(sheaf_holding_names(holding));
    SHEAF_TRY(add_labels(draft, &holding->raw));
    SHEAF_TRY(add_other_clients(draft, holding));
    draft->labels = sheaf_tensor_row_size(holding->raw.y);
    draft->input = (sheaf_shape){x->tensor.rank > 1 ? x->tensor.rank - 1 : 1, {1}};
    memcpy(draft->input.sizes, x->tensor.sizes + 1, (x->tensor.rank - 1) * sizeof(int64_t));
    bool is_pixels = x->tensor.dtype == SHEAF_UINT8;
    draft->data = sheaf_json_put(draft->data, is_pixels ? "divide_by" : "standardize",
                                 is_pixels ? json_integer(255) : json_true());
    return SHEAF_OK;
}

sheaf_status sheaf_draft_arrays(sheaf_draft *draft, const sheaf_source *source) {
    sheaf_encoding *nothing;
    sheaf_input_spec any = {0};
    sheaf_holding holding = {0};
    SHEAF_TRY(sheaf_encoding_create(&nothing));
    sheaf_status status =
        sheaf_holding_open(&(sheaf_reading){source, NULL, nothing, &any}, &holding);
    if (!status)
        status = look(draft, &holding);
    sheaf_holding_clear(&holding);
    sheaf_release(nothing);
    return status;
}
