/* The lifetime of an event lane and of its handles. The lane runs its messages in order, so a
 * handle is opened before it is closed, whether by its owner or by the lane's stop. */
#include "actors/event_lane.h"

struct sheaf_event_lane {
    pthread_mutex_t lock;
    sheaf_lane *lane;
    bool stopped;
    sheaf_message close_all;
    sheaf_ring handles; /* only the lane touches it */
};

static void on_open(sheaf_message *message) {
    sheaf_loop_handle *handle = SHEAF_CONTAINER(message, sheaf_loop_handle, opening);
    sheaf_ring_append(&handle->owner->handles, &handle->link);
    handle->on_open(handle);
}

static void close_now(sheaf_loop_handle *handle) {
    SHEAF_ASSERT(sheaf_running_lane == handle->actor->lane && !handle->is_closed);
    handle->is_closed = true;
    sheaf_ring_leave(&handle->link);
    handle->on_close(handle);
    sheaf_release(handle);
}

static void on_close(sheaf_message *message) {
    sheaf_loop_handle *handle = SHEAF_CONTAINER(message, sheaf_loop_handle, closing);
    if (!handle->is_closed)
        close_now(handle);
    sheaf_release(handle);
}

static void close_all(sheaf_message *message) {
    sheaf_event_lane *owner = SHEAF_CONTAINER(message, sheaf_event_lane, close_all);
    while (!sheaf_ring_is_alone(&owner->handles))
        close_now(SHEAF_CONTAINER(owner->handles.next, sheaf_loop_handle, link));
}

static void destroy_event_lane(void *object) {
    sheaf_release(((sheaf_event_lane *)object)->lane);
}

sheaf_status sheaf_event_lane_create(sheaf_event_lane **out) {
    sheaf_event_lane *owner = sheaf_object_create(sizeof *owner, destroy_event_lane);
    if (!owner)
        return sheaf_no_memory();
    pthread_mutex_init(&owner->lock, NULL);
    owner->close_all.deliver = close_all;
    sheaf_ring_init(&owner->handles);
    *out = owner;
    return SHEAF_OK;
}

static sheaf_status add_under_lock(sheaf_event_lane *owner, sheaf_loop_handle *handle) {
    if (owner->stopped)
        return sheaf_shut_down();
    if (!owner->lane)
        SHEAF_TRY(sheaf_loop_lane_create(&owner->lane));
    SHEAF_TRY(sheaf_actor_create(owner->lane, &handle->actor));
    handle->owner = owner;
    handle->opening.deliver = on_open;
    handle->closing.deliver = on_close;
    sheaf_retain(handle);
    sheaf_lane_offer(owner->lane, &handle->opening);
    return SHEAF_OK;
}

sheaf_status sheaf_event_lane_add(sheaf_event_lane *owner, sheaf_loop_handle *handle) {
    pthread_mutex_lock(&owner->lock);
    sheaf_status status = add_under_lock(owner, handle);
    pthread_mutex_unlock(&owner->lock);
    return status;
}

void sheaf_loop_handle_close(sheaf_loop_handle *handle) {
    if (!handle->actor)
        return;
    sheaf_retain(handle);
    if (!sheaf_lane_offer(handle->actor->lane, &handle->closing))
        sheaf_release(handle); /* the lane is stopping, and closes it */
}

void sheaf_event_lane_stop(sheaf_event_lane *owner) {
    pthread_mutex_lock(&owner->lock);
    owner->stopped = true;
    pthread_mutex_unlock(&owner->lock);
    if (!owner->lane)
        return;
    sheaf_lane_offer(owner->lane, &owner->close_all);
    sheaf_lane_close(owner->lane);
    sheaf_lane_join(owner->lane);
}

static void release_owner(uv_handle_t *handle) {
    sheaf_release(handle->data);
}

void sheaf_uv_close(void *handle) {
    uv_close(handle, release_owner);
}
