/* Tracks the children of one call: their contexts, their parts of a value, and the quorum. */
#include "executors/composing/fanout.h"

#include "executors/federated/per_client.h"
#include "executors/runtime/runtime.h"
#include "values/containers.h"

static void destroy_fanout(void *object) {
    sheaf_fanout *fanout = object;
    for (size_t i = 0; i < fanout->config->count; i++) {
        sheaf_child *child = &fanout->children[i];
        for (size_t j = 0; j < child->sent.count; j++) {
            sheaf_release(child->sent.items[j].value);
            sheaf_release(child->sent.items[j].content);
        }
        sheaf_free(child->sent.items);
        sheaf_release(child->context);
        sheaf_release(child->loss);
    }
    sheaf_release(fanout->assigned);
    sheaf_release(fanout->executor);
}

/* Below a context, clients have consecutive numbers. If a child's are not, it counts from 0. */
static sheaf_status set_up_child(sheaf_fanout *fanout, const sheaf_context *whole, size_t index) {
    const sheaf_client_assignment *assigned = fanout->assigned;
    sheaf_child *child = &fanout->children[index];
    child->stack = sheaf_workers_of(fanout->executor)->items[index];
    sheaf_cohort cohort = {.known = true, .count = sheaf_client_assignment_count(assigned, index)};
    if (!cohort.count)
        return SHEAF_OK;
    if (!assigned->positions)
        cohort.first = whole->cohort.first + assigned->bounds->numbers[index];
    SHEAF_TRY(sheaf_context_derive(whole, cohort, &child->context));
    child->context->dispensable |= fanout->quorum < fanout->config->count;
    sheaf_release(child->context->privacy.keys);
    child->context->privacy.keys = NULL;
    if (!assigned->positions)
        return SHEAF_OK;
    sheaf_release(child->context->failures);
    child->context->failures = NULL;
    return sheaf_client_failures_part(whole->failures, whole->cohort.first,
                                      assigned->positions->items[index], &child->context->failures);
}

sheaf_status sheaf_fanout_create(sheaf_executor *executor, const sheaf_context *context,
                                 size_t count, sheaf_value *const *values, sheaf_fanout **out) {
    const sheaf_children_config *config = ((const sheaf_coordinator *)executor->state)->config;
    SHEAF_SCOPED sheaf_fanout *fanout =
        sheaf_object_create(sizeof *fanout + config->count * sizeof(sheaf_child), destroy_fanout);
    if (!fanout)
        return sheaf_no_memory();
    fanout->executor = sheaf_retain(executor);
    fanout->config = config;
    const sheaf_rows *keys = config->quorum < config->count ? context->privacy.keys : NULL;
    SHEAF_TRY(sheaf_client_assignment_create(config, context->cohort.count, keys, count, values,
                                             &fanout->assigned));
    bool needs_all = context->privacy.hides_cohort && fanout->assigned->is_balanced;
    /* Only the loss of a child that has clients is noticed. If a parent went on without this
     * subtree, one client's presence would decide whether the others in it count. */
    bool is_nested = context->privacy.hides_cohort && !context->privacy.keys;
    fanout->shortfall = is_nested ? SHEAF_FAILED : SHEAF_UNAVAILABLE;
    fanout->quorum = needs_all ? config->count : config->quorum;
    for (size_t i = 0; i < config->count; i++)
        SHEAF_TRY(set_up_child(fanout, context, i));
    *out = SHEAF_TAKE(fanout);
    return SHEAF_OK;
}

size_t sheaf_child_client_failures(const sheaf_child *child) {
    const sheaf_context *context = child->context;
    return sheaf_client_failures_among(context->failures, context->cohort.first,
                                       context->cohort.count);
}

bool sheaf_child_takes_part(const sheaf_child *child) {
    return child->context && sheaf_child_client_failures(child) < child->context->cohort.count;
}

static sheaf_status place_zeros(const sheaf_type *member, size_t count, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *zeros = NULL;
    SHEAF_TRY(sheaf_value_zeros(member, &zeros));
    return sheaf_place_copies(member, SHEAF_AT_CLIENTS, zeros, count, out);
}

