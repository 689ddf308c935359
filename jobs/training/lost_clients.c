#include "jobs/training/lost_clients.h"

#include "executors/runtime/context.h"

sheaf_status sheaf_leave_out_lost(const sheaf_context *context, sheaf_rows *clients,
                                  sheaf_value **result) {
    if (!sheaf_client_failures_among(context->record, 0, clients->count))
        return SHEAF_OK;
    sheaf_value *left;
    SHEAF_TRY(sheaf_context_survivors(context, *result, &left));
    sheaf_release(*result);
    *result = left;
    size_t count = 0;
    for (size_t i = 0; i < clients->count; i++)
        if (!sheaf_client_failures_among(context->record, i, 1))
            clients->numbers[count++] = clients->numbers[i];
    clients->count = count;
    return SHEAF_OK;
}

sheaf_status sheaf_list_lost(const sheaf_context *context, sheaf_value **out) {
    sheaf_fields causes = {0};
    sheaf_status status = SHEAF_OK, error;
    const char *child;
    size_t count = 0;
    for (; !status && sheaf_context_lost(context, count, &child, &error); count++) {
        sheaf_string cause = sheaf_string_of(sheaf_status_message(error));
        status = sheaf_fields_add_scalar(&causes, child, SHEAF_STR, &cause);
    }
    *out = NULL;
    return count ? sheaf_fields_finish(&causes, status, out) : SHEAF_OK;
}
