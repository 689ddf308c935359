/* Remote references: the content that a call gives before it has been answered. */
#include "transports/service/peer.h"

static const sheaf_function_class remote_ref_class = {"remote value"};

static void destroy_remote_ref(void *object) {
    sheaf_release(((sheaf_remote_ref *)object)->remote_call);
}

const sheaf_remote_ref *sheaf_remote_ref_of(const sheaf_value *content) {
    return sheaf_function_state(content, &remote_ref_class);
}

/* A function value is the one kind that is opaque to every other executor. */
static sheaf_status make_remote_refs(const sheaf_remote_call *remote_call, const sheaf_type *type,
                                     size_t first, sheaf_value **out) {
    sheaf_status status = SHEAF_OK;
    if (type->kind == SHEAF_STRUCT) {
        sheaf_value *fields;
        SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &fields));
        for (size_t i = 0; i < type->fields.count && !status; i++)
            status =
                make_remote_refs(remote_call, type->fields.types[i],
                                 first + type->fields.first_leaf[i], &fields->fields.values[i]);
        return sheaf_struct_finish(fields, status, out);
    }
    sheaf_remote_ref *ref = sheaf_object_create(sizeof *ref, destroy_remote_ref);
    if (!ref)
        return sheaf_no_memory();
    *ref = (sheaf_remote_ref){sheaf_retain(remote_call), first};
    status = sheaf_function_create(type, &remote_ref_class, ref, out);
    sheaf_release(ref);
    return status;
}

sheaf_status sheaf_remote_call_remote_refs(const sheaf_remote_call *remote_call,
                                           sheaf_value **out) {
    return make_remote_refs(remote_call, remote_call->type, 0, out);
}