sheaf_status sheaf_fanout_cut(const sheaf_fanout *fanout, size_t child, const sheaf_value *content,
                              sheaf_value **out) {
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (!shards)
        return sheaf_client_assignment_cut(fanout->assigned, child, content, out);
    if (!shards->contents->items[child])
        return place_zeros(sheaf_unplaced(content->function.type),
                           sheaf_client_assignment_count(fanout->assigned, child), out);
    *out = sheaf_retain(shards->contents->items[child]);
    return SHEAF_OK;
}

static sheaf_status spread_part(const sheaf_client_assignment *assigned, size_t child,
                                const sheaf_type *member, const sheaf_value *part,
                                sheaf_list *members) {
    size_t count = sheaf_client_assignment_count(assigned, child);
    SHEAF_SCOPED sheaf_value *zeros = NULL;
    if (part && sheaf_value_count(part) != count)
        return sheaf_fail(SHEAF_FAILED, "a child gave %zu members for its %zu clients",
                          sheaf_value_count(part), count);
    if (!part && count)
        SHEAF_TRY(sheaf_value_zeros(member, &zeros));
    for (size_t i = 0; i < count; i++)
        members->items[sheaf_client_assignment_client(assigned, child, i)] =
            sheaf_retain(part ? sheaf_value_item(part, i) : zeros);

    return SHEAF_OK;
}

sheaf_status sheaf_join_members(const sheaf_client_assignment *assigned, const sheaf_type *member,
                                const sheaf_list *parts, sheaf_value **out) {
    SHEAF_SCOPED sheaf_list *members = sheaf_list_create(assigned->clients);
    if (!members)
        return sheaf_no_memory();
    for (size_t i = 0; i < parts->count; i++)
        SHEAF_TRY(spread_part(assigned, i, member, parts->items[i], members));
    return sheaf_place_at_clients(member, members, out);
}

/* An object: requests that the children have yet to answer. */
typedef struct pending_answers {
    sheaf_fanout *fanout;
    size_t quorum;
    sheaf_list *requests;
} pending_answers;

static void destroy_pending_answers(void *object) {
    pending_answers *self = object;
    sheaf_release(self->fanout);
    sheaf_release(self->requests);
}

/* If the call's own deadline has not passed, the deadline was a link's, whose other end hangs. */
static bool is_loss(const sheaf_child *child, sheaf_status error) {
    if (sheaf_status_code(error) != SHEAF_DEADLINE_EXCEEDED)
        return sheaf_status_code(error) == SHEAF_UNAVAILABLE;
    sheaf_status own = sheaf_context_check(child->context);
    sheaf_release(own);
    return !own;
}

static sheaf_status annotate_with_child(const sheaf_fanout *fanout, size_t child,
                                        sheaf_status error) {
    sheaf_code code = sheaf_status_code(error);
    if (code != SHEAF_INVALID && code != SHEAF_FAILED)
        return error;
    return sheaf_annotate_safe(error, "child %s%s",
                               (const char *)fanout->config->names->items[child],
                               fanout->assigned->positions ? ", counting its own clients" : "");
}

static sheaf_status describe_lost_children(const sheaf_fanout *fanout, size_t left, size_t quorum,
                                           const char *(*message_of)(sheaf_status), char **out) {
    sheaf_text text = {0};
    for (size_t i = 0; i < fanout->config->count; i++)
        if (fanout->children[i].loss)
            sheaf_text_printf(&text, "lost child %s: %s; ",
                              (const char *)fanout->config->names->items[i],
                              message_of(fanout->children[i].loss));
    sheaf_text_printf(&text, "that leaves %zu of %zu children, and the quorum is %zu", left,
                      fanout->config->count, quorum);
    return sheaf_text_finish(&text, out);
}

