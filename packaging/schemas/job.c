/* The schema of a job, from the table in serialization/json/job_keys.c. */
#include <fnmatch.h>
#include <string.h>

#include "packaging/schemas/schemas.h"
#include "serialization/json/job_keys.h"

#define ONE NULL
#define LIST "items"
#define BY_NAME "additionalProperties"

/* Which keys hold which objects. The first two fields are patterns. */
static const struct {
    const char *parent, *key, *how, *object;
} nesting[] = {
    {"job", "data", ONE, "data"},
    {"job", "model", ONE, "model"},
    {"job", "cohort", ONE, "cohort"},
    {"job", "algorithm", ONE, "algorithm"},
    {"job", "client", ONE, "client"},
    {"job", "server", ONE, "server"},
    {"job", "aggregator", LIST, "stage"},
    {"job", "evaluation", ONE, "evaluation"},
    {"job", "best", ONE, "best"},
    {"client", "dp", ONE, "client.dp"},
    {"client", "update", ONE, "program"},
    {"server", "generator", ONE, "server.generator"},
    {"evaluation", "fine_tune", ONE, "evaluation.fine_tune"},
    {"data", "sites", BY_NAME, "site"},
    {"data", "moments", BY_NAME, "moments"},
    {"gan", "generator", ONE, "gan network"},
    {"gan", "discriminator", ONE, "gan network"},
    {"optimizer", "learning_rate", ONE, "schedule"},
    {"stage", "norm", ONE, "clip.norm"},
    {"stage", "clip", ONE, "dp.clip"},
    {"* of layers", "layers", LIST, "layer"},
    {"*", "weights", ONE, "model.weights"},
    {"*", "train", ONE, "source"},
    {"*", "test", ONE, "test"},
    {"*", "partition", ONE, "partition"},
    {"*", "tensors", BY_NAME, "tensor"},
    {"model *", "loss", ONE, "model.loss"},
    {"model *", "metrics", LIST, "program"},
    {"*", "loss", ONE, "program"},
    {"*", "optimizer", ONE, "optimizer"},
    {"*", "*initializer", ONE, "initializer"},
};

/* Objects that are one of two, according to whether they have a key. */
static const struct {
    const char *name, *key, *with, *without;
} alternatives[] = {
    {"model", "generator", "gan", "network"},
    {"network", "onnx", "model of onnx", "own network"},
    {"own network", "program", "model of a program", "model of layers"},
    {"gan network", "program", "gan network of a program", "gan network of layers"},
    {"model.loss", "program", "loss program", "loss"},
    {"test", "fraction", "holdout", "source"},
};

static json_t *schema_of_key(const char *parent, const char *key) {
    for (size_t i = 0; i < SHEAF_COUNT(nesting); i++) {
        if (fnmatch(nesting[i].parent, parent, 0) || fnmatch(nesting[i].key, key, 0))
            continue;
        json_t *object = reference_to(nesting[i].object);
        return nesting[i].how ? pack("{so}", nesting[i].how, object) : object;
    }
    return pack("{}");
}

static json_t *schema_of_row(const sheaf_job_object *row) {
    json_t *properties = pack("{}");
    for (const char *const *key = row->keys; *key; key++)
        put(properties, *key, schema_of_key(row->name, *key));
    return closed(properties);
}

/* Among kinds, a row without one says that a program may take their place. */
static json_t *schema_of_kinds(const sheaf_job_object *first) {
    const char *key = first->keys[0], *program_key = NULL;
    json_t *names = pack("[]"), *cases = pack("[]");
    const sheaf_job_object *row;
    for (size_t i = 0; (row = sheaf_job_object_at(i)); i++) {
        if (strcmp(row->name, first->name) != 0)
            continue;
        if (!row->kind) {
            program_key = row->keys[0];
            continue;
        }
        append(names, pack("s", row->kind));
        append(cases, when_kind(key, row->kind, schema_of_row(row)));
    }
    json_t *kinds = pack("{s[s] s{s{so}} so}", "required", key, "properties", key, "enum", names,
                         "allOf", cases);
    return program_key ? by_presence(program_key, reference_to("program"), kinds) : kinds;
}

json_t *job_schema(json_t *definitions) {
    const sheaf_job_object *row;
    for (size_t i = 0; (row = sheaf_job_object_at(i)); i++)
        if (!json_object_get(definitions, row->name))
            put(definitions, row->name, row->kind ? schema_of_kinds(row) : schema_of_row(row));
    for (size_t i = 0; i < SHEAF_COUNT(alternatives); i++)
        put(definitions, alternatives[i].name,
            by_presence(alternatives[i].key, reference_to(alternatives[i].with),
                        reference_to(alternatives[i].without)));
    json_t *root = pack("O", json_object_get(definitions, "job"));
    /* The last two are no part of a job file. */
    for (const char *const *name = SHEAF_WORDS("job", "process", "encoding"); *name; name++)
        json_object_del(definitions, *name);
    return root;
}
