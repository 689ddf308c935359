#include "jobs/job.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "datasets/federated_dataset.h"
#include "learning/algorithms/train_config.h"
#include "learning/models/model_file.h"
#include "learning/models/network.h"
#include "serialization/file.h"
#include "values/fields.h"

static void destroy_job(void *object) {
    sheaf_job *job = object;
    sheaf_release(job->data);
    sheaf_network_clear(&job->model);
    sheaf_train_config_clear(&job->config);
    sheaf_release(job->file);
    sheaf_release(job->library);
    json_decref(job->document);
}

static sheaf_status read_job(sheaf_json root, sheaf_job *job) {
    job->evaluate_every = 1;
    SHEAF_TRY(sheaf_json_drop_schema(root));
    SHEAF_TRY(sheaf_json_job_object(root, "job"));
    SHEAF_TRY(
        sheaf_json_integer(sheaf_json_optional(root, "seed"), INT64_MIN, INT64_MAX, &job->seed));
    SHEAF_TRY(sheaf_json_count(sheaf_json_required(root, "rounds"), 0, &job->rounds));
    SHEAF_TRY(sheaf_data_config_read(sheaf_json_required(root, "data"), &job->data));
    sheaf_status model =
        sheaf_network_read(sheaf_json_required(root, "model"), job->data->scale, &job->model);
    /* Its program may be gone or have been a pipe, but the other keys still have defaults. */
    if (root.defaults && sheaf_status_code(model) == SHEAF_INVALID)
        sheaf_release(SHEAF_TAKE(model));
    SHEAF_TRY(model);
    SHEAF_TRY(sheaf_cohort_read(sheaf_json_optional(root, "cohort"), job->data->most_clients,
                                &job->cohort));
    SHEAF_TRY(sheaf_train_config_read(root, &job->config));
    /* A client's own tensors go to and from their file as they are held. */
    for (size_t i = 0; job->config.personal.value && i < job->model.weights.count; i++) {
        sheaf_weight *weight = &job->model.weights.items[i];
        weight->is_reordered &=
            !sheaf_subset_has(sheaf_personal_tensors(&job->config), weight->name);
    }
    job->model.loss_options.by_row = job->config.private_sgd.steps;
    SHEAF_TRY(
        sheaf_json_count(sheaf_json_optional(root, "evaluate_every"), 0, &job->evaluate_every));
    return sheaf_best_config_read(sheaf_json_nullable(root, "best"), &job->best);
}

/* Takes `document`. */
static sheaf_status create(const sheaf_library *library, json_t *document, const char *label,
                           size_t count, const char *const *overrides, sheaf_job **out) {
    SHEAF_SCOPED sheaf_job *job = sheaf_object_create(sizeof *job, destroy_job);
    if (!job) {
        json_decref(document);
        return sheaf_no_memory();
    }
    job->document = document;
    job->file = sheaf_text_copy(label, strlen(label));
    if (!job->file)
        return sheaf_no_memory();
    sheaf_json root = sheaf_json_root(job->document, job->file);
    root.library = job->library = sheaf_retain(library);
    SHEAF_TRY(sheaf_json_object(root, NULL));
    for (size_t i = 0; i < count; i++)
        SHEAF_TRY(sheaf_json_annotate(root, sheaf_override(job->document, overrides[i])));
    SHEAF_TRY(read_job(root, job));
    *out = SHEAF_TAKE(job);
    return SHEAF_OK;
}

sheaf_status sheaf_job_load_with(const sheaf_library *library, const char *path, size_t count,
                                 const char *const *overrides, sheaf_job **out) {
    json_t *document = NULL;
    SHEAF_TRY(sheaf_json_load(path, &document));
    return create(library, document, sheaf_file_label(path), count, overrides, out);
}

sheaf_status sheaf_job_load(const char *path, size_t count, const char *const *overrides,
                            sheaf_job **out) {
    return sheaf_job_load_with(NULL, path, count, overrides, out);
}

sheaf_status sheaf_job_from_json(const sheaf_library *library, const char *text, size_t size,
                                 sheaf_job **out) {
    json_t *document = NULL;
    SHEAF_TRY(sheaf_json_parse(text, size, "job", &document));
    return create(library, document, "job", 0, NULL, out);
}

