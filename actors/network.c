/* The lane takes its turns in order: a resident arrives before it departs, and before the sweep. */
#include "actors/network.h"

struct sheaf_network_lane {
    pthread_mutex_t lock;
    sheaf_lane *lane;
    bool stopped;
    sheaf_message sweep;
    sheaf_ring residents; /* only the lane touches it */
};

static void arrive(sheaf_message *message) {
    sheaf_resident *resident = SHEAF_CONTAINER(message, sheaf_resident, arrival);
    sheaf_ring_append(&resident->network->residents, &resident->link);
    resident->arrive(resident);
}

static void see_off(sheaf_resident *resident) {
    resident->has_departed = true;
    sheaf_ring_leave(&resident->link);
    resident->depart(resident);
    sheaf_release(resident);
}

static void depart(sheaf_message *message) {
    sheaf_resident *resident = SHEAF_CONTAINER(message, sheaf_resident, departure);
    if (!resident->has_departed)
        see_off(resident);
    sheaf_release(resident);
}

static void sweep(sheaf_message *message) {
    sheaf_network_lane *network = SHEAF_CONTAINER(message, sheaf_network_lane, sweep);
    while (!sheaf_ring_is_alone(&network->residents))
        see_off(SHEAF_CONTAINER(network->residents.next, sheaf_resident, link));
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
    sheaf_ring_init(&network->residents);
    *out = network;
    return SHEAF_OK;
}

static sheaf_status admit_under_lock(sheaf_network_lane *network, sheaf_resident *resident) {
    if (network->stopped)
        return sheaf_shut_down();
    if (!network->lane)
        SHEAF_TRY(sheaf_loop_lane_create(&network->lane));
    SHEAF_TRY(sheaf_actor_create(network->lane, &resident->actor));
    resident->network = network;
    resident->arrival.deliver = arrive;
    resident->departure.deliver = depart;
    sheaf_retain(resident);
    sheaf_lane_offer(network->lane, &resident->arrival);
    return SHEAF_OK;
}

sheaf_status sheaf_network_lane_admit(sheaf_network_lane *network, sheaf_resident *resident) {
    pthread_mutex_lock(&network->lock);
    sheaf_status status = admit_under_lock(network, resident);
    pthread_mutex_unlock(&network->lock);
    return status;
}

void sheaf_resident_dismiss(sheaf_resident *resident) {
    if (!resident->actor)
        return;
    sheaf_retain(resident);
    if (!sheaf_lane_offer(resident->actor->lane, &resident->departure))
        sheaf_release(resident); /* the sweep sees it off */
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
