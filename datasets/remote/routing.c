#include "datasets/remote/routing.h"

#include "actors/future.h"
#include "executors/data/references.h"
#include "executors/data/replicas.h"
#include "executors/runtime/client_failures.h"
#include "sheaf/notation.h"

/* The same text for every question, so that a site's operator has to approve it only once. */
static const char question[] = "(x: {str}@CLIENTS -> federated_map((answer: str -> answer), x))";

struct sheaf_sites {
    sheaf_executor *stack;
    sheaf_context *context;
    sheaf_computation *question;
};

static void destroy_sites(void *object) {
    sheaf_sites *sites = object;
    sheaf_release(sites->stack);
    sheaf_release(sites->context);
    sheaf_release(sites->question);
}

sheaf_status sheaf_sites_of(sheaf_executor *stack, const sheaf_context *context,
                            sheaf_sites **out) {
    sheaf_sites *sites = sheaf_object_create(sizeof *sites, destroy_sites);
    if (!sites)
        return sheaf_no_memory();
    *sites = (sheaf_sites){sheaf_retain(stack), sheaf_retain(context), NULL};
    sheaf_status status = sheaf_computation_from_text(question, &sites->question);
    if (status)
        sheaf_release(sites);
    else
        *out = sites;
    return status;
}

sheaf_status sheaf_sites_refer(const sheaf_sites *sites, const char *site, const char *uri,
                               const sheaf_type *type, sheaf_value **out) {
    return sheaf_stack_has_children(sites->stack) ? sheaf_refer_to_child(site, uri, type, out)
                                                  : sheaf_value_data(uri, type, out);
}

/* A quorum does not help here: nobody else knows the answer. */
static sheaf_future *take_answer(void *context, void *answers) {
    sheaf_status error;
    size_t client;
    if (!sheaf_context_failure(context, 0, &client, &error))
        return sheaf_future_ready(sheaf_value_item(answers, 0));
    return sheaf_future_failed(sheaf_fail(
        error->code,
        "%s; the sites together define the clients and the encoding, so all must be up to start or "
        "resume, whatever the quorum: start this one, or begin a new run without it in data.sites",
        error->message));
}

sheaf_future *sheaf_sites_ask(const sheaf_sites *sites, const char *site, const char *uri) {
    const sheaf_type *text =
        sheaf_type_parameter(sheaf_computation_type(sites->question))->federated.member;
    sheaf_value *reference, *argument = NULL;
    sheaf_context *own = NULL;
    SHEAF_TRY_ASYNC(sheaf_sites_refer(sites, site, uri, text, &reference));
    sheaf_status status = sheaf_value_federated(text, SHEAF_AT_CLIENTS, 1, &reference, &argument);
    if (!status)
        status = sheaf_context_branch(sites->context, &own);
    sheaf_future *answers = status
                                ? sheaf_future_failed(status)
                                : sheaf_executor_run(sites->stack, own, sites->question, argument);
    sheaf_future *answer = sheaf_future_then(answers, NULL, take_answer, own);
    sheaf_release(own);
    sheaf_release(argument);
    sheaf_release(reference);
    return answer;
}