/* A site reads the keys of `data` as its own, but their defaults belong where they are written. */
static sheaf_status move_site_defaults(json_t *defaults, sheaf_json data, sheaf_json site) {
    json_object_del(defaults, site.path);
    for (const char *const *key = SHEAF_WORDS("train", "test", "partition"); *key; key++) {
        sheaf_json shared = sheaf_json_required(data, *key), own = sheaf_json_required(site, *key);
        json_t *found = shared.value == own.value ? json_object_get(defaults, own.path) : NULL;
        if (found && json_object_set(defaults, shared.path, found))
            return sheaf_no_memory();
    }
    return SHEAF_OK;
}

/* A job is immutable and its places are read again later, so the defaults come from a reading of
 * their own. If that fails, the rest are left out, which can only make two jobs differ. */
sheaf_status sheaf_job_spell_out(json_t *document, const char *file, size_t clients) {
    json_auto_t *defaults = json_object();
    sheaf_json root = sheaf_json_root(document, file);
    root.defaults = defaults;
    sheaf_job *job = defaults ? sheaf_object_create(sizeof *job, destroy_job) : NULL;
    sheaf_status status = job ? read_job(root, job) : sheaf_no_memory();
    if (!status)
        status = sheaf_cohort_read(job->cohort.place, clients, &job->cohort);
    const sheaf_list *sites = status ? NULL : job->data->sites;
    for (size_t i = 0; sites && i < sites->count && !status; i++)
        status = move_site_defaults(defaults, job->data->place,
                                    ((const sheaf_data_config *)sites->items[i])->place);
    sheaf_release(job);
    if (sheaf_status_code(status) != SHEAF_INVALID)
        SHEAF_TRY(status);
    sheaf_release(status);
    return sheaf_json_fill_defaults(root);
}

size_t sheaf_job_rounds(const sheaf_job *job) {
    return job->rounds;
}

sheaf_status sheaf_job_expect_test(const sheaf_job *job) {
    if (job->data->sites && sheaf_job_hides_test(job))
        return sheaf_fail(SHEAF_INVALID,
                          "%s: data.test: the sites would send its metrics without noise; if it "
                          "needs no protection, set data.public_test to true",
                          job->file);
    if (job->data->has_test)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s: the job has no data.test; name a source there, or hold some examples "
                      "back with {\"fraction\": 0.2}",
                      job->file);
}

sheaf_status sheaf_job_check_best(const sheaf_job *job) {
    sheaf_json place = job->best.place;
    if (!job->data->has_test)
        return sheaf_json_fail(place, "there is no data.test to choose a model by; name a source "
                                      "there, or hold some examples back with {\"fraction\": 0.2}");
    if (sheaf_job_hides_test(job))
        return sheaf_json_fail(
            place, "the choice would depend on test metrics, which have no noise; "
                   "if the test data needs no protection, set data.public_test to true");
    if (!job->evaluate_every)
        return sheaf_json_fail(place, "no round is tested, since evaluate_every is 0; raise that");
    if (job->rounds && job->evaluate_every > job->rounds)
        return sheaf_json_fail(
            place,
            "no round is tested, since evaluate_every is %zu and rounds is %zu; lower the first",
            job->evaluate_every, job->rounds);
    return SHEAF_OK;
}

bool sheaf_job_hides_test(const sheaf_job *job) {
    return sheaf_train_config_privacy(&job->config) && job->data->has_test &&
           !job->data->is_test_public;
}

static sheaf_split split_of(const sheaf_train_config *config) {
    if (config->private_sgd.steps)
        return SHEAF_SPLIT_FOR_ROWS;
    return sheaf_train_config_privacy(config) ? SHEAF_SPLIT_FOR_CLIENTS : SHEAF_SPLIT_BY_POSITION;
}

sheaf_status sheaf_job_expect_learnable(const sheaf_job *job, const sheaf_model *model) {
    const sheaf_train_config *config = &job->config;
    size_t batch_size = config->round || config->update ? 0 : config->client.batch_size;
    if (batch_size && model && model->lacks_gradient)
        return sheaf_json_fail(
            job->model.loss_options.program->place,
            "%s has no gradient, so the model cannot learn; its result must depend on output, and "
            "not only through argmax, a comparison, rounding or stop_gradient",
            job->model.loss_options.program->path);
    return sheaf_network_expect_learnable(&job->model, batch_size,
                                          sheaf_train_config_privacy(config));
}

static const char *advise_on_labels(const sheaf_network *model) {
    const char *advice =
        model->layers ? sheaf_layer_recurrent_advice(&model->layers[model->layer_count - 1]) : NULL;
    if (advice || !model->loss_options.program)
        return advice;
    return "model.loss.labels says what labels its program takes";
}

