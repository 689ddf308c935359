/* Opens a data set whose files stay at their sites, by asking each site for what it finds of the
 * encoding, and then for a description of its clients. */
#include "actors/future.h"
#include "datasets/encoding/moments.h"
#include "datasets/json_builder.h"
#include "datasets/remote/clients_at_sites.h"
#include "datasets/remote/data_request.h"
#include "datasets/uris/register_schemes.h"
#include "executors/data/replicas.h"
#include "executors/executor.h"
#include "executors/runtime/client_failures.h"
#include "sheaf/notation.h"

/* The same text for every question, so that a site's operator has to approve it only once. */
static const char question[] = "(x: {str}@CLIENTS -> federated_map((answer: str -> answer), x))";

typedef struct opener {
    const sheaf_data_config *config;
    sheaf_dataset_options options;
    const sheaf_computation *question;
} opener;

static void destroy_answers(void *object) {
    sheaf_site_answers *answers = object;
    for (size_t i = 0; i < answers->count; i++) {
        sheaf_release(answers->items[i].request);
        json_decref(answers->items[i].description);
    }
    sheaf_release(answers->cache_room);
    sheaf_release(answers->config);
}

/* A quorum does not help here: nobody else knows the answer. */
static sheaf_future *take_answer(void *context, void *answers) {
    sheaf_status error;
    size_t client;
    if (!sheaf_context_failure(context, 0, &client, &error))
        return sheaf_future_ready(sheaf_value_item(answers, 0));
    return sheaf_future_failed(sheaf_fail(
        error->code,
        "%s; the sites together define the clients and the encoding, so all must be up to start or "
        "resume, whatever the quorum: start this one, or begin a new run without it in data.sites",
        error->message));
}

/* The future `str` that the site gives for `part` of a new request. */
static sheaf_future *ask_site(const opener *self, const sheaf_encoding *encoding, const char *part,
                              sheaf_site_answer *site) {
    const sheaf_type *text =
        sheaf_type_parameter(sheaf_computation_type(self->question))->federated.member;
    SHEAF_SCOPED sheaf_value *reference = NULL;
    SHEAF_SCOPED sheaf_value *argument = NULL;
    SHEAF_SCOPED sheaf_context *context = NULL;
    SHEAF_TRY_ASYNC(
        sheaf_data_request_write(site->config, &self->options, encoding, &site->request));
    SHEAF_TRY_ASYNC(sheaf_refer_to_site(site, part, text, &reference));
    SHEAF_TRY_ASYNC(sheaf_value_federated(text, SHEAF_AT_CLIENTS, 1, &reference, &argument));
    SHEAF_TRY_ASYNC(sheaf_context_branch(self->options.context, &context));
    return sheaf_future_then(
        sheaf_executor_run(self->options.stack, context, self->question, argument), NULL,
        take_answer, context);
}

/* Takes `status`. A site's errors call its sources data.train and data.test, so this puts the
 * site's own key in their place. A site in this process returns its full message, but an error
 * about an unlisted word is cut to the safe one, as it is for a remote site. */
static sheaf_status reword(const opener *self, const sheaf_data_config *site, sheaf_status status) {
    if (sheaf_status_code(status) != SHEAF_INVALID)
        return status;
    const json_t *own =
        json_object_get(json_object_get(self->config->place.value, "sites"), site->site);
    const char *next =
        status->safe && strstr(status->safe, SHEAF_UNLISTED_WORD) ? status->safe : status->message;
    sheaf_text text = {0};
    static const char *const keys[][2] = {{"train", "data.train.encoding"},
                                          {"test", "data.test.encoding"}};
    for (size_t i = 0; i < SHEAF_COUNT(keys); i++) {
        const char *key = json_object_get(own, keys[i][0]) ? strstr(next, keys[i][1]) : NULL;
        if (!key)
            continue;
        sheaf_text_printf(&text, "%.*s%s", (int)(key - next), next, site->place.path);
        next = key + strlen("data");
    }
    sheaf_text_put(&text, next);
    sheaf_release(status);
    return sheaf_text_fail(&text, SHEAF_INVALID);
}

/* Asks all at once, since each reads its files to answer. The caller releases `out` even if this
 * fails. */
