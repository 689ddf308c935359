#include "transports/grpc/methods.h"

static void destroy_caller_session(void *object) {
    sheaf_caller_session *caller_session = object;
    sheaf_id_map_clear(&caller_session->executors);
    sheaf_release(caller_session->caller);
}

sheaf_status sheaf_caller_session_create(sheaf_worker *worker, sheaf_caller_session **out) {
    sheaf_caller_session *caller_session =
        sheaf_object_create(sizeof *caller_session, destroy_caller_session);
    sheaf_status status =
        caller_session ? sheaf_caller_create(worker, &caller_session->caller) : sheaf_no_memory();
    if (status)
        sheaf_release(caller_session);
    else
        *out = caller_session;
    return status;
}

void sheaf_rpc_clear(sheaf_rpc *rpc) {
    sheaf_release(rpc->caller_session);
    sheaf_release(rpc->context);
    sheaf_release(rpc->request);
}

const sheaf_rpc_method *sheaf_rpc_method_at(const uint8_t *path, size_t size) {
    static const sheaf_rpc_method own[] = {{.path = SHEAF_WORKER_PATH}, {0}};
    static const sheaf_rpc_method *const services[] = {own, sheaf_group_methods,
                                                       sheaf_health_methods};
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
    void *request;
    SHEAF_TRY_ASYNC(sheaf_context_check(rpc->context));
    sheaf_account *account = rpc->caller_session->caller->worker->account;
    SHEAF_TRY_ASYNC(
        sheaf_charged_buffer_unpack(account, rpc->method->descriptor, rpc->request, &request));
    drop_request(rpc);
    sheaf_account *before = sheaf_account_enter(account);
    sheaf_future *reply = rpc->method->serve(rpc, request);
    sheaf_account_enter(before);
    sheaf_release(request);
    return reply;
}

sheaf_future *sheaf_rpc_start(sheaf_rpc *rpc) {
    if (rpc->method->serve)
        return sheaf_actor_run(rpc->caller_session->caller->actor, serve, rpc);
    sheaf_future *reply = sheaf_caller_answer(rpc->caller_session->caller, rpc->request);
    drop_request(rpc);
    return reply;
}
