/* `blank` is a step and no op, since a plan knows its shapes before it has any elements. */
#include "compiler/steps.h"

sheaf_status sheaf_run_blank(sheaf_step *step) {
    const sheaf_value *list = step->inputs[0];
    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < list->tensor.count; i++)
        sizes[i] = sheaf_integer_at(list->tensor.dtype, list->tensor.elements, i);
    sheaf_status status =
        sheaf_value_tensor(SHEAF_BOOL, list->tensor.count, sizes, NULL, step->outputs);
    return status ? sheaf_recode(sheaf_annotate(status, "blank"), SHEAF_FAILED) : SHEAF_OK;
}
