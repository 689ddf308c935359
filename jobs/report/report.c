#include "jobs/report/report.h"

#include <float.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "jobs/job.h"
#include "jobs/report/clients.h"
#include "jobs/report/html.h"
#include "jobs/report/sections.h"
#include "serialization/json/value_json.h"

enum {
    FLAGS = JSON_ENCODE_ANY | JSON_REAL_PRECISION(DBL_DIG),
    LONGEST_ON_ONE_LINE = 56,
    DEEPEST_UNFOLDED = 5
};

static int put_escaped(const char *bytes, size_t size, void *page) {
    sheaf_html_write(page, bytes, size);
    return 0;
}

static bool stays_on_one_line(const json_t *value, int depth) {
    const json_t *first = json_array_get(value, 0);
    bool unfolds = json_is_object(value) || json_is_object(first) || json_is_array(first);
    return !unfolds || depth > DEEPEST_UNFOLDED ||
           json_dumpb(value, NULL, 0, FLAGS) <= LONGEST_ON_ONE_LINE;
}

static void start_line(sheaf_text *page, const char *after, int depth) {
    sheaf_text_printf(page, "%s\n%*s", after, 2 * depth, "");
}

static void write_value(sheaf_text *page, json_t *value, int depth) {
    if (stays_on_one_line(value, depth)) {
        page->exhausted |= json_dump_callback(value, put_escaped, page, FLAGS) != 0;
        return;
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        start_line(page, i ? "," : "[", depth + 1);
        write_value(page, json_array_get(value, i), depth + 1);
    }
    for (void *member = json_object_iter(value); member;
         member = json_object_iter_next(value, member)) {
        json_t *key = json_string(json_object_iter_key(member));
        start_line(page, member == json_object_iter(value) ? "{" : ",", depth + 1);
        write_value(page, key, depth + 1);
        json_decref(key);
        sheaf_text_put(page, ": ");
        write_value(page, json_object_iter_value(member), depth + 1);
    }
    start_line(page, "", depth);
    sheaf_text_put(page, json_is_array(value) ? "]" : "}");
}

/* Writes the text of a <pre>. */
static void settings_write(sheaf_text *page, json_t *document) {
    write_value(page, document, 0);
}

sheaf_status sheaf_report_add_survey(sheaf_report *report, const sheaf_value *list) {
    sheaf_text line = {0};
    sheaf_text_put(&line, "{\"" SHEAF_SURVEY_KEY "\": ");
    sheaf_status status = sheaf_value_write_json(&line, list, NULL);
    sheaf_text_put(&line, "}");
    if (!status && line.exhausted)
        status = sheaf_no_memory();
    if (!status)
        status =
            sheaf_history_add(&report->history, (sheaf_string){line.bytes.items, line.bytes.count});
    sheaf_text_discard(&line);
    return status;
}

/* The policy has the browser refuse scripts and requests, whatever the page may hold. */
static void write_head(sheaf_text *page, const sheaf_job *job) {
    sheaf_text_put(page, "<!doctype html>\n<html lang=en><head><meta charset=utf-8>\n"
                         "<meta name=viewport content='width=device-width,initial-scale=1'>\n"
                         "<meta http-equiv=Content-Security-Policy "
                         "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<title>");
    sheaf_html_put(page, job->file);
    sheaf_text_put(page, " · Sheaf</title>\n<style>\n");
    for (const char *const *rule = sheaf_style_rules; *rule; rule++)
        sheaf_text_printf(page, "%s\n", *rule);
    sheaf_text_put(page, "</style></head><body>\n");
}

static void open_tile(sheaf_text *page, const char *title, sheaf_figure figure) {
    sheaf_text_printf(page, "<div><dt>%s</dt><dd>%s <small>", title, figure.text);
}

static void close_tile(sheaf_text *page) {
    sheaf_text_put(page, "</small></dd></div>\n");
}

/* A tile for a metric, with another that belongs beside it. */
static const struct metric_tile {
    const char *key, *title;
    sheaf_unit unit;
    const char *beside, *beside_title;
} metric_tiles[] = {
    {"accuracy", "accuracy", SHEAF_UNIT_FRACTION, "majority_share", "majority"},
    {"loss", "loss", .unit = SHEAF_UNIT_NONE},
    {"perplexity", "perplexity", .unit = SHEAF_UNIT_NONE},
    {"auc", "AUC", SHEAF_UNIT_NONE, "auc_error", "error ≤"},
    {"f1", "F1", .unit = SHEAF_UNIT_FRACTION},
};

