#include "compiler/steps.h"

#include "computations/intrinsic.h"

static sheaf_status refuse_grad(sheaf_step *step) {
    (void)step;
    return sheaf_fail(SHEAF_INVALID, "grad: its function must be known before the program runs");
}

static sheaf_status (*const unaided[SHEAF_INTRINSIC_COUNT])(sheaf_step *step) = {
    [SHEAF_GRAD] = refuse_grad,
    [SHEAF_COND] = sheaf_run_cond,
    [SHEAF_ITERATE] = sheaf_run_iterate,
    [SHEAF_WHILE_LOOP] = sheaf_run_while_loop,
    [SHEAF_SUM_BY_KEY] = sheaf_run_sum_by_key,
    [SHEAF_FOLD_CLIENTS] = sheaf_run_fold_clients,
};

static const char *const executor_names[] = {
    [SHEAF_NEEDS_RESOLVING] = "resolving",
    [SHEAF_NEEDS_FEDERATING] = "federating",
    [SHEAF_NEEDS_SEQUENCE] = "sequence",
    [SHEAF_NEEDS_DATA] = "data",
};

static sheaf_status delegate(sheaf_step *step, const sheaf_service *services, unsigned concern,
                             const char *what) {
    for (const sheaf_service *service = services; service; service = service->next)
        if (service->concern == concern) {
            step->service = service->state;
            return service->run(step);
        }
    return sheaf_fail(SHEAF_INVALID, "%s needs the %s executor, which the stack lacks", what,
                      executor_names[concern]);
}

sheaf_status sheaf_step_run(sheaf_step *step, const sheaf_service *services) {
    const sheaf_instruction *instruction = step->instruction;
    if (instruction->form == SHEAF_FORM_CALL)
        return sheaf_run_call(step);
    if (instruction->form == SHEAF_FORM_DATA)
        return delegate(step, services, SHEAF_NEEDS_DATA, "a data reference");
    if (instruction->form != SHEAF_FORM_INTRINSIC)
        return delegate(step, NULL, SHEAF_NEEDS_FEDERATING, "a federated value");
    const sheaf_intrinsic *intrinsic = instruction->detail.intrinsic;
    if (unaided[intrinsic->id])
        return unaided[intrinsic->id](step);
    return delegate(step, services, intrinsic->needs, intrinsic->name);
}
