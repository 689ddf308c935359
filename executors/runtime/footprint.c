#include "executors/runtime/footprint.h"

#include "compiler/machine.h"
#include "serialization/json/body_table.h"

enum {
    NODE_BYTES = 128, /* an instruction, with its operands and its share of the types */
    FREE_NODES = 64   /* so few are like any value's bookkeeping */
};

typedef struct receipt {
    sheaf_account *account;
    size_t bytes;
} receipt;

static void refund(void *object) {
    const receipt *self = object;
    sheaf_account_credit(self->account, 0, self->bytes);
    sheaf_release(self->account);
}

/* A stack resolves more than once. A receipt is the one service that has no concern. */
static bool is_charged(const sheaf_closure *closure) {
    for (const sheaf_handler *used_time = closure->handlers; used_time; used_time = used_time->next)
        if (!used_time->capability)
            return true;
    return false;
}

static sheaf_status count_nodes(const sheaf_computation *program, size_t *out) {
    sheaf_body_table bodies = {0};
    sheaf_status status = sheaf_body_table_fill(&bodies, program);
    *out = program->count;
    for (size_t i = 0; i < bodies.entries.count; i++)
        *out += bodies.entries.items[i]->body->count;
    sheaf_body_table_clear(&bodies);
    return status;
}

static sheaf_status charge_nodes(const sheaf_request *request, size_t nodes, receipt *paid) {
    sheaf_account *account;
    SHEAF_TRY(sheaf_context_account(request->context, request->executor->runtime, &account));
    SHEAF_TRY(sheaf_annotate(sheaf_account_charge(account, 0, nodes * NODE_BYTES),
                             "a program of %zu nodes, with its calls inlined", nodes));
    *paid = (receipt){sheaf_retain(account), nodes * NODE_BYTES};
    return SHEAF_OK;
}

sheaf_status sheaf_charge_function(const sheaf_request *request, const sheaf_value *function,
                                   sheaf_value **out) {
    const sheaf_closure *closure = sheaf_closure_of(function);
    const sheaf_call_options *call_options = request->context->call_options;
    size_t nodes = 0;
    if (closure && call_options && call_options->budget && !is_charged(closure))
        SHEAF_TRY(count_nodes(closure->body, &nodes));
    if (nodes <= FREE_NODES) {
        *out = sheaf_retain(function);
        return SHEAF_OK;
    }
    receipt *paid = sheaf_object_create(sizeof *paid, refund);
    sheaf_status status = paid ? charge_nodes(request, nodes, paid) : sheaf_no_memory();
    if (!status)
        status = sheaf_attach_handler(function, 0, NULL, paid, out);
    sheaf_release(paid);
    return status;
}
