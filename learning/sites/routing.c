#include "learning/sites/routing.h"

#include "executors/federated/homes.h"
#include "executors/losses.h"
#include "executors/origins.h"
#include "sheaf/notation.h"

/* The same text for every question, so that a site's operator has to approve it only once. */
static const char question[] = "(x: {str}@CLIENTS -> federated_map((answer: str -> answer), x))";

typedef struct routes {
    sheaf_sites sites;
    sheaf_executor *stack;
    sheaf_context *context;
    sheaf_computation *question;
} routes;

static void destroy_routes(void *object) {
    routes *self = object;
    sheaf_release(self->stack);
    sheaf_release(self->context);
    sheaf_release(self->question);
}

static sheaf_status refer(const sheaf_sites *sites, const char *site, const char *uri,
                          const sheaf_type *type, sheaf_value **out) {
    bool has_children = sheaf_stack_has_children(((const routes *)sites)->stack);
    return has_children ? sheaf_refer_to_child(site, uri, type, out)
                        : sheaf_value_data(uri, type, out);
}

/* A quorum does not help here: nobody else knows the answer. */
static sheaf_status await_answer(const routes *self, const sheaf_context *context,
                                 const sheaf_value *argument, sheaf_value **out) {
    sheaf_value *answers;
    SHEAF_TRY(sheaf_future_wait(sheaf_executor_run(self->stack, context, self->question, argument),
                                &answers));
    sheaf_status error = SHEAF_OK;
    size_t client;
    if (!sheaf_context_failure(context, 0, &client, &error))
        *out = sheaf_retain(sheaf_value_item(answers, 0));
    sheaf_release(answers);
    return sheaf_annotate(sheaf_retain(error), "every site must be there when a job starts");
}

static sheaf_status ask(const sheaf_sites *sites, const char *site, const char *uri,
                        sheaf_value **out) {
    const routes *self = (const routes *)sites;
    const sheaf_type *text =
        sheaf_type_parameter(sheaf_computation_type(self->question))->federated.member;
    sheaf_value *reference, *argument = NULL;
    sheaf_context *own = NULL;
    SHEAF_TRY(refer(sites, site, uri, text, &reference));
    sheaf_status status = sheaf_value_federated(text, SHEAF_AT_CLIENTS, 1, &reference, &argument);
    if (!status)
        status = sheaf_context_branch(self->context, &own);
    if (!status)
        status = await_answer(self, own, argument, out);
    sheaf_release(own);
    sheaf_release(argument);
    sheaf_release(reference);
    return status;
}

sheaf_status sheaf_sites_of(sheaf_executor *stack, const sheaf_context *context,
                            sheaf_sites **out) {
    routes *self = sheaf_object_create(sizeof *self, destroy_routes);
    if (!self)
        return sheaf_no_memory();
    *self = (routes){{refer, ask}, sheaf_retain(stack), sheaf_retain(context), NULL};
    sheaf_status status = sheaf_computation_from_text(question, &self->question);
    if (status)
        sheaf_release(self);
    else
        *out = &self->sites;
    return status;
}
