/* `algorithm.program`: the whole round as a user's program, such as one that `--emit` printed. The
 * host trusts the types of a round, so the program is wrapped in a function that checks them. */
#include "learning/algorithms/algorithm.h"
#include "learning/algorithms/client_update.h"
#include "learning/programs/prelude.h"
#include "learning/programs/program.h"

typedef struct round_program {
    const sheaf_task *task;
    sheaf_user_function next, initialize;
    const sheaf_type *state, *own; /* unplaced; `own` is NULL if clients keep nothing */
} round_program;

#define FAIL(self, ...)                                                                            \
    SHEAF_PROGRAM_FAIL((self)->task->builder, (self)->task->config->round, __VA_ARGS__)

/* The member of a parameter that the round takes at `placement`, or NULL. */
static const sheaf_type *placed_parameter(const round_program *self, const char *name,
                                          sheaf_placement placement) {
    const sheaf_type *type = sheaf_user_function_parameter(&self->next, name);
    if (!type)
        return NULL;
    if (type->kind == SHEAF_FEDERATED && type->federated.placement == placement)
        return sheaf_user_function_check_tensors(&self->next, name, type->federated.member)
                   ? type->federated.member
                   : NULL;
    FAIL(self, "a round: the parameter %s: expected %s, found %s", name,
         placement == SHEAF_AT_SERVER ? "T@SERVER" : "{T}@CLIENTS", sheaf_label(type).text);
    return NULL;
}

/* The host reads some fields of the states: to evaluate, and to save the model. */
static void expect_field(const round_program *self, const char *parameter, const sheaf_type *type,
                         const char *name, const sheaf_type *wanted) {
    const sheaf_type *found = sheaf_field_type(type, name);
    if (wanted && (!found || !sheaf_type_equal(found, wanted)))
        FAIL(self, "a round: expected the parameter %s with the field %s=%s, found %s", parameter,
             name, sheaf_label(wanted).text, sheaf_label(type ? type : self->next.node->type).text);
}

static bool parse(const sheaf_task *task, round_program *out) {
    sheaf_builder *builder = task->builder;
    const sheaf_program *program = task->config->round;
    const sheaf_type *weights = task->model->weights_type;
    sheaf_prelude prelude = sheaf_model_prelude(builder, task->model, NULL, NULL);
    sheaf_prelude_add_type(&prelude, "Trainable", sheaf_field_type(weights, "trainable"));
    sheaf_prelude_add_type(&prelude, "Client", task->client_type);
    sheaf_result_slot slots[] = {{"next", .required = true}, {.name = "initialize"}, {0}};
    if (!sheaf_program_unpack(builder, program, prelude.definitions, slots))
        return false;
    *out = (round_program){task, .next = {builder, program, "a round", slots[0].node},
                           .initialize = {builder, program, "initialize", slots[1].node}};
    out->state = placed_parameter(out, "state", SHEAF_AT_SERVER);
    out->own = placed_parameter(out, "client_states", SHEAF_AT_CLIENTS);
    expect_field(out, "state", out->state, "weights", weights);
    if (task->config->personal.value)
        expect_field(
            out, "client_states", out->own, "personal",
            sheaf_node_type(sheaf_build_personal(task, sheaf_build_zeros(builder, weights))));
    return !sheaf_builder_status(builder);
}

/* Turns a placed struct that has the field `state` into a struct of placed values. */
static sheaf_node *unzip_result(sheaf_builder *builder, sheaf_node *result) {
    const sheaf_type *member =
        result && result->type->kind == SHEAF_FEDERATED ? result->type->federated.member : NULL;
    if (!member || !sheaf_field_type(member, "state"))
        return result;
    sheaf_node **fields = sheaf_builder_allocate(builder, member->fields.count, sizeof *fields);
    for (size_t i = 0; fields && i < member->fields.count; i++)
        fields[i] = sheaf_build_item(builder, result, i);
    return sheaf_build_struct_with(builder, member->fields.count, member->fields.names, fields);
}

static bool is_all_at(const sheaf_type *type, sheaf_placement placement) {
    bool fits = type->kind == SHEAF_STRUCT && type->leaf_count;
    for (size_t i = 0; fits && i < type->fields.count; i++)
        fits = !type->fields.types[i]->leaf_count || is_all_at(type->fields.types[i], placement);
    return fits || (type->kind == SHEAF_FEDERATED &&
                    sheaf_placement_accepts(placement, type->federated.placement));
}

/* A field of a result as one placed value, of the type `member` unless that is NULL. */
static sheaf_node *zip_field(const round_program *self, const sheaf_result_slot *slot,
                             sheaf_placement placement, const sheaf_type *member) {
    sheaf_builder *builder = self->task->builder;
    sheaf_node *node = slot->node;
    if (!node || sheaf_builder_status(builder))
        return NULL;
    if (!is_all_at(node->type, placement))
        return FAIL(self, "the result's %s: expected values at the %s, found %s", slot->name,
                    placement == SHEAF_AT_SERVER ? "server" : "clients",
                    sheaf_label(node->type).text);
    if (node->type->kind == SHEAF_STRUCT)
        node = SHEAF_APPLY(builder, "federated_zip", node);
    if (!node)
        return NULL;
    const sheaf_type *wanted =
        sheaf_placed_type(builder, member ? member : node->type->federated.member, placement);
    if (wanted && !sheaf_type_accepts(wanted, node->type))
        return FAIL(self, "the result's %s: expected %s, found %s", slot->name,
                    sheaf_label(wanted).text, sheaf_label(node->type).text);
    return wanted ? sheaf_build_widened(builder, node, wanted) : NULL;
}

