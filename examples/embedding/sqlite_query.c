/* Adds up the sales in SQLite shards, one for each client, through sqlite_backend.c.
 *
 *     sqlite_query '[{"$data": "sqlite:acme/east.db#sales"}, {"$data":
 * "sqlite:acme/west.db#sales"}]'
 *
 * Run it in a folder that make_shards.py has filled. */
#include "example.h"
#include "sqlite_backend.h"

static const char program_text[] =
    "let type Sales = <units=int64[?], amount=float64[?]>,"
    "    subtotal = (batch: Sales -> <units=sum(batch.units), amount=sum(batch.amount)>),"
    "    total = (shard: Sales* -> sequence_sum(sequence_map(subtotal, shard)))"
    "in (shards: {Sales*}@CLIENTS -> federated_sum(federated_map(total, shards)))";

static sheaf_status example(sheaf_runtime *runtime, char **arguments) {
    sheaf_computation *program;
    sheaf_executor *stack = NULL;
    SHEAF_TRY(sheaf_runtime_add_backend(runtime, &sqlite_backend));
    SHEAF_TRY(sheaf_computation_from_text(program_text, &program));
    sheaf_status status = sheaf_stack_create(runtime, NULL, &stack);
    if (!status)
        status = print_result(stack, program, arguments[0]);
    sheaf_release(stack);
    sheaf_release(program);
    return status;
}

int main(int count, char **arguments) {
    if (count != 2)
        return exit_status(sheaf_fail(SHEAF_INVALID, "usage: sqlite_query SHARDS_AS_JSON"));
    return run_example(example, arguments + 1);
}
