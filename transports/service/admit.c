/* Checks each value and program that a caller sends, before approval.h sees it. */
#include "computations/closure.h"
#include "executors/data/references.h"
#include "transports/service/worker.h"
#include "values/containers.h"
#include "values/reference.h"

static sheaf_status check_scheme(void *has_data, const sheaf_value *reference) {
    const char *uri = sheaf_uri_at_child(reference->data.uri);
    *(bool *)has_data |= !sheaf_uri_has_scheme(uri, "entropy");
    if (!sheaf_uri_has_scheme(uri, "memory"))
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                           "%s: a worker's memory is not open to its callers; pass the value as an "
                           "argument",
                           reference->data.uri);
}

static sheaf_status admit_function(const sheaf_worker *worker, const sheaf_closure *closure,
                                   bool *has_data) {
    SHEAF_TRY(sheaf_visit_references(closure->body, check_scheme, has_data));
    for (size_t i = 0; i < closure->count; i++)
        SHEAF_TRY(sheaf_worker_admit(worker, closure->captured[i], false, has_data));
    return SHEAF_OK;
}

/* Outside a client's member, an approved program could return the data unchanged, taking it for a
 * value that the caller supplied. */
static sheaf_status admit_reference(const sheaf_worker *worker, const sheaf_value *reference,
                                    bool is_client_data, bool *has_data) {
    SHEAF_TRY(check_scheme(has_data, reference));
    if (!worker->options.approve || is_client_data)
        return SHEAF_OK;
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "%s: this worker reads data only for approved programs, as a client's member "
        "of their argument",
        reference->data.uri);
}

/* A tensor that points into its message was not counted as it was made. */
static sheaf_status charge(sheaf_account *account, sheaf_value *tensor) {
    if (!account || !tensor->tensor.owner)
        return SHEAF_OK;
    sheaf_charged_buffer *counted;
    SHEAF_TRY(sheaf_charged_buffer_declare(account, sheaf_value_bytes(tensor), tensor->tensor.owner,
                                           &counted));
    sheaf_release(tensor->tensor.owner);
    tensor->tensor.owner = counted;
    return SHEAF_OK;
}

sheaf_status sheaf_worker_admit(const sheaf_worker *worker, sheaf_value *value, bool is_client_data,
                                bool *has_data) {
    if (value->kind == SHEAF_TENSOR)
        return charge(worker->account, value);
    if (value->kind == SHEAF_DATA)
        return admit_reference(worker, value, is_client_data, has_data);
    if (value->kind == SHEAF_FUNCTION)
        return admit_function(worker, sheaf_closure_of(value), has_data);
    sheaf_items items = sheaf_items_of(value);
    if (value->kind == SHEAF_FEDERATED)
        SHEAF_TRY(sheaf_worker_expect_clients(worker, items.count));
    for (size_t i = 0; i < items.count; i++)
        SHEAF_TRY(sheaf_worker_admit(worker, items.values[i], is_client_data, has_data));
    return SHEAF_OK;
}
