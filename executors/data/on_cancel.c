/* Tells a backend that nobody waits for its fetch. A promise stands for the backend's answer, and
 * is guarded as the fetch is: if the guard fails first, the callback runs. */
#include "executors/data/backend.h"
#include "executors/data/fetch_group.h"

typedef struct callback {
    void (*cancel)(void *state);
    void *state;
} callback;

static void destroy_callback(void *object) {
    sheaf_release(((callback *)object)->state);
}

static sheaf_future *call_back(void *state, sheaf_status error) {
    (void)error;
    const callback *self = state;
    self->cancel(self->state);
    return sheaf_future_ready(NULL);
}

sheaf_status sheaf_fetch_on_cancel(const sheaf_fetch *fetch, void (*cancel)(void *state),
                                   const void *state) {
    sheaf_whole_fetch *whole = (sheaf_whole_fetch *)fetch;
    if (!cancel)
        return sheaf_fail(SHEAF_INVALID, "sheaf_fetch_on_cancel needs a function to call");
    if (!whole->answered)
        SHEAF_TRY(sheaf_promise_create(&whole->answered));
    SHEAF_SCOPED callback *self = sheaf_object_create(sizeof *self, destroy_callback);
    if (!self)
        return sheaf_no_memory();
    *self = (callback){cancel, sheaf_retain(state)};
    sheaf_future *guarded =
        sheaf_fetch_guard(whole->grouped, whole->runtime, sheaf_promise_future(whole->answered));
    if (sheaf_future_is_settled(guarded) && sheaf_status_code(guarded->error) == SHEAF_NO_MEMORY) {
        sheaf_release(guarded);
        return sheaf_no_memory();
    }
    SHEAF_SCOPED sheaf_future *watch = sheaf_future_catch(guarded, call_back, self);
    return sheaf_future_is_settled(watch) ? sheaf_retain(watch->error) : SHEAF_OK;
}

static sheaf_future *note_result(void *answered, void *result) {
    sheaf_promise_settle(answered, SHEAF_OK, NULL);
    return sheaf_future_ready(result);
}

static sheaf_future *note_error(void *answered, sheaf_status error) {
    sheaf_promise_settle(answered, SHEAF_OK, NULL);
    return sheaf_future_failed(sheaf_retain(error));
}

sheaf_future *sheaf_fetch_answered(sheaf_whole_fetch *fetch, sheaf_future *answer) {
    SHEAF_SCOPED sheaf_promise *answered = fetch->answered;
    if (!answered)
        return answer;
    return sheaf_future_then(sheaf_future_catch(answer, note_error, answered), NULL, note_result,
                             answered);
}