sheaf_input_spec sheaf_input_spec_of(const sheaf_network *model) {
    const sheaf_loss_options *options = &model->loss_options;
    return (sheaf_input_spec){.input = model->input,
                              .output = options->labels.rank ? options->labels : model->output,
                              .ignored = options->ignored,
                              .advice = advise_on_labels(model),
                              .vocabulary = model->vocabulary,
                              .labels = model->labels_optional ? NULL : model->loss->labels,
                              .dtypes = model->dtypes};
}

sheaf_dataset_options sheaf_job_dataset_options(const sheaf_job *job) {
    const sheaf_gaussian *mechanism = sheaf_train_config_privacy(&job->config);
    return (sheaf_dataset_options){
        .input_spec = sheaf_input_spec_of(&job->model),
        .seed = sheaf_job_seed(job, SHEAF_SEED_OF_PARTITION),
        .hides_seed = mechanism && mechanism->seeded,
        .is_private = mechanism,
        .split = split_of(&job->config),
        .needs_names = job->config.personal.value || job->config.client_metrics,
        .test_by_client = job->config.evaluation.by_client,
    };
}

/* Only 1.0 saved an encoding and did not name a rounding that matters. */
static sheaf_status read_saved(const sheaf_value *metadata, sheaf_input_spec *input_spec,
                               sheaf_encoding **out) {
    bool is_rounded = false;
    SHEAF_TRY(sheaf_rounding_read(metadata, SHEAF_ROUNDING_METADATA, &is_rounded));
    SHEAF_TRY(sheaf_encoding_load(metadata, out));
    if (*out && !sheaf_value_field(metadata, SHEAF_ROUNDING_METADATA))
        is_rounded = sheaf_rounding_matters(input_spec, *out);
    if (is_rounded)
        sheaf_input_spec_round(input_spec);
    return SHEAF_OK;
}

/* The policies for missing values and unknown categories are not part of the model, so the job
 * may override the saved ones. */
sheaf_status sheaf_job_known_encoding(const sheaf_job *job, const char *path,
                                      const sheaf_value *metadata, sheaf_input_spec *input_spec,
                                      sheaf_encoding **out) {
    const sheaf_data_config *spec = job->data;
    sheaf_encoding *saved = NULL;
    SHEAF_TRY(
        sheaf_annotate(read_saved(metadata, input_spec, &saved), "%s", sheaf_file_label(path)));
    if (saved && json_object_get(spec->place.value, "missing"))
        saved->policy.missing = spec->encoding->policy.missing;
    if (saved && json_object_get(spec->place.value, "unknown"))
        saved->policy.allows_unknown = spec->encoding->policy.allows_unknown;
    *out = saved ? saved : sheaf_retain(spec->encoding);
    return SHEAF_OK;
}

static void adopt_classes(sheaf_encoding *saved, const sheaf_encoding *declared) {
    sheaf_release(saved->classes.known);
    saved->classes = declared->classes;
    saved->classes_are_numbers = declared->classes_are_numbers;
    sheaf_retain(saved->classes.known);
}

sheaf_status sheaf_job_open_dataset(const sheaf_job *job, const sheaf_dataset_options *options,
                                    sheaf_federated_dataset **out) {
    const char *path = job->model.weights_path;
    if (options->encoding || !path || job->model.saved_encoding == SHEAF_SAVED_NONE)
        return sheaf_federated_dataset_open(job->data, options, out);
    sheaf_dataset_options own = *options;
    SHEAF_SCOPED sheaf_value *metadata = NULL;
    SHEAF_SCOPED sheaf_value *tensors = NULL;
    SHEAF_SCOPED sheaf_encoding *known = NULL;
    sheaf_status status = sheaf_model_file_read(path, &metadata, &tensors);
    sheaf_release(SHEAF_TAKE(tensors));
    if (!status)
        status = sheaf_job_known_encoding(job, path, metadata, &own.input_spec, &known);
    if (status)
        return sheaf_json_annotate(sheaf_json_root(NULL, job->data->file),
                                   sheaf_annotate(status, "model.weights"));
    if (job->model.saved_encoding == SHEAF_SAVED_FEATURES && known != job->data->encoding)
        adopt_classes(known, job->data->encoding);
    own.encoding = known;
    return sheaf_federated_dataset_open(job->data, &own, out);
}

