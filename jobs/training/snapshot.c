#include "jobs/training/snapshot.h"

#include <string.h>

#include "datasets/federated_dataset.h"
#include "jobs/training/training.h"
#include "learning/models/model.h"
#include "values/containers.h"

enum {
    MOST_LISTS = 4
};

struct sheaf_snapshot {
    sheaf_fields fields;
    size_t count;
    struct record_list {
        const char *name;
        sheaf_type *type;
        sheaf_list *records;
    } lists[MOST_LISTS];
};

static void destroy_snapshot(void *object) {
    sheaf_snapshot *self = object;
    sheaf_fields_clear(&self->fields);
    for (size_t i = 0; i < self->count; i++) {
        sheaf_release(self->lists[i].type);
        sheaf_release(self->lists[i].records);
    }
}

static sheaf_status add_records(sheaf_snapshot *self, const char *name, const sheaf_type *type,
                                size_t count, void *const *records) {
    sheaf_list *copy = sheaf_list_create(count);
    if (!copy)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++)
        copy->items[i] = sheaf_retain(records[i]);
    self->lists[self->count++] = (struct record_list){name, sheaf_retain(type), copy};
    return SHEAF_OK;
}

static sheaf_status add_states(sheaf_snapshot *self, const char *name,
                               const sheaf_client_states *states) {
    return add_records(self, name, states->type, states->records->count, states->records->items);
}

static const sheaf_type *part_type(const sheaf_training *training, const char *part) {
    return sheaf_field_type(training->model->weights_type, part);
}

static sheaf_value *untrained(const sheaf_value *weights) {
    return weights ? sheaf_value_field(weights, "non_trainable") : NULL;
}

/* A struct with one field replaced. */
static sheaf_status with_field(const sheaf_value *whole, const char *name, const sheaf_value *field,
                               sheaf_value **out) {
    sheaf_value *begun;
    SHEAF_TRY(sheaf_struct_begin(whole->fields.count, whole->fields.names, &begun));
    for (size_t i = 0; i < whole->fields.count; i++) {
        const char *own = sheaf_value_name(whole, i);
        begun->fields.values[i] =
            sheaf_retain(own && !strcmp(own, name) ? field : sheaf_value_item(whole, i));
    }
    return sheaf_struct_finish(begun, SHEAF_OK, out);
}

static sheaf_status with_untrained(const sheaf_value *state, const sheaf_value *tensors,
                                   sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *weights = NULL;
    SHEAF_TRY(with_field(sheaf_value_field(state, "weights"), "non_trainable", tensors, &weights));
    return with_field(state, "weights", weights, out);
}

/* The non-trainable tensors of WEIGHTS that differ from those of `fixed`, which may be NULL. */
static sheaf_status changed_from(const sheaf_value *fixed, const sheaf_value *weights,
                                 sheaf_value **out) {
    const sheaf_value *tensors = untrained(weights);
    sheaf_fields changed = {0};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < tensors->fields.count && !status; i++) {
        sheaf_value *tensor = sheaf_value_item(tensors, i);
        if (!fixed || !sheaf_value_equal(tensor, sheaf_value_item(fixed, i)))
            status =
                sheaf_fields_take(&changed, sheaf_value_name(tensors, i), sheaf_retain(tensor));
    }
    return sheaf_fields_finish(&changed, status, out);
}

/* The first non-trainable tensors become a record, once it shows that many of them stay. */
static sheaf_status find_fixed(sheaf_training *training) {
    const sheaf_value *first = untrained(training->model->weights);
    SHEAF_SCOPED sheaf_value *changed = NULL;
    if (training->fixed)
        return SHEAF_OK;
    SHEAF_TRY(changed_from(first, sheaf_value_field(training->state, "weights"), &changed));
    if (sheaf_value_bytes(first) - sheaf_value_bytes(changed) <= SHEAF_MOST_INLINE_BYTES)
        return SHEAF_OK;
    return sheaf_state_record_create(first, &training->fixed);
}

static sheaf_status add_state(const sheaf_training *training, sheaf_snapshot *self) {
    SHEAF_SCOPED sheaf_value *changed = NULL;
    sheaf_value *state;
    if (!training->fixed)
        return sheaf_fields_take(&self->fields, "state", sheaf_retain(training->state));
    SHEAF_TRY(add_records(self, "fixed", part_type(training, "non_trainable"), 1,
                          (void *[]){training->fixed}));
    SHEAF_TRY(changed_from(training->fixed->value, sheaf_value_field(training->state, "weights"),
                           &changed));
    SHEAF_TRY(with_untrained(training->state, changed, &state));
    return sheaf_fields_take(&self->fields, "state", state);
}

static sheaf_status add_best(const sheaf_training *training, sheaf_snapshot *self) {
    const sheaf_best *best = training->best;
    sheaf_value *changed;
    SHEAF_TRY(sheaf_fields_take(&self->fields, "best", sheaf_retain(best->summary)));
    if (!best->round)
        return SHEAF_OK;
    SHEAF_TRY(
        changed_from(training->fixed ? training->fixed->value : NULL, best->weights, &changed));
    SHEAF_TRY(sheaf_fields_take(&self->fields, "best_non_trainable", changed));
    SHEAF_TRY(add_records(self, "best_trainable", part_type(training, "trainable"), 1,
                          (void *[]){best->trainable}));
    return best->client_states ? add_states(self, "best_client_states", best->client_states)
                               : SHEAF_OK;
}

