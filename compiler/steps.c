#include "compiler/steps.h"

#include "base/text.h"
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
    [SHEAF_BLANK] = sheaf_run_blank,
    [SHEAF_SUM_BY_KEY] = sheaf_run_sum_by_key,
    [SHEAF_FOLD_CLIENTS] = sheaf_run_fold_clients,
};

sheaf_status sheaf_missing_executors(unsigned capabilities) {
    static const struct {
        sheaf_capability capability;
        const char *executor, *subject;
    } rows[] = {
        {SHEAF_NEEDS_RESOLVING, "resolving", "calls and gradients"},
        {SHEAF_NEEDS_FEDERATING, "federating", "federated values"},
        {SHEAF_NEEDS_SEQUENCE, "sequence", "sequence functions"},
        {SHEAF_NEEDS_DATA, "data", "data URIs"},
    };
    sheaf_text text = {0};
    for (size_t i = 0; i < SHEAF_COUNT(rows); i++)
        if (capabilities & rows[i].capability)
            sheaf_text_printf(&text, "%s no `%s` executor, which %s need",
                              text.bytes.count ? ", and" : "the stack has", rows[i].executor,
                              rows[i].subject);
    sheaf_text_put(&text, "; add what is missing to the stack file's list");
    return sheaf_mark_safe(sheaf_text_fail(&text, SHEAF_INVALID));
}

static sheaf_status delegate(sheaf_step *step, const sheaf_handler *handlers, unsigned capability) {
    for (const sheaf_handler *handler = handlers; handler; handler = handler->next)
        if (handler->capability == capability) {
            step->handler = handler->state;
            return handler->run(step);
        }
    return sheaf_missing_executors(capability);
}

sheaf_status sheaf_step_run(sheaf_step *step, const sheaf_handler *handlers) {
    const sheaf_instruction *instruction = step->instruction;
    if (instruction->form == SHEAF_FORM_CALL)
        return sheaf_run_call(step);
    if (instruction->form == SHEAF_FORM_DATA)
        return delegate(step, handlers, SHEAF_NEEDS_DATA);
    if (instruction->form != SHEAF_FORM_INTRINSIC)
        return sheaf_missing_executors(SHEAF_NEEDS_FEDERATING);
    const sheaf_intrinsic *intrinsic = instruction->detail.intrinsic;
    if (unaided[intrinsic->id])
        return unaided[intrinsic->id](step);
    return delegate(step, handlers, intrinsic->needs);
}
