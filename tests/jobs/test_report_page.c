/* The report, of histories that would take a real run long to make. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "jobs/report/html.h"
#include "jobs/report/report.h"
#include "serialization/file.h"
#include "tests/support/job_fixture.h"

static sheaf_status add(sheaf_history *history, const char *line) {
    return sheaf_history_add(history, (sheaf_string){line, strlen(line)});
}

/* Takes the history. */
static sheaf_bytes *page_of(const char *folder, sheaf_history history) {
    sheaf_report report = {.job = job_with(folder, NULL), .history = history};
    char *path = path_in(folder, "report.html");
    sheaf_bytes *page;
    assert_ok(sheaf_report_write(&report, sheaf_destination_of(path)));
    assert_ok(sheaf_file_read(path, &page));
    sheaf_history_clear(&report.history);
    sheaf_release(report.job);
    sheaf_release(path);
    return page;
}

static void figures_are_for_people(void **state) {
    (void)state;
    static const struct {
        double number;
        sheaf_unit unit;
        const char *text;
    } cases[] = {
        {-0.0, SHEAF_UNIT_NONE, "0"},           {-1234567.8, SHEAF_UNIT_NONE, "-1,234,568"},
        {0.123456, SHEAF_UNIT_NONE, "0.1235"},  {1e-9, SHEAF_UNIT_NONE, "1e-09"},
        {2.5e300, SHEAF_UNIT_NONE, "2.5e+300"}, {0.87654, SHEAF_UNIT_FRACTION, "87.65%"},
        {NAN, SHEAF_UNIT_FRACTION, "NaN"},      {0.01234, SHEAF_UNIT_SECONDS, "12.3 ms"},
        {9000, SHEAF_UNIT_SECONDS, "2.5 h"},
    };
    for (size_t i = 0; i < SHEAF_COUNT(cases); i++)
        assert_string_equal(sheaf_figure_of(cases[i].number, cases[i].unit).text, cases[i].text);
    assert_string_equal(sheaf_figure_among(2.30258, SHEAF_UNIT_NONE, 2e-5).text, "2.30258");
}

static void any_bytes_stay_text(void **state) {
    (void)state;
    static const char bytes[] = "<a b='c\">&é\xff\0";
    sheaf_text text = {0};
    char *html;
    sheaf_html_write(&text, bytes, sizeof bytes - 1);
    assert_ok(sheaf_text_finish(&text, &html));
    assert_string_equal(html, "&lt;a b=&#39;c&quot;&gt;&amp;é\ufffd\ufffd");
    sheaf_release(html);
}

static void a_long_run_keeps_its_spikes_in_a_small_page(void **state) {
    sheaf_history history = {.rounds = 100000};
    for (size_t round = 1; round <= history.rounds; round++) {
        char line[64];
        snprintf(line, sizeof line, "{\"train\": {\"loss\": %s}}\n",
                 round == 50001 ? "251"
                 : round == 7   ? "\"NaN\""
                                : "1");
        assert_ok(add(&history, line));
    }
    const sheaf_point *points = sheaf_history_find(&history, "train.loss")->points;
    assert_int_equal(points[0].not_finite, 1);
    assert_near(points[0].mean, 1, 0);
    assert_near(points[SHEAF_MAX_POINTS / 2].most, 251, 0);
    assert_near(points[SHEAF_MAX_POINTS / 2].mean, 2, 1e-9);
    sheaf_bytes *page = page_of(*state, history);
    assert_in_range(page->size, 10000, 40000);
    assert_non_null(strstr(page->data, "was not finite in 1 round."));
    assert_non_null(strstr(page->data, "rounds 98,001–100,000"));
    sheaf_release(page);
}

static const char *const odd_lines[] = {
    "{\"round\": 1, \"own\": {\"<b>\": 1e300, \"pair\": [1, 2], \"flag\": true}, \"unit\": \"<i>\","
    " \"per_client\": [{\"id\": 0, \"train\": {\"loss\": 9}}], \"never\": \"NaN\"}",
    "{\"round\": 2, \"own\": {\"<b>\"",
    "{\"own\": {\"<b>\": -1e300, \"pair\": [3, 4], \"many\": [9, 8, 7, 6, 5, 4, 3, 2, 1],"
    " \"huge\": 18446744073709551615, \"tiny\": 1e-320, \"none\": []}, \"per_client\": ["
    "{\"id\": 4, \"name\": \"<u>\", \"train\": {\"loss\": 3}}, {\"id\": 5, \"train\": {\"loss\": "
    "\"NaN\"}}, {\"id\": 6, \"train\": {\"loss\": 1}}, {\"id\": 7, \"train\": {}}]}",
};

static void every_metric_is_shown_whatever_its_shape(void **state) {
    sheaf_history history = {.rounds = SHEAF_COUNT(odd_lines)};
    for (size_t i = 0; i < SHEAF_COUNT(odd_lines); i++)
        assert_ok(add(&history, odd_lines[i]));
    const sheaf_series *spread = sheaf_history_find(&history, "per_client.train.loss");
    assert_int_equal(spread->samples.count, 2);
    assert_near(spread->last, 2, 0);
    assert_near(spread->points[0].mean, 9, 0);
    assert_near(sheaf_history_find(&history, "own.many")->last, 5, 0);
    assert_null(sheaf_history_find(&history, "per_client.id"));
    sheaf_bytes *page = page_of(*state, history);
    for (const char *const *part =
             SHEAF_WORDS("'own.&lt;b&gt; by round'", "'own.pair by round'", "[1]</bdi> <b>4</b>",
                         "'own.flag by round'", "'own.huge by round'", "'own.tiny by round'",
                         "&lt;i&gt;</bdi> in round 1", "&lt;u&gt;", "never</bdi> was not finite",
                         "Unreadable lines of metrics.jsonl: 1.");
         *part; part++)
        if (!strstr(page->data, *part))
            fail_msg("the page lacks %s", *part);
    assert_null(strstr(page->data, "-922337")); /* what NaN would be as a coordinate */
    sheaf_release(page);
}

typedef struct target {
    sheaf_job *job;
    char *path;
} target;

static sheaf_status gather_and_write(void *state) {
    const target *target = state;
    sheaf_report report = {.job = target->job, .history = {.rounds = SHEAF_COUNT(odd_lines)}};
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; !status && i < SHEAF_COUNT(odd_lines); i++)
        status = add(&report.history, odd_lines[i]);
    if (!status)
        status = sheaf_report_write(&report, sheaf_destination_of(target->path));
    sheaf_history_clear(&report.history);
    return status;
}

static void memory_may_run_out(void **state) {
    target target = {job_with(*state, NULL), path_in(*state, "report.html")};
    assert_survives_exhaustion(gather_and_write, &target);
    sheaf_release(target.job);
    sheaf_release(target.path);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_are_for_people),
        cmocka_unit_test(any_bytes_stay_text),
        cmocka_unit_test(a_long_run_keeps_its_spikes_in_a_small_page),
        cmocka_unit_test(every_metric_is_shown_whatever_its_shape),
        cmocka_unit_test(memory_may_run_out),
    };
    return cmocka_run_group_tests(tests, write_job, remove_job);
}
