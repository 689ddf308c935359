/* The lane takes its turns in order: a loop handle arrives before it departs, and before the sweep.
 */
#include "actors/network.h"

struct sheaf_network_lane {
    pthread_mutex_t lock;
    sheaf_lane *lane;
    bool stopped;
    sheaf_message sweep;
    sheaf_ring loop_handles; /* only the lane touches it */
};

static void arrive(sheaf_message *message) {
    sheaf_loop_handle *loop_handle = SHEAF_CONTAINER(message, sheaf_loop_handle, arrival);
    sheaf_ring_append(&loop_handle->network->loop_handles, &loop_handle->link);
    loop_handle->arrive(loop_handle);
}

static void see_off(sheaf_loop_handle *loop_handle) {
    loop_handle->has_departed = true;
    sheaf_ring_leave(&loop_handle->link);
    loop_handle->depart(loop_handle);
    sheaf_release(loop_handle);
}

static void depart(sheaf_message *message) {
    sheaf_loop_handle *loop_handle = SHEAF_CONTAINER(message, sheaf_loop_handle, departure);
    if (!loop_handle->has_departed)
        see_off(loop_handle);
    sheaf_release(loop_handle);
}

static void sweep(sheaf_message *message) {
    sheaf_network_lane *network = SHEAF_CONTAINER(message, sheaf_network_lane, sweep);
    while (!sheaf_ring_is_alone(&network->loop_handles))
        see_off(SHEAF_CONTAINER(network->loop_handles.next, sheaf_loop_handle, link));
}

static void destroy_network(void *object) {
    sheaf_release(((sheaf_network_lane *)object)->lane);
}

sheaf_status sheaf_network_lane_create(sheaf_network_lane **out) {
    sheaf_network_lane *network = sheaf_object_create(sizeof *network, destroy_network);
    if (!network)
        return sheaf_no_memory();
    pthread_mutex_init(&network->lock, NULL);
    network->sweep.deliver = sweep;
    sheaf_ring_init(&network->loop_handles);
    *out = network;
    return SHEAF_OK;
}

static sheaf_status admit_under_lock(sheaf_network_lane *network, sheaf_loop_handle *loop_handle) {
    if (network->stopped)
        return sheaf_shut_down();
    if (!network->lane)
        SHEAF_TRY(sheaf_loop_lane_create(&network->lane));
    SHEAF_TRY(sheaf_actor_create(network->lane, &loop_handle->actor));
    loop_handle->network = network;
    loop_handle->arrival.deliver = arrive;
    loop_handle->departure.deliver = depart;
    sheaf_retain(loop_handle);
    sheaf_lane_offer(network->lane, &loop_handle->arrival);
    return SHEAF_OK;
}

sheaf_status sheaf_network_lane_admit(sheaf_network_lane *network, sheaf_loop_handle *loop_handle) {
    pthread_mutex_lock(&network->lock);
    sheaf_status status = admit_under_lock(network, loop_handle);
    pthread_mutex_unlock(&network->lock);
    return status;
}

void sheaf_loop_handle_dismiss(sheaf_loop_handle *loop_handle) {
    if (!loop_handle->actor)
        return;
    sheaf_retain(loop_handle);
    if (!sheaf_lane_offer(loop_handle->actor->lane, &loop_handle->departure))
        sheaf_release(loop_handle); /* the sweep sees it off */
}

void sheaf_network_lane_stop(sheaf_network_lane *network) {
    pthread_mutex_lock(&network->lock);
    network->stopped = true;
    pthread_mutex_unlock(&network->lock);
    if (!network->lane)
        return;
    sheaf_lane_offer(network->lane, &network->sweep);
    sheaf_lane_close(network->lane);
    sheaf_lane_join(network->lane);
}

static void release_owner(uv_handle_t *handle) {
    sheaf_release(handle->data);
}

void sheaf_close_handle(void *handle) {
    uv_close(handle, release_owner);
}
