/* Claims: the content that a call gives before it has been answered. */
#include "transports/service/peer.h"

static const sheaf_function_class claim_class = {"remote value"};

static void destroy_claim(void *object) {
    sheaf_release(((sheaf_claim *)object)->errand);
}

const sheaf_claim *sheaf_claim_of(const sheaf_value *content) {
    return sheaf_function_state(content, &claim_class);
}

/* A function value is the one kind that is opaque to every other executor. */
static sheaf_status make_claims(const sheaf_errand *errand, const sheaf_type *type, size_t first,
                                sheaf_value **out) {
    sheaf_status status = SHEAF_OK;
    if (type->kind == SHEAF_STRUCT) {
        sheaf_value *fields;
        SHEAF_TRY(sheaf_struct_begin(type->fields.count, type->fields.names, &fields));
        for (size_t i = 0; i < type->fields.count && !status; i++)
            status = make_claims(errand, type->fields.types[i], first + type->fields.first_leaf[i],
                                 &fields->fields.values[i]);
        return sheaf_struct_finish(fields, status, out);
    }
    sheaf_claim *claim = sheaf_object_create(sizeof *claim, destroy_claim);
    if (!claim)
        return sheaf_no_memory();
    *claim = (sheaf_claim){sheaf_retain(errand), first};
    status = sheaf_function_create(type, &claim_class, claim, out);
    sheaf_release(claim);
    return status;
}

sheaf_status sheaf_errand_claims(const sheaf_errand *errand, sheaf_value **out) {
    return make_claims(errand, errand->type, 0, out);
}
