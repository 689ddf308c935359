/* Replays tests/fuzz/inputs/TARGET/NAME. A name that starts with "bad-" must be refused, and any
 * other accepted. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "sheaf/learning.h"
#include "tests/fuzz/targets/fuzz.h"
#include "tests/support/values.h"

static void replay(const fuzz_target *target, const char *path) {
    sheaf_bytes *input;
    assert_ok(sheaf_file_read(path, &input));
    printf("%s\n", path); /* for a target aborts on a fault */
    fflush(stdout);
    bool accepted = target->run((sheaf_string){input->data, input->size});
    sheaf_release(input);
    if (accepted == !!strstr(path, "/bad-"))
        fail_at(__FILE__, __LINE__, "%s: %s", path, accepted ? "accepted" : fuzz_refusal);
}

static void each_target_gives_its_kept_inputs_their_verdicts(void **state) {
    (void)state;
    for (const fuzz_target *target = fuzz_targets; target->name; target++) {
        char pattern[64];
        glob_t found;
        snprintf(pattern, sizeof pattern, "tests/fuzz/inputs/%s/*", target->name);
        assert_int_equal(glob(pattern, 0, NULL, &found), 0);
        for (size_t i = 0; i < found.gl_pathc; i++)
            replay(target, found.gl_pathv[i]);
        globfree(&found);
    }
}

static void a_path_in_an_input_stays_in_the_scratch_folder(void **state) {
    (void)state;
    char *folder = temporary_folder(), *outside = put_text(folder, "part.sheaf", "1");
    char *missing = path_in(fuzz_folder(), "missing"), text[1024];
    snprintf(text, sizeof text,
             "{\"rounds\": 1, \"data\": {\"train\": {\"format\": \"npz\", \"path\": \"input\"}}, "
             "\"model\": {\"input\": [1], \"loss\": \"mean_squared_error\", \"program\": \"%s\"}}",
             outside);
    sheaf_job *job;
    const char *path = fuzz_put("job.json", (sheaf_string){text, strlen(text)});
    assert_error(sheaf_job_load(path, 0, NULL, &job), SHEAF_INVALID, missing);
    sheaf_release(missing);
    sheaf_release(outside);
    sheaf_release(folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_target_gives_its_kept_inputs_their_verdicts),
        cmocka_unit_test(a_path_in_an_input_stays_in_the_scratch_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