static const sheaf_series *find_in(const sheaf_history *history, bool test, const char *key) {
    char name[SHEAF_MAX_NAME];
    snprintf(name, sizeof name, "%s.%s", test ? "test" : "train", key);
    return sheaf_history_find(history, name);
}

static bool write_metric_tile(sheaf_text *page, const sheaf_history *history,
                              const struct metric_tile *tile, bool test) {
    const sheaf_series *series = find_in(history, test, tile->key);
    const sheaf_series *beside = tile->beside ? find_in(history, test, tile->beside) : NULL;
    if (!series)
        return false;
    char title[32];
    snprintf(title, sizeof title, "%s %s", test ? "Test" : "Train", tile->title);
    open_tile(page, title, sheaf_figure_of(series->last, tile->unit));
    sheaf_text_printf(page, "in round %s", sheaf_figure_of_count(series->last_round).text);
    if (beside)
        sheaf_text_printf(page, "<br> %s %s", tile->beside_title,
                          sheaf_figure_of(beside->last, tile->unit).text);
    close_tile(page);
    return true;
}

static void write_best_tile(sheaf_text *page, const sheaf_report *report) {
    const char *metric = report->job->best.metric;
    const sheaf_series *round = sheaf_history_find(&report->history, "best.round");
    const sheaf_series *value = sheaf_history_find(&report->history, "best.value");
    if (!metric || !round || !value)
        return;
    const sheaf_series *tested = find_in(&report->history, true, metric);
    bool exists = round->last >= 1;
    open_tile(
        page, "Best model",
        exists ? sheaf_figure_of(value->last, tested ? sheaf_series_unit(tested) : SHEAF_UNIT_NONE)
               : (sheaf_figure){"none"});
    sheaf_text_put(page, "test <bdi>");
    sheaf_html_put(page, metric);
    if (exists)
        sheaf_text_printf(
            page,
            "</bdi> in round %s<br> <span style='white-space:nowrap'>model.best.safetensors</span>",
            sheaf_figure_of(round->last, SHEAF_UNIT_NONE).text);
    else
        sheaf_text_put(page, "</bdi> was never finite");
    close_tile(page);
}

static void write_privacy_tile(sheaf_text *page, const sheaf_report *report) {
    const sheaf_series *epsilon = sheaf_history_find(&report->history, "epsilon");
    const sheaf_series *unit = sheaf_history_find(&report->history, "privacy.unit");
    const sheaf_series *delta = sheaf_history_find(&report->history, "privacy.delta");
    if (!epsilon)
        return;
    open_tile(page, "Epsilon",
              sheaf_figure_of(fmax(epsilon->last, report->epsilon), SHEAF_UNIT_NONE));
    if (unit && unit->text) {
        sheaf_text_put(page, "for each ");
        sheaf_html_put(page, unit->text);
    }
    if (delta)
        sheaf_text_printf(page, ", at delta %s",
                          sheaf_figure_of(delta->last, SHEAF_UNIT_NONE).text);
    close_tile(page);
}

static void write_tiles(sheaf_text *page, const sheaf_report *report) {
    const sheaf_history *history = &report->history;
    const sheaf_series *seconds = sheaf_history_find(history, "seconds");
    sheaf_text_put(page, "<dl class=tiles>\n");
    open_tile(page, "Rounds", sheaf_figure_of_count(history->rounds));
    sheaf_text_printf(page, "of %s", sheaf_figure_of_count(sheaf_job_rounds(report->job)).text);
    close_tile(page);
    write_best_tile(page, report);
    for (size_t i = 0; i < SHEAF_COUNT(metric_tiles); i++)
        if (!write_metric_tile(page, history, &metric_tiles[i], true))
            write_metric_tile(page, history, &metric_tiles[i], false);
    write_privacy_tile(page, report);
    if (report->population) {
        open_tile(page, "Clients", sheaf_figure_of_count(report->population->count));
        close_tile(page);
    }
    if (seconds) {
        double each = seconds->total / (double)seconds->rounds;
        open_tile(page, "Time in rounds", sheaf_figure_of(seconds->total, SHEAF_UNIT_SECONDS));
        sheaf_text_printf(page, "%s a round", sheaf_figure_of(each, SHEAF_UNIT_SECONDS).text);
        close_tile(page);
    }
    sheaf_text_put(page, "</dl>\n");
}

