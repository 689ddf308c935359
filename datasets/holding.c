#include "datasets/holding.h"

#include "datasets/error_places.h"
#include "datasets/formats/array.h"
#include "datasets/tables/word_counts.h"

static sheaf_status load_first(sheaf_holding *holding) {
    for (;; holding->first++) {
        SHEAF_TRY(sheaf_source_load_client(&holding->reading, holding->shelf, holding->first,
                                           &holding->sheet));
        if (sheaf_tensor_rows(holding->sheet.x) ||
            holding->first + 1 == sheaf_lexicon_count(holding->shelf->clients))
            return SHEAF_OK;
        sheaf_sheet_clear(&holding->sheet);
    }
}

sheaf_status sheaf_holding_open(const sheaf_reading *reading, sheaf_holding *out) {
    const sheaf_source *source = reading->source;
    out->reading = *reading;
    SHEAF_TRY(sheaf_source_list(source, reading->root, &out->shelf));
    SHEAF_TRY(out->shelf ? load_first(out) : sheaf_source_load(reading, &out->sheet));
    if (sheaf_tensor_rows(out->sheet.x))
        return SHEAF_OK;
    return sheaf_mark_safe(sheaf_json_fail(
        source->place, "%s: there are no examples%s", source->x_path,
        out->sheet.dropped
            ? ", for every row has an empty cell; leave the empty columns out of \"features\""
            : ""));
}

static sheaf_status add_sheet(const sheaf_sheet *sheet, sheaf_encoding *encoding,
                              sheaf_tally *tally) {
    SHEAF_TRY(sheaf_encoding_unite(encoding, sheet->found));
    return tally ? sheaf_tally_add(tally, encoding, sheet) : SHEAF_OK;
}

static sheaf_status survey_client(const sheaf_holding *holding, size_t client,
                                  sheaf_encoding *encoding, sheaf_tally *tally) {
    sheaf_reading reading = holding->reading;
    reading.guide = encoding;
    sheaf_sheet sheet = {0};
    sheaf_status status = sheaf_source_load_client(&reading, holding->shelf, client, &sheet);
    if (!status)
        status = add_sheet(&sheet, encoding, tally);
    sheaf_sheet_clear(&sheet);
    return status;
}

sheaf_status sheaf_holding_survey(const sheaf_holding *holding, size_t least_rows,
                                  sheaf_encoding **out) {
    sheaf_tally counts = {0}, *tally = least_rows ? &counts : NULL;
    sheaf_encoding *encoding;
    SHEAF_TRY(sheaf_encoding_fork(holding->sheet.found, &encoding));
    sheaf_status status = add_sheet(&holding->sheet, encoding, tally);
    bool has_more = holding->shelf && sheaf_encoding_is_open(encoding);
    size_t count = has_more ? sheaf_lexicon_count(holding->shelf->clients) : 0;
    for (size_t client = holding->first + 1; client < count && !status; client++)
        status = survey_client(holding, client, encoding, tally);
    if (!status && tally)
        status = sheaf_tally_drop_rare_words(tally, least_rows, encoding);
    sheaf_tally_clear(&counts);
    if (status)
        sheaf_release(encoding);
    else
        *out = encoding;
    return status;
}

sheaf_status sheaf_holding_encode(sheaf_holding *holding, const sheaf_encoding *encoding) {
    const sheaf_source *source = holding->reading.source;
    char room[PATH_MAX];
    const char *path =
        holding->shelf ? sheaf_shelf_slot(holding->shelf, holding->first, room).path : NULL;
    holding->sheet.is_alone = !holding->shelf && !holding->reading.root;
    sheaf_release(holding->dataset);
    holding->dataset = NULL;
    sheaf_status status =
        sheaf_dataset_create(&holding->sheet, encoding, &holding->reading, path, &holding->dataset);
    if (!sheaf_encoding_unmeasured_feature(encoding)) {
        sheaf_values_clear(&holding->sheet.x, 1);
        sheaf_values_clear(&holding->sheet.x_remainders, 1);
    }
    return sheaf_annotate_key(source->place, status);
}

sheaf_lexicon *sheaf_holding_names(const sheaf_holding *holding) {
    return holding->shelf ? holding->shelf->clients : holding->sheet.clients;
}

void sheaf_holding_clear(sheaf_holding *holding) {
    sheaf_release(holding->shelf);
    sheaf_sheet_clear(&holding->sheet);
    sheaf_release(holding->dataset);
    *holding = (sheaf_holding){0};
}
