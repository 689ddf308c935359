/* What a reply says of a call: its result, which is checked, or its error. */
#include "importers/tff/convert.h"
#include "transports/service/peer.h"
#include "transports/service/protocol.h"
#include "transports/service/wire_context.h"

static sheaf_status check_leaves(sheaf_value *const *leaves, const sheaf_type *type) {
    if (type->kind != SHEAF_STRUCT)
        return sheaf_stays_at_worker(type) ? SHEAF_OK : sheaf_value_check(*leaves, type);
    for (size_t i = 0; i < type->fields.count; i++)
        SHEAF_TRY(check_leaves(leaves + type->fields.first_leaf[i], type->fields.types[i]));
    return SHEAF_OK;
}

/* A worker is trusted no further than its answer's type. A reference would be followed here. */
static sheaf_status check_result(const sheaf_remote_call *self, const sheaf_value *result) {
    if (result->holds & SHEAF_HOLDS(SHEAF_DATA))
        return sheaf_fail(SHEAF_FAILED, "it refers to data");
    if (!self->is_whole) {
        if (result->kind != SHEAF_STRUCT || result->fields.count != self->type->leaf_count)
            return sheaf_fail(SHEAF_FAILED, "it lacks the leaves of %s",
                              sheaf_label(self->type).text);
        return check_leaves(result->fields.values, self->type);
    }
    SHEAF_TRY(sheaf_value_check(result, self->type));
    sheaf_cohort cohort = self->context->cohort;
    bool is_per_client =
        self->type->kind == SHEAF_FEDERATED && self->type->federated.placement == SHEAF_AT_CLIENTS;
    if (is_per_client && cohort.known && sheaf_value_count(result) != cohort.count)
        return sheaf_fail(SHEAF_FAILED, "it has %zu members for %zu clients",
                          sheaf_value_count(result), cohort.count);
    return SHEAF_OK;
}

static sheaf_status read_result(const sheaf_remote_call *self, const Sheaf__Value *message,
                                sheaf_value **out) {
    sheaf_value *result;
    SHEAF_TRY(sheaf_value_from_proto(NULL, message, &result));
    return sheaf_value_finish(result, check_result(self, result), out);
}

static sheaf_status read_failure(const sheaf_link *link, const Sheaf__Failure *failure) {
    sheaf_status error = sheaf_failure_read(failure);
    bool is_named_above =
        link->is_namesake && (error->code == SHEAF_INVALID || error->code == SHEAF_FAILED);
    return is_named_above ? error : sheaf_annotate_safe(error, "%s", link->name);
}

sheaf_status sheaf_remote_call_outcome(const sheaf_remote_call *remote_call,
                                       const Sheaf__Reply *reply, sheaf_value **out) {
    const sheaf_link *link = remote_call->peer->link;
    if (reply->failure)
        return read_failure(link, reply->failure);
    SHEAF_TRY(sheaf_client_failures_read(remote_call->context, link->name, reply));
    return sheaf_annotate(sheaf_recode(read_result(remote_call, reply->result, out), SHEAF_FAILED),
                          "%s: a bad result", link->name);
}
