#include "executors/composing/fanout.h"

#include "executors/federated/members.h"
#include "executors/items.h"
#include "executors/runtime/runtime.h"

static void destroy_muster(void *object) {
    sheaf_muster *muster = object;
    for (size_t i = 0; i < muster->brood->count; i++) {
        sheaf_child *child = &muster->children[i];
        for (size_t j = 0; j < child->sent.count; j++) {
            sheaf_release(child->sent.items[j].value);
            sheaf_release(child->sent.items[j].content);
        }
        sheaf_free(child->sent.items);
        sheaf_release(child->context);
        sheaf_release(child->loss);
    }
    sheaf_release(muster->layout);
    sheaf_release(muster->executor);
}

/* Below a context, clients have consecutive numbers. If a child's are not, it counts from 0. */
static sheaf_status enrol(sheaf_muster *muster, const sheaf_context *whole, size_t index) {
    const sheaf_layout *layout = muster->layout;
    sheaf_child *child = &muster->children[index];
    child->stack = sheaf_workers_of(muster->executor)->items[index];
    sheaf_cohort cohort = {.known = true, .count = sheaf_layout_count(layout, index)};
    if (!cohort.count)
        return SHEAF_OK;
    if (!layout->positions)
        cohort.first = whole->cohort.first + layout->bounds->numbers[index];
    SHEAF_TRY(sheaf_context_derive(whole, cohort, &child->context));
    child->context->dispensable |= muster->quorum < muster->brood->count;
    sheaf_release(child->context->privacy.keys);
    child->context->privacy.keys = NULL;
    if (!layout->positions)
        return SHEAF_OK;
    sheaf_release(child->context->losses);
    child->context->losses = NULL;
    return sheaf_losses_part(whole->losses, whole->cohort.first, layout->positions->items[index],
                             &child->context->losses);
}

sheaf_status sheaf_muster_create(sheaf_executor *executor, const sheaf_context *context,
                                 size_t count, sheaf_value *const *values, sheaf_muster **out) {
    const sheaf_brood *brood = ((const sheaf_coordinator *)executor->state)->brood;
    sheaf_muster *muster =
        sheaf_object_create(sizeof *muster + brood->count * sizeof(sheaf_child), destroy_muster);
    if (!muster)
        return sheaf_no_memory();
    muster->executor = sheaf_retain(executor);
    muster->brood = brood;
    const sheaf_rows *keys = brood->quorum < brood->count ? context->privacy.keys : NULL;
    sheaf_status status =
        sheaf_layout_create(brood, context->cohort.count, keys, count, values, &muster->layout);
    bool needs_all = !status && context->privacy.hides_cohort && muster->layout->is_balanced;
    /* Only a child that has clients is missed. If a parent went on without this subtree, one
     * client's presence would decide whether the others in it count. */
    bool is_nested = context->privacy.hides_cohort && !context->privacy.keys;
    muster->shortfall = is_nested ? SHEAF_FAILED : SHEAF_UNAVAILABLE;
    muster->quorum = needs_all ? brood->count : brood->quorum;
    for (size_t i = 0; i < brood->count && !status; i++)
        status = enrol(muster, context, i);
    if (status)
        sheaf_release(muster);
    else
        *out = muster;
    return status;
}

size_t sheaf_child_losses(const sheaf_child *child) {
    const sheaf_context *context = child->context;
    return sheaf_losses_among(context->losses, context->cohort.first, context->cohort.count);
}

bool sheaf_child_takes_part(const sheaf_child *child) {
    return child->context && sheaf_child_losses(child) < child->context->cohort.count;
}

static sheaf_status place_zeros(const sheaf_type *member, size_t count, sheaf_value **out) {
    sheaf_value *zeros;
    SHEAF_TRY(sheaf_value_zeros(member, &zeros));
    sheaf_status status = sheaf_place_copies(member, SHEAF_AT_CLIENTS, zeros, count, out);
    sheaf_release(zeros);
    return status;
}

sheaf_status sheaf_muster_cut(const sheaf_muster *muster, size_t child, const sheaf_value *content,
                              sheaf_value **out) {
    const sheaf_shards *shards = sheaf_shards_of(content);
    if (!shards)
        return sheaf_layout_cut(muster->layout, child, content, out);
    if (!shards->contents->items[child])
        return place_zeros(sheaf_unplaced(content->function.type),
                           sheaf_layout_count(muster->layout, child), out);
    *out = sheaf_retain(shards->contents->items[child]);
    return SHEAF_OK;
}

static sheaf_status spread_part(const sheaf_layout *layout, size_t child, const sheaf_type *member,
                                const sheaf_value *part, sheaf_list *members) {
    size_t count = sheaf_layout_count(layout, child);
    sheaf_value *zeros = NULL;
    if (part && sheaf_value_count(part) != count)
        return sheaf_fail(SHEAF_FAILED, "a child gave %zu members for its %zu clients",
                          sheaf_value_count(part), count);
    if (!part && count)
        SHEAF_TRY(sheaf_value_zeros(member, &zeros));
    for (size_t i = 0; i < count; i++)
        members->items[sheaf_layout_client(layout, child, i)] =
            sheaf_retain(part ? sheaf_value_item(part, i) : zeros);
    sheaf_release(zeros);
    return SHEAF_OK;
}

sheaf_status sheaf_join_members(const sheaf_layout *layout, const sheaf_type *member,
                                const sheaf_list *parts, sheaf_value **out) {
    sheaf_list *members = sheaf_list_create(layout->clients);
    if (!members)
        return sheaf_no_memory();
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < parts->count && !status; i++)
        status = spread_part(layout, i, member, parts->items[i], members);
    if (!status)
        status = sheaf_place(member, SHEAF_AT_CLIENTS, members, out);
    sheaf_release(members);
    return status;
}

