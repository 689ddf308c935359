#include "datasets/remote/sites.h"

#include <string.h>

#include "actors/future.h"
#include "datasets/encoding/moments.h"
#include "datasets/json_builder.h"
#include "datasets/remote/data_request.h"
#include "datasets/uris/register_schemes.h"
#include "executors/executor.h"

/* Asking the sites, with the same options each time. */
typedef struct inquiry {
    const sheaf_data_config *config;
    sheaf_dataset_options options;
    sheaf_sites *sites;
} inquiry;

static void destroy_answers(void *object) {
    sheaf_site_answers *answers = object;
    for (size_t i = 0; i < answers->count; i++) {
        sheaf_release(answers->items[i].request);
        json_decref(answers->items[i].description);
    }
    sheaf_release(answers->sites);
    sheaf_release(answers->room);
    sheaf_release(answers->config);
}

static sheaf_future *ask_site(const inquiry *self, const sheaf_encoding *encoding, const char *part,
                              sheaf_site_answer *answer) {
    sheaf_text text = {0};
    char *uri;
    SHEAF_TRY_ASYNC(
        sheaf_data_request_write(answer->config, &self->options, encoding, &answer->request));
    sheaf_text_printf(&text, "%s#%s", answer->request, part);
    SHEAF_TRY_ASYNC(sheaf_text_finish(&text, &uri));
    sheaf_future *reply = sheaf_sites_ask(self->sites, answer->config->site, uri);
    sheaf_release(uri);
    return reply;
}

/* A site calls its sources data.train and data.test, even where the job gives it its own. Takes
 * `status`. A site in this process withholds nothing, but says no more of a word than any other. */
static sheaf_status reword(const inquiry *self, const sheaf_data_config *site,
                           sheaf_status status) {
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

static sheaf_status await_site(const inquiry *self, const sheaf_future *reply, const char *part,
                               sheaf_site_answer *answer) {
    sheaf_value *text = NULL;
    sheaf_status status = sheaf_future_wait(sheaf_retain(reply), &text);
    if (!status)
        status = sheaf_json_from_str(text, part, &answer->description);
    sheaf_release(text);
    return sheaf_json_annotate(answer->config->place, reword(self, answer->config, status));
}

/* All at once, since each reads its files to answer. The caller releases `out` even if this fails.
 */
static sheaf_status ask_sites(const inquiry *self, const sheaf_encoding *encoding, const char *part,
                              sheaf_site_answers **out) {
    const sheaf_list *sites = self->config->sites;
    sheaf_site_answers *answers = *out = sheaf_object_create(
        sizeof *answers + sites->count * sizeof *answers->items, destroy_answers);
    if (!answers)
        return sheaf_no_memory();
    *answers = (sheaf_site_answers){sheaf_retain(self->config), sheaf_retain(self->sites),
                                    .count = sites->count};
    SHEAF_TRY(
        sheaf_runtime_keep_examples(self->options.stack->runtime, sites->count, &answers->room));
    sheaf_list *replies = sheaf_list_create(sites->count);
    if (!replies)
        return sheaf_no_memory();
    for (size_t i = 0; i < sites->count; i++) {
        answers->items[i].config = sites->items[i];
        replies->items[i] = ask_site(self, encoding, part, &answers->items[i]);
    }
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < sites->count && !status; i++)
        status = await_site(self, replies->items[i], part, &answers->items[i]);
    sheaf_release(replies);
    return status;
}

/* Leaves in `out` the features of the first site, with the words of all. */
static sheaf_status unite_surveys(const sheaf_site_answers *surveys, sheaf_encoding **out) {
    for (size_t i = 0; i < surveys->count; i++) {
        sheaf_encoding *found = NULL;
        sheaf_status status = sheaf_encoding_read(
            sheaf_json_root(surveys->items[i].description, "survey"), i ? &found : out);
        if (!status && i)
            status = sheaf_encoding_unite(*out, found);
        sheaf_release(found);
        SHEAF_TRY(sheaf_json_annotate(surveys->items[i].config->place, status));
    }
    return sheaf_encoding_close(*out);
}

static sheaf_status survey_sites(const inquiry *self, const sheaf_encoding *known,
                                 sheaf_encoding **out) {
    sheaf_site_answers *surveys = NULL;
    sheaf_status status = ask_sites(self, known, "survey", &surveys);
    if (!status)
        status = unite_surveys(surveys, out);
    sheaf_release(surveys);
    return status;
}

static sheaf_status standardize(inquiry self, sheaf_federated_dataset *dataset) {
    sheaf_site_answers *answers = NULL;
    sheaf_clients *clients = NULL;
    sheaf_encoding *measured = NULL;
    self.options.purpose = SHEAF_ONLY_TRAIN;
    sheaf_status status = ask_sites(&self, dataset->encoding, "description", &answers);
    if (!status)
        status = sheaf_clients_of_sites(answers, "train", dataset->encoding,
                                        &self.options.input_spec, &clients);
    if (!status)
        status = sheaf_measure_moments(clients, &self.options, &measured);
    sheaf_release(clients);
    sheaf_release(answers);
    SHEAF_TRY(status);
    sheaf_release(dataset->encoding);
    dataset->encoding = measured;
    return SHEAF_OK;
}

static sheaf_status populate(const inquiry *self, const sheaf_site_answers *answers,
                             const char *part, const sheaf_encoding *encoding,
                             sheaf_clients **out) {
    return sheaf_clients_of_sites(answers, part, encoding, &self->options.input_spec, out);
}

static sheaf_status inquire(const inquiry *self, const sheaf_encoding *known,
                            sheaf_federated_dataset *dataset) {
    if (known->is_whole)
        dataset->encoding = sheaf_retain(known);
    else
        SHEAF_TRY(survey_sites(self, known, &dataset->encoding));
    SHEAF_TRY(sheaf_check_privacy(self->config, &self->options, dataset->encoding));
    if (sheaf_encoding_unmeasured_feature(dataset->encoding))
        SHEAF_TRY(standardize(*self, dataset));
    sheaf_site_answers *answers = NULL;
    sheaf_status status = ask_sites(self, dataset->encoding, "description", &answers);
    if (!status)
        status = populate(self, answers, "train", dataset->encoding, &dataset->train);
    if (!status && self->config->has_test && self->options.purpose != SHEAF_ONLY_TRAIN)
        status = populate(self, answers, "test", dataset->encoding, &dataset->test);
    sheaf_release(answers);
    return status;
}

sheaf_status sheaf_open_at_sites(const sheaf_data_config *config,
                                 const sheaf_dataset_options *options, const sheaf_encoding *known,
                                 sheaf_federated_dataset *dataset) {
    if (!options->stack)
        return sheaf_json_fail(
            sheaf_json_required(config->place, "sites"),
            "only the sites know the types of their data, and no stack was given to ask them on");
    inquiry self = {.config = config, .options = *options};
    self.options.purpose =
        options->purpose == SHEAF_ONLY_TRAIN ? SHEAF_ONLY_TRAIN : SHEAF_TRAIN_AND_TEST;
    SHEAF_TRY(sheaf_sites_of(options->stack, options->context, &self.sites));
    sheaf_status status = inquire(&self, known, dataset);
    sheaf_release(self.sites);
    return status;
}
