/* Data references: values that hold a URI and a type. */
#include "values/reference.h"

#include <string.h>

#include "values/account.h"

/* A URI may be as large as a tensor, and is charged like one. */
typedef struct reference {
    sheaf_value value;
    sheaf_account *account;
    size_t size;
    char uri[];
} reference;

static void destroy_reference(void *object) {
    reference *self = object;
    sheaf_account_credit(self->account, 0, self->size);
    sheaf_release(self->account);
    sheaf_release(self->value.data.type);
}

sheaf_status sheaf_data_joined(const char *start, const char *end, const sheaf_type *type,
                               sheaf_value **out) {
    SHEAF_TRY(sheaf_type_expect_plain(type, "the type of a data reference"));
    sheaf_account *account = sheaf_entered_account;
    size_t split = strlen(start), size = split + strlen(end) + 1;
    SHEAF_TRY(sheaf_account_charge(account, 0, size));
    reference *self = sheaf_object_create_raw(sizeof *self + size, destroy_reference);
    if (!self) {
        sheaf_account_credit(account, 0, size);
        return sheaf_no_memory();
    }
    self->value = (sheaf_value){SHEAF_DATA, SHEAF_HOLDS(SHEAF_DATA), .depth = 1,
                                .data = {.type = sheaf_retain(type), .uri = self->uri}};
    self->account = sheaf_retain(account);
    self->size = size;
    memcpy(self->uri, start, split);
    memcpy(self->uri + split, end, size - split);
    if (strncmp(self->uri, "memory:", strlen("memory:")) != 0 &&
        strncmp(self->uri, "entropy:", strlen("entropy:")) != 0)
        self->value.holds |= SHEAF_HOLDS_EXTERNAL;
    *out = &self->value;
    return SHEAF_OK;
}

sheaf_status sheaf_value_data(const char *uri, const sheaf_type *type, sheaf_value **out) {
    return sheaf_data_joined(uri, "", type, out);
}

sheaf_status sheaf_data_own(const char *uri, const sheaf_type *type, sheaf_value **out) {
    SHEAF_TRY(sheaf_value_data(uri, type, out));
    (*out)->data.is_own = true;
    return SHEAF_OK;
}

sheaf_status sheaf_data_parsed(const char *uri, const sheaf_type *type, bool is_callers,
                               sheaf_value **out) {
    SHEAF_TRY(sheaf_value_data(uri, type, out));
    (*out)->holds |= is_callers ? SHEAF_HOLDS_PARSED : 0;
    return SHEAF_OK;
}
