#include "learning/data/sited.h"

#include "learning/data/json.h"
#include "learning/data/moments.h"
#include "learning/data/order.h"
#include "learning/sites/routing.h"

static sheaf_status ask(const sheaf_sites *sites, const char *site, const char *order,
                        const char *part, json_t **out) {
    sheaf_text text = {0};
    char *uri;
    sheaf_value *answer = NULL;
    sheaf_text_printf(&text, "%s#%s", order, part);
    SHEAF_TRY(sheaf_text_finish(&text, &uri));
    sheaf_status status = sites->ask(sites, site, uri, &answer);
    if (!status)
        status = sheaf_json_from_str(answer, part, out);
    sheaf_release(answer);
    sheaf_release(uri);
    return status;
}

/* Asking the sites, with the same options each time. */
typedef struct inquiry {
    const sheaf_data_spec *spec;
    sheaf_corpus_options options;
    sheaf_sites *sites;
} inquiry;

static sheaf_status survey_site(const inquiry *self, const sheaf_data_spec *site,
                                const sheaf_encoding *guide, sheaf_encoding **out) {
    char *order;
    json_t *survey = NULL;
    SHEAF_TRY(sheaf_order_write(site, &self->options, guide, &order));
    sheaf_status status = ask(self->sites, site->site, order, "survey", &survey);
    if (!status)
        status = sheaf_encoding_read(sheaf_json_root(survey, "survey"), out);
    json_decref(survey);
    sheaf_release(order);
    return status;
}

/* Leaves in `out` the features of the first site, with the words of all. */
static sheaf_status survey_sites(const inquiry *self, const sheaf_encoding *guide,
                                 sheaf_encoding **out) {
    for (size_t i = 0; i < self->spec->sites->count; i++) {
        const sheaf_data_spec *site = self->spec->sites->items[i];
        sheaf_encoding *found = NULL;
        sheaf_status status = survey_site(self, site, guide, i ? &found : out);
        if (!status && i)
            status = sheaf_encoding_unite(*out, found);
        sheaf_release(found);
        SHEAF_TRY(sheaf_json_annotate(site->place, status));
    }
    return sheaf_encoding_close(*out);
}

static void destroy_answers(void *object) {
    sheaf_site_answers *answers = object;
    for (size_t i = 0; i < answers->count; i++) {
        sheaf_release(answers->items[i].order);
        json_decref(answers->items[i].description);
    }
    sheaf_release(answers->sites);
    sheaf_release(answers->spec);
}

/* The caller releases `out` even if this fails. */
static sheaf_status describe_sites(const inquiry *self, const sheaf_encoding *encoding,
                                   sheaf_site_answers **out) {
    const sheaf_list *sites = self->spec->sites;
    sheaf_site_answers *answers = *out = sheaf_object_create(
        sizeof *answers + sites->count * sizeof *answers->items, destroy_answers);
    if (!answers)
        return sheaf_no_memory();
    *answers =
        (sheaf_site_answers){sheaf_retain(self->spec), sheaf_retain(self->sites), sites->count};
    for (size_t i = 0; i < sites->count; i++) {
        sheaf_site_answer *answer = &answers->items[i];
        answer->spec = sites->items[i];
        SHEAF_TRY(sheaf_order_write(answer->spec, &self->options, encoding, &answer->order));
        SHEAF_TRY(sheaf_json_annotate(answer->spec->place,
                                      ask(self->sites, answer->spec->site, answer->order,
                                          "description", &answer->description)));
    }
    return SHEAF_OK;
}

static sheaf_status standardize(inquiry self, sheaf_corpus *corpus) {
    sheaf_site_answers *answers = NULL;
    sheaf_clients *clients = NULL;
    sheaf_encoding *measured = NULL;
    self.options.only_train = true;
    sheaf_status status = describe_sites(&self, corpus->encoding, &answers);
    if (!status)
        status = sheaf_clients_of_sites(answers, "train", corpus->encoding, &self.options.needs,
                                        &clients);
    if (!status)
        status = sheaf_measure_moments(clients, &self.options, &measured);
    sheaf_release(clients);
    sheaf_release(answers);
    SHEAF_TRY(status);
    sheaf_release(corpus->encoding);
    corpus->encoding = measured;
    return SHEAF_OK;
}

static sheaf_status populate(const inquiry *self, const sheaf_site_answers *answers,
                             const char *part, const sheaf_encoding *encoding,
                             sheaf_population **out) {
    sheaf_clients *clients = NULL;
    SHEAF_TRY(sheaf_clients_of_sites(answers, part, encoding, &self->options.needs, &clients));
    sheaf_status status = sheaf_population_create(NULL, clients, out);
    sheaf_release(clients);
    return status;
}

static sheaf_status inquire(const inquiry *self, const sheaf_encoding *guide,
                            sheaf_corpus *corpus) {
    if (guide->is_whole)
        corpus->encoding = sheaf_retain(guide);
    else
        SHEAF_TRY(survey_sites(self, guide, &corpus->encoding));
    SHEAF_TRY(sheaf_check_privacy(self->spec, &self->options, corpus->encoding));
    if (sheaf_encoding_unmeasured_feature(corpus->encoding))
        SHEAF_TRY(standardize(*self, corpus));
    sheaf_site_answers *answers = NULL;
    sheaf_status status = describe_sites(self, corpus->encoding, &answers);
    if (!status)
        status = populate(self, answers, "train", corpus->encoding, &corpus->train);
    if (!status && self->spec->has_test && !self->options.only_train)
        status = populate(self, answers, "test", corpus->encoding, &corpus->test);
    sheaf_release(answers);
    return status;
}

sheaf_status sheaf_open_at_sites(const sheaf_data_spec *spec, const sheaf_corpus_options *options,
                                 const sheaf_encoding *guide, sheaf_corpus *corpus) {
    if (!options->stack)
        return sheaf_json_fail(
            sheaf_json_required(spec->place, "sites"),
            "only the sites know the types of their data, and no stack was given to ask them on");
    inquiry self = {.spec = spec, .options = *options};
    self.options.only_test = false;
    SHEAF_TRY(sheaf_sites_of(options->stack, options->context, &self.sites));
    sheaf_status status = inquire(&self, guide, corpus);
    sheaf_release(self.sites);
    return status;
}