static sheaf_status describe_round(const sheaf_job *job, size_t number,
                                   const sheaf_cohort_plan *cohort, sheaf_secret_stream *secret,
                                   sheaf_fields *round) {
    uint64_t seed = secret ? sheaf_secret_draw(secret)
                           : sheaf_random(sheaf_job_seed(job, SHEAF_SEED_OF_ROUNDS), number - 1);
    SHEAF_TRY(sheaf_fields_add_count(round, "number", number));
    SHEAF_TRY(sheaf_fields_add_scalar(round, "seed", SHEAF_INT64, &seed));
    SHEAF_TRY(sheaf_fields_add_count(round, "population", cohort->clients));
    return sheaf_fields_add_count(round, "cohort", cohort->size);
}

sheaf_status sheaf_job_round(const sheaf_job *job, size_t number, const sheaf_cohort_plan *cohort,
                             sheaf_secret_stream *secret, sheaf_value **out) {
    sheaf_fields round = {0};
    return sheaf_fields_finish(&round, describe_round(job, number, cohort, secret, &round), out);
}

/* A key or an index, within the path that starts at `path`. */
typedef struct step {
    const char *path, *word;
    size_t length;
    bool bracketed;
    const char *rest; /* at the next step's `.` or `[`, or at the `=` */
} step;

static sheaf_status read_step(const char *path, const char *start, step *out) {
    bool bracketed = *start == '[';
    const char *word = start + (bracketed || start > path);
    size_t length = strcspn(word, ".[]=");
    const char *rest = word + length;
    bool closed = *rest == ']';
    rest += closed;
    *out = (step){path, word, length, bracketed, rest};
    if (!length || closed != bracketed || !*rest || !strchr(".[=", *rest))
        return sheaf_fail(SHEAF_INVALID, "expected a path such as model.layers[0].units");
    return SHEAF_OK;
}

static sheaf_status read_index(const json_t *array, step step, size_t *out) {
    *out = strtoul(step.word, NULL, 10);
    if (strspn(step.word, "0123456789") == step.length && *out < json_array_size(array))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID, "%.*s: expected an index below %zu",
                      (int)(step.rest - step.path), step.path, json_array_size(array));
}

/* Stores `value`, unless that is NULL, and gives what the step then leads to. */
static sheaf_status take_step(json_t *parent, step step, json_t *value, json_t **out) {
    if (json_is_array(parent)) {
        size_t index;
        SHEAF_TRY(read_index(parent, step, &index));
        if (value && json_array_set(parent, index, value))
            return sheaf_no_memory();
        *out = json_array_get(parent, index);
        return SHEAF_OK;
    }
    if (!json_is_object(parent) || step.bracketed)
        return sheaf_fail(SHEAF_INVALID, "%.*s is not an %s",
                          (int)(step.word - step.path - (step.word > step.path)), step.path,
                          step.bracketed ? "array" : "object");
    bool stores = value || !json_object_getn(parent, step.word, step.length);
    if (stores && json_object_setn_new_nocheck(parent, step.word, step.length,
                                               value ? json_incref(value) : json_object()))
        return sheaf_no_memory();
    *out = json_object_getn(parent, step.word, step.length);
    return SHEAF_OK;
}

static sheaf_status store(json_t *place, const char *path, json_t *value) {
    step step = {.rest = path};
    do {
        SHEAF_TRY(read_step(path, step.rest, &step));
        SHEAF_TRY(take_step(place, step, *step.rest == '=' ? value : NULL, &place));
    } while (*step.rest != '=');
    return SHEAF_OK;
}

static sheaf_status parse_value(const char *text, json_t **out) {
    sheaf_status status = sheaf_json_parse(text, strlen(text), "the value", out);
    if (sheaf_status_code(status) != SHEAF_INVALID || strchr("\"[{", *text))
        return status;
    sheaf_release(status);
    static const char *const spellings[][2] = {
        {"true", "true"}, {"false", "false"}, {"null", "null"}, {"none", "null"}};
    for (size_t i = 0; i < SHEAF_COUNT(spellings); i++)
        if (!strcasecmp(text, spellings[i][0]))
            return sheaf_fail(SHEAF_INVALID, "the value is not JSON; write %s", spellings[i][1]);
    return sheaf_fail(SHEAF_INVALID, "the value is not JSON; for a string, write '\"%s\"'", text);
}

sheaf_status sheaf_override(json_t *document, const char *assignment) {
    const char *equals = strchr(assignment, '=');
    json_t *value = NULL;
    sheaf_status status =
        equals ? parse_value(equals + 1, &value) : sheaf_fail(SHEAF_INVALID, "expected PATH=JSON");
    if (!status)
        status = store(document, assignment, value);
    json_decref(value);
    return sheaf_annotate(status, "setting %s", assignment);
}