/* `reserved` are the names that the host adds. */
static void check_metrics(const round_program *self, const sheaf_node *placed,
                          const char *const *reserved) {
    const sheaf_type *type = placed ? placed->type->federated.member : NULL;
    sheaf_user_function_check_metrics(&self->next, type);
    for (; *reserved; reserved++)
        if (sheaf_field_type(type, *reserved))
            FAIL(self, "a round: metrics: \"%s\" is a key that Sheaf writes; choose another",
                 *reserved);
}

static void check_round_metrics(const round_program *self, const sheaf_node *metrics) {
    check_metrics(self, metrics,
                  SHEAF_WORDS("round", "seconds", "clients", "dropped", "test", "epsilon",
                              "privacy", "lost", "per_client", "per_client_test"));
    const sheaf_type *type = metrics ? metrics->type->federated.member : NULL;
    const sheaf_type *kept = sheaf_field_type(type, "kept"),
                     *train = sheaf_field_type(type, "train");
    if (kept && !sheaf_type_accepts_tensor(kept, SHEAF_INT64, 0, NULL))
        FAIL(self, "a round: metrics.kept: expected int64, found %s", sheaf_label(kept).text);
    if (train && train->kind != SHEAF_STRUCT)
        FAIL(self, "a round: metrics.train: expected a struct, found %s", sheaf_label(train).text);
}

static sheaf_node *define_next(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    round_program self;
    if (!parse(task, &self))
        return NULL;
    sheaf_node *given = SHEAF_PARAMETERS(builder, {"state", sheaf_at_server(builder, self.state)},
                                         {"round", sheaf_at_server(builder, task->round_type)},
                                         {"clients", sheaf_at_clients(builder, task->client_type)},
                                         {sheaf_name_if(self.own, "client_states"),
                                          self.own ? sheaf_at_clients(builder, self.own) : NULL});
    const sheaf_named_node available[] = {
        {"state", sheaf_build_field(builder, given, "state")},
        {"round", sheaf_build_field(builder, given, "round")},
        {"clients", sheaf_build_field(builder, given, "clients")},
        {"client_states", self.own ? sheaf_build_field(builder, given, "client_states") : given},
        {0}};
    sheaf_result_slot slots[] = {{"state", .required = true},
                                 {.name = "metrics"},
                                 {"client_states", .required = self.own},
                                 {.name = "client_metrics"},
                                 {0}};
    if (!sheaf_user_function_unpack(
            &self.next, unzip_result(builder, sheaf_user_function_call(&self.next, available)),
            slots))
        return NULL;
    if (slots[2].node && !self.own)
        return FAIL(&self, "a round that gives client_states must also take them");
    sheaf_node *state = zip_field(&self, &slots[0], SHEAF_AT_SERVER, self.state);
    sheaf_node *metrics = zip_field(&self, &slots[1], SHEAF_AT_SERVER, NULL);
    sheaf_node *client_states = zip_field(&self, &slots[2], SHEAF_AT_CLIENTS, self.own);
    sheaf_node *client_metrics = zip_field(&self, &slots[3], SHEAF_AT_CLIENTS, NULL);
    check_round_metrics(&self, metrics);
    check_metrics(&self, client_metrics, SHEAF_WORDS("id", "name"));
    return sheaf_build_lambda(
        builder,
        SHEAF_RECORD(builder, {"state", state}, {sheaf_name_if(metrics, "metrics"), metrics},
                     {sheaf_name_if(client_states, "client_states"), client_states},
                     {sheaf_name_if(client_metrics, "client_metrics"), client_metrics}));
}

/* The fields whose initial values come from the job's keys, so that zeros might be wrong. */
static const struct {
    const char *field, *job_key;
} configured_fields[] = {{"optimizer", "server.optimizer"},
                         {"aggregator", "aggregator"},
                         {"personal", "client.personal"}};

/* What `builtin`, which may be NULL, has in the place of the field `index` of `type`. */
static sheaf_node *counterpart(sheaf_builder *builder, const sheaf_type *type, size_t index,
                               sheaf_node *builtin) {
    const char *name = sheaf_type_name(type, index);
    if (!builtin)
        return NULL;
    if (name)
        return sheaf_field_type(builtin->type, name) ? sheaf_build_field(builder, builtin, name)
                                                     : NULL;
    return index < sheaf_type_count(builtin->type) ? sheaf_build_item(builder, builtin, index)
                                                   : NULL;
}

