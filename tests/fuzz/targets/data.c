/* Users' data files. An input is a letter that picks a way of reading, and then the file. */
#include <string.h>

#include "datasets/prediction_inputs.h"
#include "datasets/uris/file_uri.h"
#include "jobs/job.h"
#include "sheaf/notation.h"
#include "tests/fuzz/targets/fuzz.h"

typedef struct way way;
struct way {
    bool (*read)(way *way, const char *path);
    const char *how, *type;
    sheaf_job *job; /* made on first use */
};

/* `how` is the inside of the job's `data`. */
static const sheaf_job *job_of(way *way) {
    if (way->job)
        return way->job;
    sheaf_text text = {0};
    sheaf_text_printf(&text,
                      "{'rounds': 1, 'data': {%s}, 'model': {'input': [3], 'layers': [{'type': "
                      "'dense', 'units': 2}], 'loss': 'sparse_categorical_crossentropy'}, "
                      "'client': {'optimizer': {'name': 'sgd', 'learning_rate': 1}, "
                      "'batch_size': 2}}",
                      way->how);
    for (size_t i = 0; i < text.bytes.count; i++)
        if (text.bytes.items[i] == '\'')
            text.bytes.items[i] = '"';
    const char *path = fuzz_put("job.json", (sheaf_string){text.bytes.items, text.bytes.count});
    fuzz_must(sheaf_job_load(path, 0, NULL, &way->job));
    sheaf_text_discard(&text);
    return way->job;
}

static sheaf_reading reading_of(const sheaf_job *job, const sheaf_input_spec *input_spec) {
    return (sheaf_reading){&job->data->train, NULL, job->data->encoding, .input_spec = input_spec};
}

static bool for_training(way *way, const char *path) {
    (void)path;
    const sheaf_job *job = job_of(way);
    sheaf_dataset_options options = sheaf_job_dataset_options(job);
    sheaf_federated_dataset *dataset = NULL;
    bool accepted = fuzz_accepts(sheaf_federated_dataset_open(job->data, &options, &dataset));
    sheaf_release(dataset);
    return accepted;
}

/* Training reads these only as their turns come. */
static bool client_by_client(way *way, const char *path) {
    (void)path;
    sheaf_input_spec input_spec = sheaf_input_spec_of(&job_of(way)->model);
    sheaf_reading reading = reading_of(way->job, &input_spec);
    sheaf_client_index *client_index = NULL;
    bool accepted = fuzz_accepts(sheaf_source_list(reading.source, NULL, &client_index));
    for (size_t i = 0; accepted && i < sheaf_string_table_count(client_index->clients); i++) {
        sheaf_raw_examples raw = {0};
        accepted = fuzz_accepts(sheaf_source_load_client(&reading, client_index, i, &raw));
        sheaf_raw_examples_clear(&raw);
    }
    sheaf_release(client_index);
    return accepted;
}

static bool for_predicting(way *way, const char *path) {
    sheaf_input_spec input_spec = sheaf_input_spec_of(&job_of(way)->model);
    sheaf_reading reading = reading_of(way->job, &input_spec);
    sheaf_inputs *inputs = NULL;
    bool accepted = fuzz_accepts(sheaf_inputs_open(path, &reading, &inputs));
    for (bool more = accepted; more;) {
        sheaf_value *x = NULL, *dropped = NULL;
        accepted = fuzz_accepts(sheaf_inputs_next(inputs, &x, &dropped));
        more = accepted && x;
        sheaf_release(x);
        sheaf_release(dropped);
    }
    sheaf_release(inputs);
    return accepted;
}

/* `how` is a URI. */
static bool for_a_program(way *way, const char *path) {
    (void)path;
    sheaf_type *type;
    sheaf_cache *cache;
    sheaf_value *value = NULL;
    fuzz_must(sheaf_type_from_text(way->type, &type));
    fuzz_must(sheaf_cache_create(&cache));
    sheaf_fetch fetch = {.path = way->how, .root = fuzz_folder(), .type = type};
    bool accepted = fuzz_accepts(sheaf_read_data_file(&fetch, cache, &value));
    if (accepted)
        fuzz_must(sheaf_value_check(value, type));
    sheaf_release(value);
    sheaf_release(cache);
    sheaf_release(type);
    return accepted;
}

#define SOURCE(format, keys) "'train': {'format': '" format "', " keys "}"
#define TABLE(keys) SOURCE("csv", "'path': 'input', 'label': 'y'" keys)
#define ALONE ", 'partition': {'kind': 'iid', 'clients': 1}"
#define PAIR "'x': 'input', 'y': 'input'"

static way array_ways[] = {
    {.read = for_predicting, SOURCE("npz", "'path': 'input'") ALONE},
    {.read = for_training, SOURCE("npz", "'path': 'input'")},
    {.read = for_training, SOURCE("npy", PAIR) ALONE},
    {.read = for_training, SOURCE("idx", PAIR) ALONE},
    {.read = for_a_program, "input?format=npz", "<x=float32[3],y=int64>*"},
    {.read = for_a_program, "input?format=npy", "float32[?,3]*"},
    {.read = for_a_program, "input?format=npy", "str*"},
    {.read = for_a_program, "input?format=idx", "int16[?,3]"},
};

static way table_ways[] = {
    {.read = for_training, TABLE("") ALONE},
    {.read = for_training, TABLE(", 'client': 'site'") ", 'missing': 'drop'"},
    {.read = for_training, TABLE(", 'decimal': ','") ALONE ", 'missing': 'zero'"},
    {.read = for_training, TABLE(", 'encoding': 'shift_jis', 'skip': 1") ALONE},
    {.read = for_training, SOURCE("tsv", "'path': 'input', 'label': '1', 'header': false") ALONE},
    {.read = for_predicting, TABLE("") ALONE ", 'classes': ['no', 'yes']"},
    {.read = for_a_program, "input?format=csv", "<a=int8,b=float64,c=uint64,y=str>*"},
    {.read = for_a_program, "input?format=csv&client=site#p", "<a=bool[?],b=float16[?]>*"},
};

static way leaf_ways[] = {
    {.read = client_by_client, SOURCE("leaf", "'path': 'input'")},
    {.read = for_training, SOURCE("leaf", "'path': 'input'")},
    {.read = for_a_program, "input?format=leaf#p", "<x=float32[3],y=int32>*"},
    {.read = for_predicting, SOURCE("leaf", "'path': 'input'")},
};

static bool read_one_way(way *ways, size_t count, sheaf_string input) {
    way *way = &ways[(uint8_t)(fuzz_take_byte(&input) - 'a') % count];
    if (!way->type)
        job_of(way); /* now, for it would replace the path below */
    return way->read(way, fuzz_put("input", input));
}

bool fuzz_arrays(sheaf_string input) {
    return read_one_way(array_ways, SHEAF_COUNT(array_ways), input);
}

bool fuzz_csv(sheaf_string input) {
    return read_one_way(table_ways, SHEAF_COUNT(table_ways), input);
}

bool fuzz_leaf(sheaf_string input) {
    return read_one_way(leaf_ways, SHEAF_COUNT(leaf_ways), input);
}
