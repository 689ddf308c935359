/* The data executor and its two backends. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "executors/data/backend.h"
#include "tests/support/stacks.h"

typedef struct fixture {
    sheaf_runtime *runtime;
    sheaf_executor *stack;
    char *folder, *root;
} fixture;

static int set_up(void **state) {
    static fixture self;
    self.runtime = runtime_with(2);
    self.folder = temporary_folder();
    self.root = path_in(self.folder, "root");
    assert_int_equal(mkdir(self.root, 0700), 0);
    char config[1024];
    snprintf(config, sizeof config,
             "{'stack': ['resolving', 'federating', 'resolving', 'sequence', "
             "{'executor': 'data', 'root': '%s'}, 'eager']}",
             self.root);
    self.stack = stack_of(self.runtime, config);
    sheaf_release(put_text(self.root, "seven.json", "7"));
    *state = &self;
    return 0;
}

static int tear_down(void **state) {
    fixture *self = *state;
    sheaf_runtime_destroy(self->runtime);
    sheaf_release(self->stack);
    sheaf_release(self->root);
    sheaf_release(self->folder);
    return 0;
}

static sheaf_future *read_integer(const fixture *self, const char *uri) {
    char argument[1024];
    snprintf(argument, sizeof argument, "{'$data': '%s'}", uri);
    return start_program(self->stack, NULL, "(x: int32 -> x)", argument);
}

#define assert_refused(self, uri, part)                                                            \
    assert_error(sheaf_future_wait(read_integer(self, uri), NULL), SHEAF_INVALID, part)

static void link_in_root(const fixture *self, const char *name, const char *target) {
    char *path = path_in(self->root, name);
    assert_int_equal(symlink(target, path), 0);
    sheaf_release(path);
}

static void no_uri_leaves_the_root(void **state) {
    const fixture *self = *state;
    char *secret = put_text(self->folder, "root-secret.json", "1");
    link_in_root(self, "relative.json", "../root-secret.json");
    link_in_root(self, "absolute.json", secret);
    link_in_root(self, "up", "..");
    link_in_root(self, "alias.json", "seven.json");
    const char *escapes[] = {
        "file:../root-secret.json", "file:../absent.json", "file:./a/../../root/seven.json",
        "file:relative.json",       "file:absolute.json",  "file:up/root-secret.json"};
    for (size_t i = 0; i < SHEAF_COUNT(escapes); i++)
        assert_refused(self, escapes[i], "leaves the data root");
    char absolute[512];
    snprintf(absolute, sizeof absolute, "file:%s", secret);
    assert_refused(self, absolute, "leaves the data root");
    assert_gives(read_integer(self, "file:alias.json"), "7");
    assert_gives(read_integer(self, "file:.//seven.json"), "7");
    sheaf_release(secret);
}

static void bad_data_is_named(void **state) {
    const fixture *self = *state;
    char *fifo = path_in(self->root, "fifo.json");
    assert_int_equal(mkfifo(fifo, 0600), 0);
    sheaf_release(fifo);
    sheaf_release(put_text(self->root, "real.json", "\n 1.5"));
    sheaf_release(put_text(self->root, "loop.json", "{\"$data\": \"file:loop.json\"}"));
    assert_refused(self, "file:absent.json", "file:absent.json: cannot open the file: no such");
    assert_refused(self, "file:fifo.json", "not a regular file");
    assert_refused(self, "file:", "not a regular file");
    assert_refused(self, "file:real.json", "1.5");
    assert_refused(self, "file:loop.json", "may not refer to other data");
    assert_refused(self, "seven.json", "starts with a scheme");
    assert_refused(self, "ftp:seven.json", "the known ones are file, child, entropy, memory");
}

static void published_values_have_paths(void **state) {
    const fixture *self = *state;
    sheaf_type *row = struct_type(2, "n", scalar_type(SHEAF_INT32), "s", scalar_type(SHEAF_STR));
    sheaf_value *rows = value_of(sequence_type(row), "[[1, \"a\"], [2, \"b\"]]");
    sheaf_value *three = tensor_of(SHEAF_INT32, "3");
    assert_ok(sheaf_runtime_publish(self->runtime, "rows", rows));
    assert_gives(read_integer(self, "memory:rows/1/n"), "2");
    assert_gives(read_integer(self, "memory:rows/0/0"), "1");
    assert_refused(self, "memory:rows/2", "there is no item \"2\"");
    assert_refused(self, "memory:rows/0/s", "expected int32, found str");
    assert_ok(sheaf_runtime_publish(self->runtime, "rows", three));
    assert_gives(read_integer(self, "memory:rows"), "3");
    assert_ok(sheaf_runtime_publish(self->runtime, "rows", NULL));
    assert_refused(self, "memory:rows", "unknown name \"rows\"");
    assert_error(sheaf_runtime_publish(self->runtime, "a/b", three), SHEAF_INVALID, "a/b");
    sheaf_release(rows);
    sheaf_release(three);
}

static sheaf_context *context_for(size_t count, const char *scheme) {
    sheaf_context *context;
    sheaf_context_options options = {sizeof options, .scheme_count = count,
                                     .schemes = count ? &scheme : NULL};
    assert_ok(sheaf_context_create(&options, &context));
    return context;
}

static void references_in_json_need_leave(void **state) {
    const fixture *self = *state;
    static const char *const sum = "(x: {int32}@CLIENTS -> federated_sum(x))";
    static const char *const calls[][3] = {
        {"file", "(x: int32 -> x)", "{'$data': 'file:seven.json'}"},
        {"memory", "(x: <a=<int32>> -> x.a[0])", "{'a': [{'$data': 'memory:seven'}]}"},
        {"file", "(x: int32* -> sequence_sum(x))", "[0, {'$data': 'file:seven.json'}]"},
        {"memory", sum, "[0, {'$data': 'memory:seven'}]"},
        {"memory", sum, "[0, {'$data': 'child:1/memory:seven'}]"},
    };
    sheaf_value *seven = tensor_of(SHEAF_INT32, "7");
    assert_ok(sheaf_runtime_publish(self->runtime, "seven", seven));
    sheaf_executor *composing = stack_of(self->runtime, COMPOSING_STACK);
    sheaf_context *plain = context_for(0, NULL);
    for (size_t i = 0; i < SHEAF_COUNT(calls); i++) {
        sheaf_executor *stack = calls[i][1] == sum ? composing : self->stack;
        sheaf_context *leave = context_for(1, calls[i][0]);
        assert_error(sheaf_future_wait(start_program(stack, plain, calls[i][1], calls[i][2]), NULL),
                     SHEAF_INVALID, "`schemes` list");
        assert_gives(start_program(stack, leave, calls[i][1], calls[i][2]), "7");
        sheaf_release(leave);
    }
    sheaf_future *order =
        start_program(composing, plain, sum, "[{'$data': 'examples:{}#train/0'}]");
    assert_error(sheaf_future_wait(order, NULL), SHEAF_INVALID, "list \"examples\"");
    sheaf_release(plain);
    sheaf_release(composing);
    sheaf_release(seven);
}

static void the_hosts_own_references_need_none(void **state) {
    const fixture *self = *state;
    sheaf_computation *own, *sent;
    sheaf_value *reference;
    char *json;
    assert_ok(sheaf_computation_from_text(
        "(x: int32 -> cond(greater(x, 0), ( -> x + data(\"file:seven.json\", int32)), ( -> 0)))",
        &own));
    assert_ok(sheaf_value_data("file:seven.json", sheaf_type_parameter(sheaf_computation_type(own)),
                               &reference));
    assert_gives(sheaf_executor_run(self->stack, NULL, own, reference), "14");

    assert_ok(sheaf_computation_to_json(own, &json));
    assert_ok(sheaf_computation_from_json(json, &sent));
    assert_error(sheaf_future_wait(sheaf_executor_run(self->stack, NULL, sent, reference), NULL),
                 SHEAF_INVALID, "file:seven.json: a reference that came from JSON");
    sheaf_context *leave = context_for(1, "file");
    assert_gives(sheaf_executor_run(self->stack, leave, sent, reference), "14");
    void *objects[] = {leave, sent, json, reference, own};
    for (size_t i = 0; i < SHEAF_COUNT(objects); i++)
        sheaf_release(objects[i]);
}

static void only_the_branch_taken_is_read(void **state) {
    const fixture *self = *state;
    assert_runs(self->stack,
                "(p: bool -> cond(p, ( -> data(\"file:seven.json\", int32)), "
                "( -> data(\"file:absent.json\", int32))))",
                "true", "7");
}

static sheaf_future *answer_together(void *barrier, const sheaf_fetch *fetch) {
    pthread_barrier_wait(barrier);
    sheaf_value *value = NULL;
    sheaf_status status = sheaf_value_from_json(fetch->path, 1, fetch->type, &value);
    return sheaf_future_of(status, value);
}

/* There are more leaves than lanes, and none is answered until all have been asked for. */
static void leaves_are_fetched_side_by_side_off_the_lanes(void **state) {
    const fixture *self = *state;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 4);
    sheaf_backend_definition gate = {.scheme = "gate",
                                     .blocks = true,
                                     .size = sizeof(sheaf_backend_definition),
                                     .user_data = &barrier,
                                     .fetch = answer_together};
    assert_ok(sheaf_runtime_add_backend(self->runtime, &gate));
    assert_runs(self->stack, "(x: <int32,<a=int32,b=int32*>> -> x)",
                "[{'$data': 'gate:1'}, [{'$data': 'gate:2'}, [{'$data': 'gate:3'}, 9, "
                "{'$data': 'gate:4'}]]]",
                "[1, {'a': 2, 'b': [3, 9, 4]}]");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(no_uri_leaves_the_root, set_up, tear_down),
        cmocka_unit_test_setup_teardown(bad_data_is_named, set_up, tear_down),
        cmocka_unit_test_setup_teardown(published_values_have_paths, set_up, tear_down),
        cmocka_unit_test_setup_teardown(references_in_json_need_leave, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_hosts_own_references_need_none, set_up, tear_down),
        cmocka_unit_test_setup_teardown(only_the_branch_taken_is_read, set_up, tear_down),
        cmocka_unit_test_setup_teardown(leaves_are_fetched_side_by_side_off_the_lanes, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