static void write_header(sheaf_text *page, const sheaf_report *report) {
    const sheaf_history *history = &report->history;
    sheaf_text_put(page, "<header><h1>Training report</h1><p><bdi>");
    sheaf_html_put(page, report->job->file);
    sheaf_text_put(page, "</bdi>");
    if (history->rounds < sheaf_job_rounds(report->job))
        sheaf_text_put(page, report->has_stopped ? " · stopped early, having found no better model"
                             : report->is_spent  ? " · stopped at its target epsilon"
                                                 : " · stopped early, and can be resumed");
    sheaf_text_put(page, "</p>");
    if (!history->rounds)
        sheaf_text_put(page, "<p>No round has run, so there are no curves.</p>");
    if (history->rounds > SHEAF_MAX_POINTS)
        sheaf_text_put(page, "<p>Each point of a curve is the mean of some rounds, in a band from "
                             "the lowest of them to the highest.</p>");
    if (report->releases > history->rounds)
        sheaf_text_printf(page,
                          "<p>Privacy is counted over %s releases, for some rounds were abandoned "
                          "or run again.</p>",
                          sheaf_figure_of_count(report->releases).text);
    const sheaf_series *warning = sheaf_history_find(history, "privacy.warning");
    if (warning && warning->text) {
        sheaf_text_put(page, "<p class=warning>Privacy: ");
        sheaf_html_put(page, warning->text);
        sheaf_text_put(page, "</p>");
    }
    if (history->unreadable)
        sheaf_text_printf(page, "<p class=warning>Unreadable lines of metrics.jsonl: %s.</p>",
                          sheaf_figure_of_count(history->unreadable).text);
    if (history->overflowed)
        sheaf_text_printf(page, "<p class=warning>Only the first %d metrics are shown.</p>",
                          SHEAF_MAX_SERIES);
    sheaf_text_put(page, "</header>\n");
}

static sheaf_status write_job(sheaf_text *page, const sheaf_job *job) {
    char *summary;
    SHEAF_TRY(sheaf_job_summary(job, &summary));
    sheaf_text_put(page, "<section id=job><h2>The job</h2><div class=cards>\n"
                         "<figure><h3>Settings</h3><pre class=folded tabindex=0>");
    settings_write(page, job->document);
    sheaf_text_put(page, "</pre></figure>\n<figure><h3>Model</h3><pre tabindex=0>");
    sheaf_html_put(page, summary);
    sheaf_text_put(page, "</pre></figure></div></section>\n");
    sheaf_release(summary);
    return SHEAF_OK;
}

/* A client's file that has gone missing costs the report this one section. */
static void write_label_mix(sheaf_text *page, const sheaf_clients *population) {
    size_t start = page->bytes.count;
    sheaf_status status = sheaf_label_mix_write(page, population);
    if (!status)
        return;
    page->bytes.count = start;
    sheaf_text_put(page, "<p class=warning>The label mix is left out: ");
    sheaf_html_put(page, sheaf_status_message(status));
    sheaf_text_put(page, "</p>\n");
    sheaf_release(status);
}

sheaf_status sheaf_report_write(const sheaf_report *report, sheaf_destination file) {
    sheaf_text page = {0};
    write_head(&page, report->job);
    write_header(&page, report);
    sheaf_text_put(&page, "<main>");
    write_tiles(&page, report);
    sheaf_sections_write(&page, &report->history, report->population);
    if (report->population)
        write_label_mix(&page, report->population);
    sheaf_status status = write_job(&page, report->job);
    sheaf_text_put(&page, "</main><footer>Written by Sheaf " SHEAF_VERSION
                          ". Every number of every round is in metrics.jsonl.</footer>\n"
                          "</body></html>\n");
    if (!status)
        status = page.exhausted ? sheaf_no_memory()
                                : sheaf_file_write(file, page.bytes.items, page.bytes.count);
    sheaf_text_discard(&page);
    return status;
}