sheaf_status sheaf_training_snapshot(sheaf_training *training, sheaf_snapshot **out) {
    SHEAF_SCOPED sheaf_snapshot *self = sheaf_object_create(sizeof *self, destroy_snapshot);
    SHEAF_TRY(self ? find_fixed(training) : sheaf_no_memory());
    sheaf_fields *parts = &self->fields;
    SHEAF_TRY(sheaf_fields_add_count(parts, "round", training->finished));
    SHEAF_TRY(sheaf_fields_add_count(parts, "releases", training->releases));
    SHEAF_TRY(sheaf_fields_add_count(parts, "unsampled", training->unsampled));
    SHEAF_TRY(sheaf_fields_add_text(parts, "split", sheaf_split_name(training->dataset->split)));
    if (training->dataset->is_rounded)
        SHEAF_TRY(sheaf_fields_add_text(parts, "rounding", sheaf_rounding_name(true)));
    SHEAF_TRY(add_state(training, self));
    SHEAF_TRY(add_states(self, "client_states", training->client_states));
    if (training->best)
        SHEAF_TRY(add_best(training, self));
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

static sheaf_status add_parts(const sheaf_snapshot *self, sheaf_record_file *file,
                              sheaf_fields *parts) {
    for (size_t i = 0; i < self->fields.values.count; i++)
        SHEAF_TRY(sheaf_fields_take(parts, self->fields.names.items[i],
                                    sheaf_retain(self->fields.values.items[i])));
    for (const struct record_list *list = self->lists; list < self->lists + self->count; list++) {
        sheaf_value *value;
        SHEAF_TRY(sheaf_records_to_value(list->records, list->type, file, &value));
        SHEAF_TRY(sheaf_fields_take(parts, list->name, value));
    }
    return SHEAF_OK;
}

sheaf_status sheaf_snapshot_to_value(const sheaf_snapshot *snapshot, sheaf_record_file *file,
                                     sheaf_value **out) {
    sheaf_fields parts = {0};
    return sheaf_fields_finish(&parts, add_parts(snapshot, file, &parts), out);
}

typedef struct reader {
    const sheaf_training *training;
    const sheaf_value *saved;
    sheaf_record_file *file;
    const sheaf_value *fixed; /* or NULL */
} reader;

static sheaf_status find_part(const sheaf_value *whole, const char *name, sheaf_value **out) {
    *out = sheaf_value_field(whole, name);
    return *out ? SHEAF_OK : sheaf_fail(SHEAF_INVALID, "%s: missing", name);
}

static sheaf_status read_count(const sheaf_value *whole, const char *name, size_t *out) {
    int64_t count;
    if (!sheaf_scalar_field(whole, name, SHEAF_INT64, &count) || count < 0)
        return sheaf_fail(SHEAF_INVALID, "%s: expected a count", name);
    *out = (size_t)count;
    return SHEAF_OK;
}

/* A record of this part of WEIGHTS, which is in memory. */
static sheaf_status read_weights(const reader *self, const char *name, const char *part,
                                 sheaf_state_record **out) {
    const sheaf_type *type = part_type(self->training, part);
    sheaf_value *listed, *value;
    SHEAF_SCOPED sheaf_list *records = sheaf_list_create(1);
    if (!records)
        return sheaf_no_memory();
    SHEAF_TRY(find_part(self->saved, name, &listed));
    SHEAF_TRY(
        sheaf_annotate(sheaf_records_from_value(listed, type, self->file, records), "%s", name));
    sheaf_state_record *record = records->items[0];
    if (!record)
        return sheaf_fail(SHEAF_INVALID, "%s: empty", name);
    SHEAF_TRY(sheaf_state_record_read(record, type, &value));
    sheaf_release(record->value);
    record->value = value;
    *out = sheaf_retain(record);
    return SHEAF_OK;
}

static sheaf_status read_states(const reader *self, const char *name, sheaf_client_states **out) {
    sheaf_value *listed;
    SHEAF_TRY(find_part(self->saved, name, &listed));
    return sheaf_annotate(
        sheaf_client_states_from_value(self->training->client_states, listed, self->file, out),
        "%s", name);
}

/* The reverse of changed_from. */
static sheaf_status with_fixed(const reader *self, const sheaf_value *changed, sheaf_value **out) {
    if (!self->fixed) {
        *out = sheaf_retain(changed);
        return SHEAF_OK;
    }
    sheaf_value *begun;
    SHEAF_TRY(sheaf_struct_begin(self->fixed->fields.count, self->fixed->fields.names, &begun));
    for (size_t i = 0; i < begun->fields.count; i++) {
        const sheaf_value *newer = sheaf_value_field(changed, sheaf_value_name(self->fixed, i));
        begun->fields.values[i] = sheaf_retain(newer ? newer : sheaf_value_item(self->fixed, i));
    }
    return sheaf_struct_finish(begun, SHEAF_OK, out);
}

static sheaf_status read_state(const reader *self, sheaf_value **out) {
    const sheaf_type *type = sheaf_training_parameter(self->training, "state");
    SHEAF_SCOPED sheaf_value *tensors = NULL, *whole = NULL;
    sheaf_value *state;
    SHEAF_TRY(find_part(self->saved, "state", &state));
    const sheaf_value *changed = untrained(sheaf_value_field(state, "weights"));
    if (self->fixed && changed) {
        SHEAF_TRY(with_fixed(self, changed, &tensors));
        SHEAF_TRY(with_untrained(state, tensors, &whole));
        state = whole;
    }
    SHEAF_TRY(sheaf_annotate(sheaf_value_check(state, type), "state"));
    return sheaf_value_named_as(state, type, out);
}

static sheaf_status read_best(const reader *self, const sheaf_value *summary, sheaf_best **out) {
    const sheaf_model *model = self->training->model;
    sheaf_best parts = {0};
    SHEAF_TRY(read_count(summary, "round", &parts.round));
    SHEAF_TRY(read_count(summary, "waited", &parts.waited));
    if (!sheaf_scalar_field(summary, "value", SHEAF_FLOAT64, &parts.value))
        return sheaf_fail(SHEAF_INVALID, "value: expected a number");
    if (!parts.round)
        return sheaf_best_create(&self->training->job->best, parts, out);
    SHEAF_SCOPED sheaf_state_record *trainable = NULL;
    SHEAF_SCOPED sheaf_client_states *client_states = NULL;
    SHEAF_SCOPED sheaf_value *moved = NULL, *tensors = NULL, *half = NULL, *whole = NULL,
                             *weights = NULL;
    sheaf_value *changed;
    SHEAF_TRY(read_weights(self, "best_trainable", "trainable", &trainable));
    SHEAF_TRY(find_part(self->saved, "best_non_trainable", &changed));
    SHEAF_TRY(with_fixed(self, changed, &tensors));
    SHEAF_TRY(sheaf_state_record_read(trainable, part_type(self->training, "trainable"), &moved));
    SHEAF_TRY(with_field(model->weights, "trainable", moved, &half));
    SHEAF_TRY(with_field(half, "non_trainable", tensors, &whole));
    SHEAF_TRY(sheaf_value_check(whole, model->weights_type));
    SHEAF_TRY(sheaf_value_named_as(whole, model->weights_type, &weights));
    if (self->training->job->config.personal.value)
        SHEAF_TRY(read_states(self, "best_client_states", &client_states));
    parts.weights = weights;
    parts.trainable = trainable;
    parts.client_states = client_states;
    return sheaf_best_create(&self->training->job->best, parts, out);
}

static sheaf_status read_spending(const sheaf_value *saved, sheaf_spending *out) {
    SHEAF_TRY(read_count(saved, "round", &out->rounds));
    SHEAF_TRY(read_count(saved, "releases", &out->releases));
    if (sheaf_value_field(saved, "unsampled"))
        SHEAF_TRY(read_count(saved, "unsampled", &out->unsampled));
    if (out->releases < out->rounds || out->releases < out->unsampled)
        return sheaf_fail(SHEAF_INVALID, "releases: %zu is fewer than the rounds", out->releases);
    return SHEAF_OK;
}

sheaf_status sheaf_training_restore(sheaf_training *training, const sheaf_value *saved,
                                    sheaf_record_file *file) {
    reader self = {training, saved, file, NULL};
    const sheaf_value *summary = sheaf_value_field(saved, "best");
    sheaf_spending spent = {0};
    SHEAF_SCOPED sheaf_state_record *fixed = NULL;
    SHEAF_SCOPED sheaf_value *state = NULL;
    SHEAF_SCOPED sheaf_client_states *client_states = NULL;
    sheaf_best *best = NULL;
    SHEAF_TRY(read_spending(saved, &spent));
    if (sheaf_value_field(saved, "fixed"))
        SHEAF_TRY(read_weights(&self, "fixed", "non_trainable", &fixed));
    self.fixed = fixed ? fixed->value : NULL;
    SHEAF_TRY(read_state(&self, &state));
    SHEAF_TRY(read_states(&self, "client_states", &client_states));
    if (summary)
        SHEAF_TRY(sheaf_annotate(read_best(&self, summary, &best), "best"));
    sheaf_release(training->state);
    sheaf_release(training->client_states);
    sheaf_release(training->fixed);
    sheaf_release(training->best);
    training->state = SHEAF_TAKE(state);
    training->client_states = SHEAF_TAKE(client_states);
    training->fixed = SHEAF_TAKE(fixed);
    training->best = best;
    training->has_stopped = best && best->stops;
    training->finished = spent.rounds;
    training->releases = spent.releases;
    training->unsampled = spent.unsampled;
    return SHEAF_OK;
}