/* Adds the count of leaves that had to be zeros to `missing`. */
static sheaf_node *fit(sheaf_builder *builder, const sheaf_type *type, sheaf_node *builtin,
                       size_t *missing) {
    if (builtin && sheaf_type_equal(type, builtin->type))
        return builtin;
    if (type->kind != SHEAF_STRUCT) {
        ++*missing;
        return sheaf_build_zeros(builder, type);
    }
    sheaf_node **fields = sheaf_builder_allocate(builder, type->fields.count, sizeof *fields);
    for (size_t i = 0; fields && i < type->fields.count; i++)
        fields[i] =
            fit(builder, type->fields.types[i], counterpart(builder, type, i, builtin), missing);
    return sheaf_build_struct_with(builder, type->fields.count, type->fields.names, fields);
}

static void check_configured_fields(const sheaf_task *task, const sheaf_type *type,
                                    sheaf_node *builtin) {
    sheaf_builder *builder = task->builder;
    for (size_t i = 0; i < SHEAF_COUNT(configured_fields); i++) {
        const char *field = configured_fields[i].field;
        const sheaf_type *declared = sheaf_field_type(type, field);
        const sheaf_type *given = sheaf_field_type(builtin->type, field);
        size_t missing = 0;
        if (declared && given)
            fit(builder, declared, sheaf_build_field(builder, builtin, field), &missing);
        if (missing)
            SHEAF_PROGRAM_FAIL(
                builder, task->config->round,
                "the state does not fit the job's %s, which starts its field %s as %s and "
                "not as %s: give the job the one that the program was made with, or give "
                "the program an initialize",
                configured_fields[i].job_key, field, sheaf_label(given).text,
                sheaf_label(declared).text);
    }
}

/* An initial state for a program that has no `initialize`: a value of `type` at the server. It has
 * whatever fits of the field `name` of a built-in algorithm's initial states, and
 * elsewhere zeros. */
static sheaf_node *build_default_start(const sheaf_task *task, sheaf_node *weights,
                                       const char *name, const sheaf_type *type) {
    sheaf_builder *builder = task->builder;
    sheaf_node *placed = sheaf_build_field(
        builder, SHEAF_CALL(builder, sheaf_averaging_initialize(task), weights), name);
    sheaf_node *builtin =
        placed ? sheaf_build_parameter(builder, placed->type->federated.member) : NULL;
    if (!builtin)
        return NULL;
    check_configured_fields(task, type, builtin);
    sheaf_node *start = fit(builder, type, builtin, &(size_t){0});
    return SHEAF_MAP(builder, sheaf_build_lambda(builder, start), placed);
}

/* The program's `initialize` may take the weights placed or unplaced. */
static sheaf_node *call_initialize(const round_program *self, sheaf_node *weights) {
    sheaf_builder *builder = self->task->builder;
    const sheaf_type *parameter = sheaf_type_parameter(self->initialize.node->type);
    if (parameter && !sheaf_type_is_plain(parameter))
        return sheaf_user_function_call(&self->initialize,
                                        (sheaf_named_node[]){{"weights", weights}, {0}});
    sheaf_node *bare = sheaf_build_parameter(builder, self->task->model->weights_type);
    sheaf_node *start =
        sheaf_user_function_call(&self->initialize, (sheaf_named_node[]){{"weights", bare}, {0}});
    return SHEAF_MAP(builder, sheaf_build_lambda(builder, start), weights);
}

static sheaf_node *define_initialize(const sheaf_task *task) {
    sheaf_builder *builder = task->builder;
    round_program self;
    if (!parse(task, &self))
        return NULL;
    const sheaf_type *own_type = self.own ? self.own : sheaf_tuple_type(builder, 0, NULL);
    sheaf_node *given =
        SHEAF_PARAMETERS(builder, {"weights", sheaf_at_server(builder, task->model->weights_type)});
    sheaf_node *weights = sheaf_build_field(builder, given, "weights");
    sheaf_result_slot slots[] = {{"state", .required = true}, {.name = "client_state"}, {0}};
    if (self.initialize.node)
        sheaf_user_function_unpack(&self.initialize,
                                   unzip_result(builder, call_initialize(&self, weights)), slots);
    if (sheaf_builder_status(builder))
        return NULL;
    sheaf_node *state = slots[0].node ? zip_field(&self, &slots[0], SHEAF_AT_SERVER, self.state)
                                      : build_default_start(task, weights, "state", self.state);
    sheaf_node *own = slots[1].node ? zip_field(&self, &slots[1], SHEAF_AT_SERVER, own_type)
                                    : build_default_start(task, weights, "client_state", own_type);
    return sheaf_build_lambda(builder,
                              SHEAF_RECORD(builder, {"state", state}, {"client_state", own}));
}

sheaf_status sheaf_read_round_program(sheaf_json place, sheaf_train_config *config) {
    static const sheaf_algorithm own = {
        .name = "program", .initialize = define_initialize, .next = define_next};
    config->algorithm = &own;
    SHEAF_TRY(sheaf_program_open(place, &config->round));
    return config->generator.value ? sheaf_read_gan_start(config) : SHEAF_OK;
}
