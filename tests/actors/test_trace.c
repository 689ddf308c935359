#include <jansson.h>
#include <string.h>

#include "actors/trace.h"
#include "tests/support/futures.h"

static json_t *parsed(sheaf_trace *trace) {
    char *text;
    assert_ok(sheaf_trace_render(trace, &text));
    json_t *document = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    sheaf_release(text);
    assert_non_null(document);
    return document;
}

static const char *text_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

/* The last event of this phase and name, or NULL. */
static json_t *event_in(const json_t *document, const char *phase, const char *name) {
    const json_t *events = json_object_get(document, "traceEvents");
    for (size_t i = json_array_size(events); i--;) {
        json_t *event = json_array_get(events, i);
        if (!strcmp(text_at(event, "ph"), phase) && !strcmp(text_at(event, "name"), name))
            return event;
    }
    return NULL;
}

static void work_elsewhere(void *trace) {
    pthread_setname_np(pthread_self(), "a \"guest\"");
    sheaf_trace_span(trace, "test", "elsewhere", sheaf_trace_now(trace));
}

static void spans_lie_on_named_threads(void **state) {
    (void)state;
    sheaf_trace *trace;
    assert_ok(sheaf_trace_create(SHEAF_TRACE_CAPACITY, &trace));
    sheaf_trace_span(trace, "test", "here", sheaf_trace_now(trace));
    uint64_t began = sheaf_trace_now(trace);
    uv_thread_t thread;
    assert_ok(sheaf_thread_start(&thread, work_elsewhere, trace));
    uv_thread_join(&thread);
    sheaf_trace_span(trace, "test", "around", began);

    json_t *document = parsed(trace), *guest = event_in(document, "M", "thread_name");
    json_t *inner = event_in(document, "X", "elsewhere"),
           *outer = event_in(document, "X", "around");
    assert_string_equal(text_at(inner, "cat"), "test");
    assert_string_equal(text_at(json_object_get(guest, "args"), "name"), "a ?guest?");
    assert_true(number_at(inner, "tid") == number_at(guest, "tid"));
    assert_true(number_at(inner, "tid") != number_at(outer, "tid"));
    assert_true(number_at(outer, "ts") <= number_at(inner, "ts"));
    assert_true(number_at(outer, "dur") >= number_at(inner, "dur"));
    json_decref(document);
    sheaf_release(trace);
}

static void a_request_ends_when_its_future_settles(void **state) {
    (void)state;
    sheaf_trace *trace;
    assert_ok(sheaf_trace_create(SHEAF_TRACE_CAPACITY, &trace));
    sheaf_promise *promise = new_promise();
    sheaf_future *future = sheaf_trace_follow(trace, "test", "request", sheaf_trace_now(trace),
                                              sheaf_promise_future(promise));
    json_t *before = parsed(trace);
    keep_promise(promise, 3);
    assert_number(sheaf_trace_follow(NULL, "test", "off", sheaf_trace_now(NULL), future), 3);
    json_t *after = parsed(trace);
    json_t *begin = event_in(before, "b", "request"), *end = event_in(after, "e", "request");
    assert_null(event_in(before, "e", "request"));
    assert_true(begin && end && number_at(begin, "id") == number_at(end, "id"));
    json_decref(before);
    json_decref(after);
    sheaf_release(trace);
}

static void a_full_trace_counts_what_it_drops(void **state) {
    (void)state;
    sheaf_trace *trace;
    assert_ok(sheaf_trace_create(4, &trace));
    for (int i = 0; i < 7; i++)
        sheaf_trace_span(trace, "test", i < 4 ? "kept" : "dropped", sheaf_trace_now(trace));
    json_t *document = parsed(trace);
    assert_non_null(event_in(document, "X", "kept"));
    assert_null(event_in(document, "X", "dropped"));
    assert_true(number_at(json_object_get(document, "otherData"), "dropped_spans") == 3);
    json_decref(document);
    sheaf_release(trace);
}

static sheaf_status record_and_render(void *unused) {
    (void)unused;
    sheaf_trace *trace;
    SHEAF_TRY(sheaf_trace_create(SHEAF_TRACE_CAPACITY, &trace));
    sheaf_promise *promise = NULL;
    char *text = NULL;
    sheaf_status status = sheaf_promise_create(&promise);
    if (!status) {
        sheaf_release(sheaf_trace_follow(trace, "test", "request", sheaf_trace_now(trace),
                                         sheaf_promise_future(promise)));
        status = sheaf_trace_render(trace, &text);
    }
    sheaf_release(text);
    sheaf_release(trace);
    sheaf_release(promise);
    return status;
}

static void a_trace_survives_exhaustion(void **state) {
    assert_survives_exhaustion(record_and_render, state);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_lie_on_named_threads),
        cmocka_unit_test(a_request_ends_when_its_future_settles),
        cmocka_unit_test(a_full_trace_counts_what_it_drops),
        cmocka_unit_test(a_trace_survives_exhaustion),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
