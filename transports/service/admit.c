/* What a worker accepts from a caller. Every value and program passes through here. */
#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "computations/closure.h"
#include "executors/data/description.h"
#include "executors/federated/homes.h"
#include "executors/items.h"
#include "executors/references.h"
#include "sheaf/notation.h"
#include "transports/service/worker.h"
#include "values/reference.h"

static sheaf_status check_scheme(void *has_data, const sheaf_value *reference) {
    const char *uri = sheaf_uri_at_child(reference->data.uri);
    *(bool *)has_data |= !sheaf_uri_has_scheme(uri, "entropy");
    if (!sheaf_uri_has_scheme(uri, "memory"))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s: a worker's memory is not open to its callers; pass the value as an "
                      "argument",
                      reference->data.uri);
}

/* Takes `text`. */
static sheaf_status seek_approval(const sheaf_server_options *options, char *text) {
    char hash[2 * SHA256_DIGEST_LENGTH + 1];
    unsigned char digest[SHA256_DIGEST_LENGTH];
    bool hashed = SHA256((const unsigned char *)text, strlen(text), digest);
    for (size_t i = 0; hashed && i < sizeof digest; i++)
        snprintf(hash + 2 * i, sizeof "ff", "%02x", digest[i]);
    sheaf_status status =
        hashed ? options->approve(options->user_data, hash, text) : sheaf_no_memory();
    sheaf_release(text);
    return status;
}

/* The text is the worker's own rendering of what it would run, so what its operator reads is what
 * they approve, however the caller spelled it. */
static sheaf_status approve_program(const sheaf_server_options *options,
                                    const sheaf_computation *program) {
    if (program->capture_count)
        return sheaf_fail(SHEAF_INVALID,
                          "this worker runs only approved programs, and a function "
                          "that has captured values cannot be one; pass them as its argument");
    char *text;
    SHEAF_TRY(sheaf_computation_to_text(program, &text));
    return seek_approval(options, text);
}

static sheaf_status admit_function(const sheaf_worker *worker, const sheaf_closure *closure,
                                   bool *has_data) {
    SHEAF_TRY(sheaf_visit_references(closure->body, check_scheme, has_data));
    if (worker->options.approve)
        SHEAF_TRY(approve_program(&worker->options, closure->body));
    for (size_t i = 0; i < closure->count; i++)
        SHEAF_TRY(sheaf_worker_admit(worker, closure->captured[i], false, has_data));
    return SHEAF_OK;
}

/* Anywhere but in a client's member, an approved program would hand back as it is what it takes for
 * the caller's own. */
static sheaf_status admit_reference(const sheaf_worker *worker, const sheaf_value *reference,
                                    bool is_client_data, bool *has_data) {
    SHEAF_TRY(check_scheme(has_data, reference));
    if (!worker->options.approve)
        return SHEAF_OK;
    if (!is_client_data)
        return sheaf_fail(
            SHEAF_INVALID,
            "%s: this worker reads data only for approved programs, as a client's member "
            "of their argument",
            reference->data.uri);
    char *text;
    SHEAF_TRY(sheaf_describe_reference(worker->stack->runtime, reference, &text));
    return seek_approval(&worker->options, text);
}

/* A tensor that points into its message was not counted as it was made. */
static sheaf_status charge(sheaf_account *account, sheaf_value *tensor) {
    if (!account || !tensor->tensor.owner)
        return SHEAF_OK;
    sheaf_parcel *counted;
    SHEAF_TRY(
        sheaf_parcel_declare(account, sheaf_value_bytes(tensor), tensor->tensor.owner, &counted));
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