static sheaf_status ask_sites(const opener *self, const sheaf_encoding *encoding, const char *part,
                              sheaf_site_answers **out) {
    const sheaf_list *sites = self->config->sites;
    const sheaf_executor *stack = self->options.stack;
    SHEAF_SCOPED sheaf_list *replies = sheaf_list_create(sites->count);
    sheaf_site_answers *answers = *out = sheaf_object_create(
        sizeof *answers + sites->count * sizeof *answers->items, destroy_answers);
    if (!replies || !answers)
        return sheaf_no_memory();
    *answers = (sheaf_site_answers){sheaf_retain(self->config), .count = sites->count};
    SHEAF_TRY(sheaf_runtime_keep_examples(stack->runtime, sites->count, &answers->cache_room));
    for (size_t i = 0; i < sites->count; i++) {
        answers->items[i] =
            (sheaf_site_answer){sites->items[i], .is_child = sheaf_stack_has_children(stack)};
        replies->items[i] = ask_site(self, encoding, part, &answers->items[i]);
    }
    for (size_t i = 0; i < sites->count; i++) {
        sheaf_site_answer *site = &answers->items[i];
        SHEAF_SCOPED sheaf_value *text = NULL;
        sheaf_status status = sheaf_future_wait(sheaf_retain(replies->items[i]), &text);
        if (!status)
            status = sheaf_json_from_str(text, part, &site->description);
        SHEAF_TRY(sheaf_json_annotate(site->config->place, reword(self, site->config, status)));
    }
    return SHEAF_OK;
}

/* Gives the features of the first site, with the words of all. The caller releases `out` even if
 * this fails. */
static sheaf_status survey_sites(const opener *self, sheaf_encoding **out) {
    SHEAF_SCOPED sheaf_site_answers *surveys = NULL;
    SHEAF_TRY(ask_sites(self, self->options.encoding, "survey", &surveys));
    for (size_t i = 0; i < surveys->count; i++) {
        SHEAF_SCOPED sheaf_encoding *found = NULL;
        sheaf_status status = sheaf_encoding_read(
            sheaf_json_root(surveys->items[i].description, "survey"), i ? &found : out);
        if (!status && i)
            status = sheaf_encoding_unite(*out, found);
        SHEAF_TRY(sheaf_json_annotate(surveys->items[i].config->place, status));
    }
    return sheaf_encoding_close(*out);
}

static sheaf_status measure_moments(opener self, sheaf_federated_dataset *dataset) {
    SHEAF_SCOPED sheaf_site_answers *answers = NULL;
    SHEAF_SCOPED_WITH(sheaf_clients_close) sheaf_clients *clients = NULL;
    self.options.purpose = SHEAF_ONLY_TRAIN;
    SHEAF_TRY(ask_sites(&self, dataset->encoding, "description", &answers));
    SHEAF_TRY(sheaf_clients_at_sites(answers, "train", dataset->encoding, &self.options.input_spec,
                                     &clients));
    return sheaf_measure_moments(clients, &self.options, dataset);
}

sheaf_status sheaf_open_at_sites(const sheaf_data_config *config,
                                 const sheaf_dataset_options *options,
                                 sheaf_federated_dataset *dataset) {
    if (!options->stack)
        return sheaf_json_fail(
            sheaf_json_required(config->place, "sites"),
            "only the sites know the types of their data, and no stack was given to ask them on");
    SHEAF_SCOPED sheaf_computation *parsed = NULL;
    SHEAF_SCOPED sheaf_site_answers *answers = NULL;
    SHEAF_TRY(sheaf_computation_from_text(question, &parsed));
    opener self = {config, *options, parsed};
    if (options->purpose == SHEAF_ONLY_TEST)
        self.options.purpose = SHEAF_TRAIN_AND_TEST;
    if (options->encoding->is_whole)
        dataset->encoding = sheaf_retain(options->encoding);
    else
        SHEAF_TRY(survey_sites(&self, &dataset->encoding));
    SHEAF_TRY(sheaf_check_privacy(config, options, dataset->encoding));
    if (sheaf_encoding_unmeasured_feature(dataset->encoding))
        SHEAF_TRY(measure_moments(self, dataset));
    SHEAF_TRY(ask_sites(&self, dataset->encoding, "description", &answers));
    SHEAF_TRY(sheaf_clients_at_sites(answers, "train", dataset->encoding, &options->input_spec,
                                     &dataset->train));
    if (!config->has_test || options->purpose == SHEAF_ONLY_TRAIN)
        return SHEAF_OK;
    return sheaf_clients_at_sites(answers, "test", dataset->encoding, &options->input_spec,
                                  &dataset->test);
}
