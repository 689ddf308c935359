#include "learning/data/source.h"

#include "learning/data/idx.h"
#include "learning/data/npz.h"

typedef struct sheaf_format {
    sheaf_entry entry;
    sheaf_status (*read)(sheaf_json place, sheaf_source *source);
    sheaf_status (*load)(const sheaf_source *source, sheaf_examples *out);
} sheaf_format;

static sheaf_status read_idx(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(sheaf_json_path(sheaf_json_required(place, "x"), &source->x_path));
    return sheaf_json_path(sheaf_json_required(place, "y"), &source->y_path);
}

static sheaf_status load_idx(const sheaf_source *source, sheaf_examples *out) {
    SHEAF_TRY(sheaf_json_annotate(sheaf_json_required(source->place, "x"),
                                  sheaf_idx_load(source->x_path, &out->x)));
    return sheaf_json_annotate(sheaf_json_required(source->place, "y"),
                               sheaf_idx_load(source->y_path, &out->y));
}

static sheaf_status read_path(sheaf_json place, sheaf_source *source) {
    SHEAF_TRY(sheaf_json_path(sheaf_json_required(place, "path"), &source->x_path));
    source->y_path = sheaf_retain(source->x_path);
    return SHEAF_OK;
}

static sheaf_status load_arrays(const char *path, sheaf_examples *out) {
    sheaf_npz *npz;
    SHEAF_TRY(sheaf_npz_open(path, &npz));
    sheaf_status status = sheaf_npz_read(npz, "x", &out->x);
    if (!status)
        status = sheaf_npz_read(npz, "y", &out->y);
    if (!status && sheaf_npz_has(npz, "client"))
        status = sheaf_npz_read(npz, "client", &out->client);
    sheaf_release(npz);
    return status;
}

static sheaf_status load_npz(const sheaf_source *source, sheaf_examples *out) {
    return sheaf_json_annotate(
        sheaf_json_required(source->place, "path"),
        sheaf_annotate(load_arrays(source->x_path, out), "%s", source->x_path));
}

static const sheaf_format formats[] = {
    {{"idx", SHEAF_WORDS("format", "x", "y")}, read_idx, load_idx},
    {{"npz", SHEAF_WORDS("format", "path")}, read_path, load_npz},
};

sheaf_status sheaf_source_read(sheaf_json place, sheaf_source *out) {
    size_t row;
    SHEAF_TRY(
        sheaf_catalog_find(SHEAF_CATALOG("format", formats, SHEAF_WORDS("csv")), place, &row));
    if (!place.value)
        return SHEAF_OK;
    *out = (sheaf_source){.format = &formats[row], .place = place};
    return out->format->read(place, out);
}

sheaf_status sheaf_source_load(const sheaf_source *source, sheaf_examples *out) {
    return source->format->load(source, out);
}

void sheaf_source_clear(sheaf_source *source) {
    sheaf_release(source->x_path);
    sheaf_release(source->y_path);
    *source = (sheaf_source){0};
}

void sheaf_examples_clear(sheaf_examples *examples) {
    sheaf_release(examples->x);
    sheaf_release(examples->y);
    sheaf_release(examples->client);
    *examples = (sheaf_examples){0};
}
