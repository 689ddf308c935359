/* Job and stack files. */
#include "base/text.h"
#include "sheaf/learning.h"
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
    bool accepted = fuzz_affords(sheaf_job_computation(job, NULL, NULL, &round));
    sheaf_release(round);
    sheaf_release(summary);
    sheaf_release(job);
    return accepted;
}

bool fuzz_stack(sheaf_string input) {
    sheaf_bytes *text = fuzz_copy(input);
    sheaf_executor *stack = NULL;
    bool accepted = fuzz_accepts(fuzz_stack_create(text->data, &stack));
    sheaf_release(stack);
    sheaf_release(text);
    return accepted;
}
