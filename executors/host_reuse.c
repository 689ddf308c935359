/* What an executor needs to repeat a request or to keep its result: whether it may, and a key
 * that identifies the request. */
#include <string.h>

#include "computations/closure.h"
#include "executors/builtin.h"
#include "executors/data/references.h"
#include "executors/stack.h"
#include "values/containers.h"
#include "values/reference.h"

static const sheaf_closure *closure_behind(const sheaf_value *content) {
    const sheaf_value *source = sheaf_measured_function(content);
    source = source ? source : content;
    const sheaf_value *kept = sheaf_kept_function(source);
    return sheaf_closure_of(kept ? kept : source);
}

static bool has_scheme(const sheaf_value *reference, const char *scheme) {
    return sheaf_uri_has_scheme(sheaf_uri_at_child(reference->data.uri), scheme);
}

static bool may_draw_keys(const sheaf_value *content) {
    if (!content || !(content->holds & (SHEAF_HOLDS(SHEAF_FUNCTION) | SHEAF_HOLDS(SHEAF_DATA))))
        return false;
    if (content->kind == SHEAF_DATA)
        return has_scheme(content, "entropy");
    sheaf_items items = sheaf_items_of(content);
    if (content->kind == SHEAF_FUNCTION && content->function.type->kind == SHEAF_FUNCTION) {
        const sheaf_closure *closure = closure_behind(content);
        if (!closure || closure->body->reads_keys)
            return true;
        items = (sheaf_items){closure->captured, closure->count};
    }
    for (size_t i = 0; i < items.count; i++)
        if (may_draw_keys(items.values[i]))
            return true;
    return false;
}

bool sheaf_request_may_repeat(const sheaf_request *request) {
    const sheaf_context *context = request->context;
    /* A block's failure is recorded by its coordinator, after the block has ended. */
    if (request->verb != SHEAF_EMBED && !context->cohort.is_block &&
        sheaf_context_has_failures(context))
        return false;
    return request->verb != SHEAF_CALL ||
           !(context->privacy.sends_once || may_draw_keys(request->value) ||
             may_draw_keys(request->argument));
}

/* A key is written twice: to measure it, and then into `bytes`. Each part starts with its kind and
 * its length, so different requests differ. Each function gives false if there can be no key. */
typedef struct key_writer {
    char *bytes;
    size_t size, most;
} key_writer;

static bool put(key_writer *key, const void *bytes, size_t size) {
    if (size > key->most - key->size)
        return false;
    if (key->bytes && size)
        memcpy(key->bytes + key->size, bytes, size);
    key->size += size;
    return true;
}

static bool put_word(key_writer *key, uint64_t word) {
    return put(key, &word, sizeof word);
}

static bool put_run(key_writer *key, const void *bytes, size_t size) {
    return put_word(key, size) && put(key, bytes, size);
}

static bool put_text(key_writer *key, const char *text) {
    return put_run(key, text, text ? strlen(text) + 1 : 0);
}

static bool put_type(key_writer *key, const sheaf_type *type) {
    bool fits = put_word(key, type ? type->kind : UINT64_MAX);
    if (!fits || !type)
        return fits;
    switch (type->kind) {
    case SHEAF_TENSOR:
        return put_word(key, type->tensor.dtype) &&
               put_run(key, type->tensor.sizes, type->tensor.rank * sizeof(int64_t));
    case SHEAF_STRUCT:
        fits = put_word(key, type->fields.count);
        for (size_t i = 0; fits && i < type->fields.count; i++)
            fits = put_text(key, sheaf_names_at(type->fields.names, i)) &&
                   put_type(key, type->fields.types[i]);
        return fits;
    case SHEAF_SEQUENCE:
        return put_type(key, type->element);
    case SHEAF_FEDERATED:
        return put_word(key, type->federated.placement) && put_type(key, type->federated.member);
    default:
        return put_type(key, type->function.parameter) && put_type(key, type->function.result);
    }
}

static bool put_value(key_writer *key, const sheaf_value *value);
static bool put_body(key_writer *key, const sheaf_computation *body);

static bool put_detail(key_writer *key, const sheaf_instruction *step) {
    switch (step->form) {
    case SHEAF_FORM_LITERAL:
    case SHEAF_FORM_DATA:
        return put_value(key, step->detail.value);
    case SHEAF_FORM_LAMBDA:
        return put_body(key, step->detail.body);
    case SHEAF_FORM_CAPTURE:
    case SHEAF_FORM_SELECTION:
        return put_word(key, step->detail.index);
    case SHEAF_FORM_INTRINSIC:
        return put_word(key, (uintptr_t)step->detail.intrinsic);
    case SHEAF_FORM_OP: /* a host's op may have effects, and its address may be used again */
        return !sheaf_detail_object(step->form, step->detail) &&
               put_word(key, (uintptr_t)step->detail.op);
    default:
        return true;
    }
}

