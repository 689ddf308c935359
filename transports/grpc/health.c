/* gRPC's standard health service. A server that can answer is serving: one that drains takes no new
 * RPCs, and tells only those that watch. */
#include <string.h>

#include "transports/grpc/health.pb-c.h"
#include "transports/grpc/methods.h"

#define HEALTH_SERVICE "grpc.health.v1.Health"

static bool is_served(const char *name) {
    static const char *const names[] = {"", SHEAF_GROUP_SERVICE, SHEAF_WORKER_SERVICE,
                                        HEALTH_SERVICE};
    for (size_t i = 0; i < SHEAF_COUNT(names); i++)
        if (!strcmp(name, names[i]))
            return true;
    return false;
}

static sheaf_future *watch(sheaf_rpc *rpc, void *message) {
    const Sheaf__HealthRequest *request = message;
    Sheaf__HealthResponse response = SHEAF__HEALTH_RESPONSE__INIT;
    response.status = is_served(request->service) ? SHEAF__HEALTH_RESPONSE__STATUS__SERVING
                                                  : SHEAF__HEALTH_RESPONSE__STATUS__SERVICE_UNKNOWN;
    return sheaf_caller_reply(rpc->caller_session->caller, &response.base);
}

static sheaf_future *check(sheaf_rpc *rpc, void *message) {
    const Sheaf__HealthRequest *request = message;
    if (is_served(request->service))
        return watch(rpc, message);
    rpc->code = SHEAF_GRPC_NOT_FOUND;
    return sheaf_future_failed(
        sheaf_fail(SHEAF_INVALID, "there is no service \"%s\"", request->service));
}

static const char not_serving_packed[] = {1 << 3, SHEAF__HEALTH_RESPONSE__STATUS__NOT_SERVING};
static const sheaf_bytes not_serving = {(char *)not_serving_packed, sizeof not_serving_packed};

const sheaf_rpc_method sheaf_health_methods[] = {
    {"/" HEALTH_SERVICE "/Check", &sheaf__health_request__descriptor, check, NULL},
    {"/" HEALTH_SERVICE "/Watch", &sheaf__health_request__descriptor, watch, &not_serving},
    {0},
};
