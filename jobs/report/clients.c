#include "jobs/report/clients.h"

#include <math.h>
#include <string.h>

#include "base/least.h"

enum {
    MOST_RANKED = 12,
    MOST_MIXED = 120,
    LONGEST_COLUMN = 20 /* more rows than this stand side by side, if there is room */
};

/* Which of `count` things is the `index`th of `shown` that are evenly spaced from first to last. */
static size_t spaced(size_t index, size_t shown, size_t count) {
    return shown > 1 ? index * (count - 1) / (shown - 1) : 0;
}

static void open_rows(sheaf_text *page, size_t count, bool named) {
    sheaf_text_printf(page, "<ul class='rows%s%s'>\n", count > LONGEST_COLUMN ? " many" : "",
                      named ? "" : " numbered");
}

/* A long name is cut short by the style sheet, and shows in full under the pointer. */
static void open_row(sheaf_text *page, const char *name, size_t id) {
    if (name) {
        sheaf_text_put(page, "<li><bdi title='");
        sheaf_html_put(page, name);
        sheaf_text_put(page, "'>");
        sheaf_html_put(page, name);
    } else {
        sheaf_text_printf(page, "<li><bdi>%zu", id);
    }
    sheaf_text_put(page, "</bdi> <span class=bar>");
}

static void close_row(sheaf_text *page, sheaf_figure figure) {
    sheaf_text_printf(page, "</span> <span>%s</span></li>\n", figure.text);
}

static const char *name_of(const sheaf_sample *sample, const sheaf_clients *population) {
    const char *name = json_string_value(json_object_get(sample->client, "name"));
    if (name || !population || sample->id >= population->count)
        return name;
    return sheaf_clients_name(population, sample->id);
}

void sheaf_ranking_write(sheaf_text *page, const char *title, const sheaf_series *spread,
                         sheaf_unit unit, const sheaf_clients *population) {
    const sheaf_sample *samples = spread->samples.items;
    size_t count = spread->samples.count, shown = least(count, MOST_RANKED);
    if (!count || !samples->client)
        return;
    double bottom = fmin(samples[0].value, 0);
    double top = fmax(samples[count - 1].value, unit == SHEAF_UNIT_FRACTION);
    sheaf_text_put(page, "<figure><figcaption><h3>");
    sheaf_html_put(page, title);
    sheaf_text_printf(page, "</h3> <span class='key c0'>median <b>%s</b></span></figcaption>\n",
                      sheaf_figure_of(spread->last, unit).text);
    open_rows(page, shown, name_of(samples, population) != NULL);
    for (size_t i = shown; i--;) {
        const sheaf_sample *sample = &samples[spaced(i, shown, count)];
        open_row(page, name_of(sample, population), sample->id);
        sheaf_text_printf(page, "<i class=c0 style='width:%s'></i>",
                          sheaf_css_percent((sample->value - bottom) / (top - bottom)).text);
        close_row(page, sheaf_figure_of(sample->value, unit));
    }
    sheaf_text_printf(page, "</ul><p class=note>%s client%s measured in round %s",
                      sheaf_figure_of_count(count).text, count == 1 ? "" : "s",
                      sheaf_figure_of_count(spread->last_round).text);
    if (shown < count)
        sheaf_text_printf(page, "; these %zu are evenly spaced in rank", shown);
    sheaf_text_put(page, ".</p></figure>\n");
}

/* If there are more classes than colours, each colour stands for a run of them. */
typedef struct mix {
    sheaf_text *page;
    const sheaf_clients *population;
    size_t classes, per_colour;
    size_t *labels; /* a counter for each class */
} mix;

void sheaf_class_write(sheaf_text *page, const sheaf_clients *population, size_t index) {
    const char *name = population ? sheaf_clients_class_name(population, index) : NULL;
    if (name)
        sheaf_html_put(page, name);
    else
        sheaf_text_printf(page, "%zu", index);
}

static size_t end_of_run(const mix *mix, size_t first) {
    return least(first + mix->per_colour, mix->classes);
}

static void write_legend(const mix *mix) {
    sheaf_text_put(mix->page, "<figcaption>");
    for (size_t first = 0; first < mix->classes; first += mix->per_colour) {
        sheaf_text_printf(mix->page, "<span class='key c%zu'><bdi>", first / mix->per_colour);
        sheaf_class_write(mix->page, mix->population, first);
        if (end_of_run(mix, first) > first + 1) {
            sheaf_text_put(mix->page, " – ");
            sheaf_class_write(mix->page, mix->population, end_of_run(mix, first) - 1);
        }
        sheaf_text_put(mix->page, "</bdi></span> ");
    }
    sheaf_text_put(mix->page, "</figcaption>\n");
}

static sheaf_status write_client(const mix *mix, size_t client) {
    size_t examples, told = 0;
    memset(mix->labels, 0, mix->classes * sizeof *mix->labels);
    SHEAF_TRY(sheaf_clients_measure(mix->population, client, &examples, mix->labels));
    open_row(mix->page, sheaf_clients_name(mix->population, client), client);
    for (size_t first = 0; first < mix->classes; first += mix->per_colour) {
        size_t labels = 0;
        for (size_t i = first; i < end_of_run(mix, first); i++)
            labels += mix->labels[i];
        told += labels;
        if (labels)
            sheaf_text_printf(mix->page, "<i class=c%zu style='flex:%zu' title='%s'></i>",
                              first / mix->per_colour, labels, sheaf_figure_of_count(labels).text);
    }
    if (told < examples) /* a site withholds rare labels */
        sheaf_text_printf(mix->page, "<i style='flex:%zu;background:none'></i>", examples - told);
    close_row(mix->page, sheaf_figure_of_count(examples));
    return SHEAF_OK;
}

static sheaf_status write_mix(const mix *mix) {
    size_t count = mix->population->count, shown = least(count, MOST_MIXED);
    sheaf_text_put(mix->page, "<section id=labels><h2>Label mix</h2><p>"
                              "Each client’s training labels, and its count of examples.");
    if (shown < count)
        sheaf_text_printf(mix->page, " These are %zu of the %s clients, evenly spaced.", shown,
                          sheaf_figure_of_count(count).text);
    sheaf_text_put(mix->page, "</p><figure>");
    write_legend(mix);
    open_rows(mix->page, shown, shown && sheaf_clients_name(mix->population, 0));
    for (size_t i = 0; i < shown; i++)
        SHEAF_TRY(write_client(mix, spaced(i, shown, count)));
    sheaf_text_put(mix->page, "</ul></figure></section>\n");
    return SHEAF_OK;
}

sheaf_status sheaf_label_mix_write(sheaf_text *page, const sheaf_clients *population) {
    size_t classes = population->classes;
    if (!classes)
        return SHEAF_OK;
    mix mix = {page, population, classes, (classes + SHEAF_COLOURS - 1) / SHEAF_COLOURS,
               sheaf_allocate(classes, sizeof(size_t))};
    sheaf_status status = mix.labels ? write_mix(&mix) : sheaf_no_memory();
    sheaf_free(mix.labels);
    return status;
}
