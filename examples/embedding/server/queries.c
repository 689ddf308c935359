/* The named queries. A caller picks one and supplies its argument, so its text is never code. */
#include <string.h>

#include "server.h"

#define SALES "let type Sales = <city=str[?], amount=float64[?]>,"

static const struct {
    const char *name, *text;
} programs[QUERY_COUNT] = {
    {"by_city", SALES "  scan = (shard: Sales* -> sequence_sum_by_key(shard))"
                      "in (shards: {Sales*}@CLIENTS -> let totals = federated_map(scan, shards)"
                      "  in federated_sum_by_key(totals.keys, totals.values))"},
    {"in_city", SALES "  scan = (city: str, shard: Sales* -> sequence_sum(sequence_map("
                      "    (rows: Sales -> sum(where(equal(rows.city, city), rows.amount, 0))),"
                      "    shard)))"
                      "in (city: str@CLIENTS, shards: {Sales*}@CLIENTS ->"
                      "  federated_sum(federated_map(scan, federated_zip(<city, shards>))))"},
};

sheaf_status queries_compile(server *self) {
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < QUERY_COUNT && !status; i++) {
        sheaf_computation *program;
        sheaf_value *function = NULL;
        SHEAF_TRY(sheaf_computation_from_text(programs[i].text, &program));
        if (!(status = sheaf_value_function(program, &function)))
            status =
                sheaf_executor_create_value(self->stack, NULL, function, NULL, &self->queries[i]);
        sheaf_release(function);
        sheaf_release(program);
    }
    return status;
}

/* Nothing here waits. A full runtime shows as SHEAF_BUSY from sheaf_executor_create_call. */
sheaf_future *query_start(const server *self, const char *name, const sheaf_context *context,
                          const request *request) {
    size_t i = 0;
    while (strcmp(name, programs[i].name) != 0)
        if (++i == QUERY_COUNT)
            return NULL;
    const sheaf_handle *function = self->queries[i];
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    sheaf_value *value = NULL;
    sheaf_handle *argument = NULL, *result = NULL;
    sheaf_status status =
        sheaf_value_from_json(request->body, request->body_size, parameter, &value);
    if (!status)
        status = sheaf_executor_create_value(self->stack, context, value, parameter, &argument);
    if (!status)
        status = sheaf_executor_create_call(self->stack, context, function, argument, &result);
    sheaf_future *answer = status ? sheaf_future_of(status, NULL)
                                  : sheaf_executor_compute(self->stack, context, result);
    sheaf_release(result);
    sheaf_release(argument);
    sheaf_release(value);
    return answer;
}
