/* A look at data that is arrays already. */
#include <string.h>

#include "datasets/formats/array.h"
#include "datasets/holding.h"
#include "datasets/json.h"
#include "jobs/init/draft.h"

static sheaf_status add_labels(sheaf_draft *draft, const sheaf_sheet *sheet) {
    sheaf_column_profile *label = draft->profile.columns.items;
    if (!sheet->y || sheaf_dtype_in(sheet->y->tensor.dtype, SHEAF_STRINGS | SHEAF_COMPLEXES))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: there are no labels to predict; they go in an array y",
                          draft->options.data);
    draft->profile.rows += sheaf_tensor_rows(sheet->x);
    for (size_t i = 0; i < sheet->y->tensor.count; i++) {
        sheaf_number number = sheaf_number_at(sheet->y, sheet->y_remainders, i);
        label->texts += sheet->y_is_words;
        if (!isfinite(number.real))
            return sheaf_fail(SHEAF_INVALID, "%s: a label is not a finite number",
                              draft->options.data);
        SHEAF_TRY(sheet->y_is_words ? sheaf_column_add_value(
                                          label, sheaf_lexicon_word(sheet->found->classes.known,
                                                                    number.magnitude))
                                    : sheaf_column_add_number(label, number));
    }
    return SHEAF_OK;
}

static sheaf_status add_other_clients(sheaf_draft *draft, const sheaf_holding *holding) {
    sheaf_status status = SHEAF_OK;
    for (size_t i = holding->first + 1; holding->shelf && i < draft->clients && !status; i++) {
        sheaf_sheet sheet = {0};
        status = sheaf_source_load_client(&holding->reading, holding->shelf, i, &sheet);
        if (!status)
            status = add_labels(draft, &sheet);
        sheaf_sheet_clear(&sheet);
    }
    return status;
}

static sheaf_status look(sheaf_draft *draft, const sheaf_holding *holding) {
    const sheaf_value *x = holding->sheet.x;
    SHEAF_TRY(sheaf_profile_add_column(&draft->profile, "y"));
    draft->label = draft->profile.columns.items;
    draft->clients = sheaf_lexicon_count(sheaf_holding_names(holding));
    SHEAF_TRY(add_labels(draft, &holding->sheet));
    SHEAF_TRY(add_other_clients(draft, holding));
    draft->labels = sheaf_tensor_row_size(holding->sheet.y);
    draft->input = (sheaf_extent){x->tensor.rank > 1 ? x->tensor.rank - 1 : 1, {1}};
    memcpy(draft->input.sizes, x->tensor.sizes + 1, (x->tensor.rank - 1) * sizeof(int64_t));
    bool is_pixels = x->tensor.dtype == SHEAF_UINT8;
    draft->data = sheaf_json_put(draft->data, is_pixels ? "divide_by" : "standardize",
                                 is_pixels ? json_integer(255) : json_true());
    return SHEAF_OK;
}

sheaf_status sheaf_draft_arrays(sheaf_draft *draft, const sheaf_source *source) {
    sheaf_encoding *nothing;
    sheaf_needs any = {0};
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
