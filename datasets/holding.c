#include "datasets/holding.h"

#include "datasets/encoding/rare_words.h"
#include "datasets/error_places.h"
#include "datasets/formats/tensor_rows.h"

sheaf_status sheaf_holding_open(const sheaf_reading *reading, sheaf_holding *out) {
    out->reading = *reading;
    return sheaf_source_load_first(reading, &out->client_index, &out->first, &out->raw);
}

static sheaf_status add_raw_examples(const sheaf_raw_examples *raw, sheaf_encoding *encoding,
                                     sheaf_tally *tally) {
    SHEAF_TRY(sheaf_encoding_unite(encoding, raw->found));
    return tally ? sheaf_tally_add(tally, encoding, raw) : SHEAF_OK;
}

static sheaf_status survey_client(const sheaf_holding *holding, size_t client,
                                  sheaf_encoding *encoding, sheaf_tally *tally) {
    sheaf_reading reading = holding->reading;
    reading.known_encoding = encoding;
    sheaf_raw_examples raw = {0};
    sheaf_status status = sheaf_source_load_client(&reading, holding->client_index, client, &raw);
    if (!status)
        status = add_raw_examples(&raw, encoding, tally);
    sheaf_raw_examples_clear(&raw);
    return status;
}

sheaf_status sheaf_holding_survey(const sheaf_holding *holding, size_t least_rows,
                                  sheaf_encoding **out) {
    sheaf_tally counts = {0}, *tally = least_rows ? &counts : NULL;
    sheaf_encoding *encoding;
    SHEAF_TRY(sheaf_encoding_fork(holding->raw.found, &encoding));
    sheaf_status status = add_raw_examples(&holding->raw, encoding, tally);
    bool has_more = holding->client_index && sheaf_encoding_is_open(encoding);
    size_t count = has_more ? sheaf_string_table_count(holding->client_index->clients) : 0;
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
        holding->client_index
            ? sheaf_client_index_file(holding->client_index, holding->first, room).path
            : NULL;
    holding->raw.is_alone = !holding->client_index && !holding->reading.root;
    sheaf_release(holding->encoded);
    holding->encoded = NULL;
    sheaf_status status =
        sheaf_examples_create(&holding->raw, encoding, &holding->reading, path, &holding->encoded);
    if (!sheaf_encoding_unmeasured_feature(encoding)) {
        sheaf_values_clear(&holding->raw.x, 1);
        sheaf_values_clear(&holding->raw.x_remainders, 1);
    }
    return sheaf_annotate_key(source->place, status);
}

sheaf_string_table *sheaf_holding_names(const sheaf_holding *holding) {
    return holding->client_index ? holding->client_index->clients : holding->raw.clients;
}

void sheaf_holding_clear(sheaf_holding *holding) {
    sheaf_release(holding->client_index);
    sheaf_raw_examples_clear(&holding->raw);
    sheaf_release(holding->encoded);
    *holding = (sheaf_holding){0};
}
