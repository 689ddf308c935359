#include "cli/job.h"

#include <stdlib.h>

const sheaf_option sheaf_set_option = {.name = "--set",
                                       .value = "PATH=JSON",
                                       .help = "change the job, as in model.layers[0].units=64",
                                       .repeats = true};

sheaf_status sheaf_load_job(const sheaf_arguments *arguments, sheaf_job **out) {
    const char **overrides = calloc(arguments->count + 1, sizeof *overrides);
    if (!overrides)
        return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
    size_t count = 0;
    for (size_t i = 0; i < arguments->count; i++)
        if (arguments->options[i] == &sheaf_set_option)
            overrides[count++] = arguments->values[i];
    sheaf_status status = sheaf_job_load(arguments->operand, count, overrides, out);
    free(overrides);
    return status;
}