/* An object: questions that the children have yet to answer. */
typedef struct inquiry {
    sheaf_muster *muster;
    size_t quorum;
    sheaf_list *questions;
} inquiry;

static void destroy_inquiry(void *object) {
    inquiry *self = object;
    sheaf_release(self->muster);
    sheaf_release(self->questions);
}

/* A deadline that is not the call's own is a link's, whose other end hangs. */
static bool is_loss(const sheaf_child *child, sheaf_status error) {
    if (sheaf_status_code(error) != SHEAF_DEADLINE_EXCEEDED)
        return sheaf_status_code(error) == SHEAF_UNAVAILABLE;
    sheaf_status own = sheaf_context_check(child->context);
    sheaf_release(own);
    return !own;
}

static sheaf_status blame(const sheaf_muster *muster, size_t child, sheaf_status error) {
    sheaf_code code = sheaf_status_code(error);
    if (code != SHEAF_INVALID && code != SHEAF_FAILED)
        return error;
    return sheaf_annotate_safe(error, "child %s%s",
                               (const char *)muster->brood->names->items[child],
                               muster->layout->positions ? ", counting its own clients" : "");
}

static sheaf_status list_losses(const sheaf_muster *muster, size_t left, size_t quorum,
                                const char *(*message_of)(sheaf_status), char **out) {
    sheaf_text text = {0};
    for (size_t i = 0; i < muster->brood->count; i++)
        if (muster->children[i].loss)
            sheaf_text_printf(&text, "lost child %s: %s; ",
                              (const char *)muster->brood->names->items[i],
                              message_of(muster->children[i].loss));
    sheaf_text_printf(&text, "that leaves %zu of %zu children, and the quorum is %zu", left,
                      muster->brood->count, quorum);
    return sheaf_text_finish(&text, out);
}

static sheaf_status check_quorum(const sheaf_muster *muster, size_t quorum) {
    size_t left = muster->brood->count;
    for (size_t i = 0; i < muster->brood->count; i++)
        left -= muster->children[i].loss != SHEAF_OK;
    if (left >= quorum)
        return SHEAF_OK;
    char *message, *safe = NULL;
    SHEAF_TRY(list_losses(muster, left, quorum, sheaf_status_message, &message));
    sheaf_status status = list_losses(muster, left, quorum, sheaf_safe_message, &safe);
    if (!status)
        status = sheaf_error_create(muster->shortfall, message, safe);
    sheaf_release(message);
    sheaf_release(safe);
    return status;
}

static sheaf_status abandon(const sheaf_muster *muster, size_t index) {
    const sheaf_child *child = &muster->children[index];
    const char *label = muster->brood->labels->items[index];
    sheaf_log(muster->executor->runtime, SHEAF_LOG_WARNING, "going on without child %s: %s", label,
              sheaf_status_message(child->loss));
    return sheaf_losses_abandon(child->context->losses, child->context->cohort.first,
                                child->context->cohort.count, label, child->loss);
}

static sheaf_status take_answers(const inquiry *self, sheaf_list *answers) {
    sheaf_muster *muster = self->muster;
    for (size_t i = 0; i < answers->count; i++) {
        const sheaf_future *question = self->questions->items[i];
        sheaf_status error = question ? sheaf_future_outcome(question, &answers->items[i]) : NULL;
        if (error && !is_loss(&muster->children[i], error))
            return blame(muster, i, error);
        if (error) {
            sheaf_release(muster->children[i].loss);
            muster->children[i].loss = sheaf_recode(error, SHEAF_UNAVAILABLE);
        }
    }
    SHEAF_TRY(check_quorum(muster, self->quorum));
    for (size_t i = 0; i < answers->count; i++)
        if (self->questions->items[i] && muster->children[i].loss)
            SHEAF_TRY(abandon(muster, i));
    return SHEAF_OK;
}

static sheaf_future *conclude(void *state, void *unused) {
    (void)unused;
    const inquiry *self = state;
    sheaf_list *answers = sheaf_list_create(self->questions->count);
    return sheaf_future_of(answers ? take_answers(self, answers) : sheaf_no_memory(), answers);
}

/* Each question keeps its own error for `conclude`. One that none has is the gathering's. */
static sheaf_future *look_closer(void *state, sheaf_status error) {
    const inquiry *self = state;
    for (size_t i = 0; i < self->questions->count; i++)
        if (self->questions->items[i] && !sheaf_future_is_settled(self->questions->items[i]))
            return sheaf_future_failed(sheaf_retain(error));
    return sheaf_future_ready(NULL);
}

sheaf_future *sheaf_muster_gather(sheaf_muster *muster, size_t quorum, sheaf_list *questions) {
    inquiry *self = questions ? sheaf_object_create(sizeof *self, destroy_inquiry) : NULL;
    if (!self)
        return sheaf_future_of(sheaf_no_memory(), questions);
    *self = (inquiry){sheaf_retain(muster), quorum, questions};
    sheaf_list *awaited = sheaf_list_create(questions->count);
    for (size_t i = 0; awaited && i < awaited->count; i++)
        awaited->items[i] = sheaf_retain(questions->items[i]);
    sheaf_future *settled =
        sheaf_future_catch(sheaf_future_gather_list(awaited), look_closer, self);
    sheaf_future *answers = sheaf_future_then(settled, muster->executor->actor, conclude, self);
    sheaf_release(self);
    return answers;
}
