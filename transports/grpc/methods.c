/* Finds and starts the method that an RPC names. */
#include "transports/grpc/methods.h"

#include <string.h>

#include "transports/grpc/health.pb-c.h"

/* gRPC's standard health service. A server that can answer is serving: one that drains takes no new
 * RPCs, and tells only those that watch. */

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
    return sheaf_caller_reply(rpc->session->caller, &response.base);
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

static const sheaf_rpc_method health_methods[] = {
    {"/" HEALTH_SERVICE "/Check", &sheaf__health_request__descriptor, check, NULL},
    {"/" HEALTH_SERVICE "/Watch", &sheaf__health_request__descriptor, watch, &not_serving},
    {0},
};

static void destroy_session(void *object) {
    sheaf_caller_session *session = object;
    sheaf_id_map_clear(&session->executors);
    sheaf_release(session->caller);
}

sheaf_status sheaf_caller_session_create(sheaf_worker *worker, sheaf_caller_session **out) {
    SHEAF_SCOPED sheaf_caller_session *session =
        sheaf_object_create(sizeof *session, destroy_session);
    if (!session)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_caller_create(worker, &session->caller));
    *out = SHEAF_TAKE(session);
    return SHEAF_OK;
}

void sheaf_rpc_clear(sheaf_rpc *rpc) {
    sheaf_release(rpc->session);
    sheaf_release(rpc->context);
    sheaf_release(rpc->request);
}

const sheaf_rpc_method *sheaf_rpc_method_at(const uint8_t *path, size_t size) {
    static const sheaf_rpc_method own[] = {{.path = SHEAF_WORKER_PATH}, {0}};
    static const sheaf_rpc_method *const services[] = {own, sheaf_group_methods, health_methods};
    for (size_t i = 0; i < SHEAF_COUNT(services); i++)
        for (const sheaf_rpc_method *method = services[i]; method->path; method++)
            if (sheaf_header_is(path, size, method->path))
                return method;
    return NULL;
}

static void drop_request(sheaf_rpc *rpc) {
    sheaf_release(rpc->request);
    rpc->request = NULL;
}

static sheaf_future *serve(void *state, void *unused) {
    (void)unused;
    sheaf_rpc *rpc = state;
    SHEAF_SCOPED void *request = NULL;
    SHEAF_TRY_ASYNC(sheaf_context_check(rpc->context));
    sheaf_account *account = rpc->session->caller->worker->account;
    SHEAF_TRY_ASYNC(
        sheaf_charged_buffer_unpack(account, rpc->method->descriptor, rpc->request, &request));
    drop_request(rpc);
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_future *reply = rpc->method->serve(rpc, request);
    sheaf_account_enter(before);
    return reply;
}

sheaf_future *sheaf_rpc_start(sheaf_rpc *rpc) {
    if (rpc->method->serve)
        return sheaf_actor_run(rpc->session->caller->actor, serve, rpc);
    sheaf_future *reply = sheaf_caller_answer(rpc->session->caller, rpc->request);
    drop_request(rpc);
    return reply;
}
