/* Job and stack files. */
#include <stdlib.h>

#include "base/text.h"
#include "sheaf/learning.h"
#include "sheaf/stack.h"
#include "tests/fuzz/targets/fuzz.h"

enum {
    ROWS = 6,
    FEATURES = 16
};

/* Small whole numbers, which serve as pixels, as tokens and as labels. */
static void put_rows(void) {
    sheaf_text text = {0};
    sheaf_text_put(&text, "y,site");
    for (int column = 0; column < FEATURES; column++)
        sheaf_text_printf(&text, ",x%d", column);
    for (int row = 0; row < ROWS; row++) {
        sheaf_text_printf(&text, "\n%d,%c", row % 2, 'a' + row % 3);
        for (int column = 0; column < FEATURES; column++)
            sheaf_text_printf(&text, ",%d", (row + column) % 4);
    }
    fuzz_put("rows.csv", (sheaf_string){text.bytes.items, text.bytes.count});
    sheaf_text_discard(&text);
}

/* A job on the first line, and then `part.sheaf`. It is taken as far as the round's computation. */
bool fuzz_job(sheaf_string input) {
    static bool has_rows;
    if (!has_rows)
        put_rows();
    has_rows = true;
    sheaf_string line = fuzz_take_line(&input);
    fuzz_put("part.sheaf", input);
    sheaf_job *job;
    if (!fuzz_affords(sheaf_job_load(fuzz_put("job.json", line), 0, NULL, &job)))
        return false;
    char *summary = NULL;
    sheaf_computation *round = NULL;
    fuzz_affords(sheaf_job_summary(job, &summary));
    bool accepted = fuzz_affords(sheaf_job_computation(job, NULL, &round));
    sheaf_release(round);
    sheaf_release(summary);
    sheaf_release(job);
    return accepted;
}

static sheaf_runtime *runtime;

static void stop_runtime(void) {
    sheaf_runtime_destroy(runtime);
}

/* The runtime has no `remote`, so no stack can open a socket. */
bool fuzz_stack(sheaf_string input) {
    if (!runtime) {
        sheaf_runtime_options options = {.size = sizeof options, .threads = 2};
        fuzz_must(sheaf_runtime_create(&options, &runtime));
        atexit(stop_runtime);
    }
    sheaf_bytes *text = fuzz_copy(input);
    sheaf_stack_config *config = NULL;
    sheaf_executor *stack = NULL;
    bool accepted = fuzz_accepts(sheaf_stack_config_parse(text->data, &config)) &&
                    fuzz_accepts(sheaf_stack_create(runtime, config, &stack));
    sheaf_release(stack);
    sheaf_release(config);
    sheaf_release(text);
    return accepted;
}
