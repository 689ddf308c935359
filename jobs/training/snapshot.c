/* A training's progress as one value, and back. */
#include "datasets/federated_dataset.h"
#include "jobs/training/training.h"
#include "values/containers.h"

static sheaf_status add_parts(const sheaf_training *training, sheaf_fields *parts) {
    sheaf_value *listed;
    SHEAF_TRY(sheaf_fields_add_count(parts, "round", training->finished));
    SHEAF_TRY(sheaf_fields_add_count(parts, "releases", training->releases));
    SHEAF_TRY(sheaf_fields_add_count(parts, "unsampled", training->unsampled));
    SHEAF_TRY(sheaf_fields_add_text(parts, "split", sheaf_split_name(training->dataset->split)));
    if (training->dataset->is_rounded)
        SHEAF_TRY(sheaf_fields_add_text(parts, "rounding", sheaf_rounding_name(true)));
    SHEAF_TRY(sheaf_fields_take(parts, "state", sheaf_retain(training->state)));
    SHEAF_TRY(sheaf_client_states_list(training->client_states, &listed));
    return sheaf_fields_take(parts, "client_states", listed);
}

sheaf_status sheaf_training_snapshot(const sheaf_training *training, sheaf_value **out) {
    sheaf_fields parts = {0};
    return sheaf_fields_finish(&parts, add_parts(training, &parts), out);
}

static sheaf_status find_part(const sheaf_value *snapshot, const char *name, sheaf_value **out) {
    *out = sheaf_value_field(snapshot, name);
    return *out ? SHEAF_OK : sheaf_fail(SHEAF_INVALID, "%s: missing", name);
}

static sheaf_status read_count(const sheaf_value *snapshot, const char *name, size_t *out) {
    int64_t count;
    if (!sheaf_scalar_field(snapshot, name, SHEAF_INT64, &count) || count < 0)
        return sheaf_fail(SHEAF_INVALID, "%s: expected a count", name);
    *out = (size_t)count;
    return SHEAF_OK;
}

sheaf_status sheaf_training_restore(sheaf_training *training, const sheaf_value *snapshot) {
    size_t finished = 0, releases = 0, unsampled = 0;
    sheaf_value *state, *listed;
    SHEAF_SCOPED sheaf_value *named = NULL;
    sheaf_client_states *client_states = NULL;
    const sheaf_type *type = sheaf_training_parameter(training, "state");
    SHEAF_TRY(read_count(snapshot, "round", &finished));
    SHEAF_TRY(read_count(snapshot, "releases", &releases));
    if (sheaf_value_field(snapshot, "unsampled"))
        SHEAF_TRY(read_count(snapshot, "unsampled", &unsampled));
    if (releases < finished || releases < unsampled)
        return sheaf_fail(SHEAF_INVALID, "releases: %zu is fewer than the rounds", releases);
    SHEAF_TRY(find_part(snapshot, "state", &state));
    SHEAF_TRY(find_part(snapshot, "client_states", &listed));
    SHEAF_TRY(sheaf_annotate(sheaf_value_check(state, type), "state"));
    SHEAF_TRY(sheaf_value_named_as(state, type, &named));
    SHEAF_TRY(sheaf_annotate(
        sheaf_client_states_from_list(training->client_states, listed, &client_states),
        "client_states"));
    sheaf_release(training->state);
    sheaf_release(training->client_states);
    training->state = SHEAF_TAKE(named);
    training->client_states = client_states;
    training->finished = finished;
    training->releases = releases;
    training->unsampled = unsampled;
    return SHEAF_OK;
}
