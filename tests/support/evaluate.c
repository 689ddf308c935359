#include "tests/support/evaluate.h"

#include "computations/builder.h"

sheaf_status create_engine(sheaf_engine **out) {
    sheaf_kernels *kernels;
    SHEAF_TRY(sheaf_kernels_create(NULL, false, &kernels));
    sheaf_status status = sheaf_engine_create(kernels, out);
    sheaf_release(kernels);
    return status;
}

sheaf_status resolve_to_function(const sheaf_computation *computation, sheaf_value **out) {
    sheaf_computation *resolved;
    SHEAF_TRY(sheaf_resolve(computation, &resolved));
    sheaf_status status = sheaf_value_function(resolved, out);
    sheaf_release(resolved);
    return status;
}

static sheaf_status run_to_end(sheaf_frame *frame, sheaf_machine *machine, int64_t fuel,
                               const sheaf_type *type, sheaf_value **out) {
    sheaf_list *results = sheaf_list_create(type->leaf_count);
    if (!results)
        return sheaf_no_memory();
    sheaf_value **leaves = (sheaf_value **)results->items;
    sheaf_status status;
    do {
        machine->fuel = fuel;
        status = sheaf_frame_run(frame, machine, leaves);
    } while (status == sheaf_suspended());
    if (!status)
        status = sheaf_value_pack(type, type->leaf_count, leaves, out);
    sheaf_release(results);
    return status;
}

sheaf_status evaluate_on(sheaf_machine *machine, int64_t fuel, const sheaf_value *function,
                         const sheaf_value *argument, sheaf_value **out) {
    const sheaf_type *type = function->function.type, *parameter = type->function.parameter;
    if (!parameter != !argument)
        return sheaf_fail(SHEAF_INVALID, "the function takes %s argument", parameter ? "an" : "no");
    if (parameter)
        SHEAF_TRY(sheaf_value_check(argument, parameter));
    sheaf_frame *frame;
    SHEAF_TRY(sheaf_frame_create(machine, function, &frame));
    if (parameter) {
        sheaf_value **leaves = sheaf_frame_arguments(frame);
        sheaf_value_leaves(argument, leaves);
        for (size_t i = 0; i < parameter->leaf_count; i++)
            sheaf_retain(leaves[i]);
    }
    sheaf_status status = run_to_end(frame, machine, fuel, type->function.result, out);
    sheaf_release(frame);
    return status;
}

sheaf_status evaluate_function(const sheaf_value *function, const sheaf_value *argument,
                               sheaf_value **out) {
    sheaf_machine machine = {0};
    SHEAF_TRY(create_engine(&machine.engine));
    sheaf_status status = evaluate_on(&machine, SHEAF_SLICE_FUEL, function, argument, out);
    sheaf_release(machine.engine);
    return status;
}

sheaf_status evaluate(const sheaf_computation *computation, const sheaf_value *argument,
                      sheaf_value **out) {
    sheaf_value *function;
    SHEAF_TRY(resolve_to_function(computation, &function));
    sheaf_status status = evaluate_function(function, argument, out);
    sheaf_release(function);
    return status;
}