static sheaf_status check_quorum(const sheaf_fanout *fanout, size_t quorum) {
    size_t left = fanout->config->count;
    bool is_stale = true;
    for (size_t i = 0; i < fanout->config->count; i++) {
        sheaf_status loss = fanout->children[i].loss;
        left -= loss != SHEAF_OK;
        is_stale &= !loss || loss->is_stale;
    }
    if (left >= quorum)
        return SHEAF_OK;
    SHEAF_SCOPED char *message = NULL, *safe = NULL;
    SHEAF_TRY(describe_lost_children(fanout, left, quorum, sheaf_status_message, &message));
    SHEAF_TRY(describe_lost_children(fanout, left, quorum, sheaf_safe_message, &safe));
    return sheaf_set_stale(sheaf_error_create(fanout->shortfall, message, safe), is_stale);
}

static sheaf_status abandon(const sheaf_fanout *fanout, size_t index) {
    const sheaf_child *child = &fanout->children[index];
    const char *label = fanout->config->labels->items[index];
    sheaf_log(fanout->executor->runtime, SHEAF_LOG_WARNING, "going on without child %s: %s", label,
              sheaf_status_message(child->loss));
    SHEAF_SCOPED sheaf_status loss = sheaf_redact(&fanout->executor->runtime->redactions,
                                                  SHEAF_WHOLE_VALUES, sheaf_retain(child->loss));
    return sheaf_client_failures_abandon(child->context->failures, child->context->cohort.first,
                                         child->context->cohort.count, label, loss);
}

static sheaf_status take_answers(const pending_answers *self, sheaf_list *answers) {
    SHEAF_ASSERT(sheaf_is_on_actor(self->fanout->executor->actor));
    sheaf_fanout *fanout = self->fanout;
    for (size_t i = 0; i < answers->count; i++) {
        const sheaf_future *request = self->requests->items[i];
        sheaf_status error = request ? sheaf_future_outcome(request, &answers->items[i]) : NULL;
        if (error && !is_loss(&fanout->children[i], error))
            return annotate_with_child(fanout, i, error);
        if (error) {
            sheaf_release(fanout->children[i].loss);
            fanout->children[i].loss = sheaf_recode(error, SHEAF_UNAVAILABLE);
        }
    }
    SHEAF_TRY(check_quorum(fanout, self->quorum));
    for (size_t i = 0; i < answers->count; i++)
        if (self->requests->items[i] && fanout->children[i].loss)
            SHEAF_TRY(abandon(fanout, i));
    return SHEAF_OK;
}

static sheaf_future *collect_answers(void *state, void *unused) {
    (void)unused;
    const pending_answers *self = state;
    sheaf_list *answers = sheaf_list_create(self->requests->count);
    return sheaf_future_of(answers ? take_answers(self, answers) : sheaf_no_memory(), answers);
}

/* A child's error stays in its own future, for `collect_answers`. If some future is still pending,
 * the gather itself failed, and that error is passed on. */
static sheaf_future *defer_child_errors(void *state, sheaf_status error) {
    const pending_answers *self = state;
    for (size_t i = 0; i < self->requests->count; i++)
        if (self->requests->items[i] && !sheaf_future_is_settled(self->requests->items[i]))
            return sheaf_future_failed(sheaf_retain(error));
    return sheaf_future_ready(NULL);
}

sheaf_future *sheaf_fanout_gather(sheaf_fanout *fanout, size_t quorum, sheaf_list *requests) {
    SHEAF_SCOPED pending_answers *self =
        requests ? sheaf_object_create(sizeof *self, destroy_pending_answers) : NULL;
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), requests);
    *self = (pending_answers){sheaf_retain(fanout), quorum, requests};
    sheaf_list *awaited = sheaf_list_create(requests->count);
    for (size_t i = 0; awaited && i < awaited->count; i++)
        awaited->items[i] = sheaf_retain(requests->items[i]);
    sheaf_future *settled =
        sheaf_future_catch(sheaf_future_gather_list(awaited), defer_child_errors, self);
    return sheaf_future_then(settled, fanout->executor->actor, collect_answers, self);
}