static bool put_body(key_writer *key, const sheaf_computation *body) {
    bool fits = !body->reads_keys && put_type(key, body->type) && put_word(key, body->count);
    for (size_t i = 0; fits && i < body->count; i++) {
        const sheaf_instruction *step = &body->instructions[i];
        fits = put_word(key, step->form) && put_type(key, step->type) && put_detail(key, step) &&
               put_run(key, step->operands, step->operand_count * sizeof *step->operands);
    }
    return fits;
}

static bool put_tensor(key_writer *key, const sheaf_value *value) {
    bool fits = put_word(key, value->tensor.dtype) &&
                put_run(key, value->tensor.sizes, value->tensor.rank * sizeof(int64_t));
    if (value->tensor.dtype != SHEAF_STR)
        return fits && put(key, value->tensor.elements, sheaf_tensor_bytes(value));
    const sheaf_string *strings = value->tensor.elements;
    for (size_t i = 0; fits && i < value->tensor.count; i++)
        fits = put_run(key, strings[i].bytes, strings[i].size);
    return fits;
}

static bool put_items(key_writer *key, sheaf_items items) {
    bool fits = put_word(key, items.count);
    for (size_t i = 0; fits && i < items.count; i++)
        fits = put_value(key, items.values[i]);
    return fits;
}

static bool put_value(key_writer *key, const sheaf_value *value) {
    if (value->holds & SHEAF_HOLDS_LAZY || !put_word(key, value->kind))
        return false;
    const sheaf_closure *closure;
    switch (value->kind) {
    case SHEAF_TENSOR:
        return put_tensor(key, value);
    case SHEAF_STRUCT: /* content's names come from its type, which the function holds */
        return put_items(key, sheaf_items_of(value));
    case SHEAF_SEQUENCE:
        return put_type(key, value->sequence.element) && put_items(key, sheaf_items_of(value));
    case SHEAF_FEDERATED:
        return put_word(key, value->federated.placement) &&
               put_value(key, value->federated.members);
    case SHEAF_DATA: /* `memory:` changes whenever the host publishes */
        return !has_scheme(value, "entropy") && !has_scheme(value, "memory") &&
               put_text(key, value->data.uri) && put_type(key, value->data.type);
    default:
        closure = closure_behind(value);
        return closure && put_body(key, closure->body) &&
               put_items(key, (sheaf_items){closure->captured, closure->count});
    }
}

static bool put_rights(key_writer *key, const sheaf_context *context) {
    const sheaf_list *schemes = context->call_options ? context->call_options->schemes : NULL;
    bool fits = put_word(key, (uintptr_t)sheaf_context_state(context)) &&
                put_text(key, sheaf_context_served_root(context)) &&
                put_word(key, schemes ? schemes->count : UINT64_MAX);
    for (size_t i = 0; fits && schemes && i < schemes->count; i++)
        fits = put_text(key, schemes->items[i]);
    return fits;
}

/* A result may lack clients that an earlier pass lost, or that the default context, which records
 * nothing, loses with a child. */
static bool may_hide_losses(const sheaf_request *request) {
    const sheaf_context *context = request->context;
    return !context->cohort.is_block && !sheaf_closure_of(request->value) &&
           (context->failures || (!context->record && request->executor->traffic->has_children));
}

static bool put_request(key_writer *key, const sheaf_request *request) {
    sheaf_cohort cohort = request->context->cohort;
    if (!put_word(key, request->verb) || !put_rights(key, request->context) ||
        !put_value(key, request->value))
        return false;
    if (request->verb == SHEAF_EMBED)
        return true;
    return !may_hide_losses(request) && put_word(key, cohort.known ? cohort.count : UINT64_MAX) &&
           put_word(key, cohort.first) && (!request->argument || put_value(key, request->argument));
}

sheaf_status sheaf_request_key(const sheaf_request *request, size_t most, sheaf_value **out) {
    key_writer measured = {.most = most};
    *out = NULL;
    if (!put_request(&measured, request))
        return SHEAF_OK;
    sheaf_account *before = sheaf_account_enter(NULL);
    sheaf_status status =
        sheaf_tensor_create(SHEAF_UINT8, 1, (int64_t[]){(int64_t)measured.size}, out);
    sheaf_account_enter(before);
    if (!status)
        put_request(&(key_writer){(*out)->tensor.elements, .most = measured.size}, request);
    return status;
}
