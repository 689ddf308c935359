/* `sheaf run`: evaluates a program, and prints the result as JSON. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/print.h"
#include "cli/session.h"
#include "cli/timeout.h"
#include "sheaf/json.h"
#include "sheaf/tff.h"

static const sheaf_option argument_option = {.name = "--arg",
                                             .value = "VALUE.json",
                                             .help = "call the program with the value in this file",
                                             .reads = true};

static const sheaf_option clients_option = {
    .name = "--clients", .value = "N", .help = "run with N clients, if the argument does not say"};

/* What the command holds while it runs. */
typedef struct call {
    sheaf_computation *program;
    const sheaf_type *result_type;
    sheaf_value *argument;
    sheaf_context *context;
    char *json;
} call;

static sheaf_status refuse_type(const char *complaint, const sheaf_type *type, const char *advice) {
    char *printed;
    SHEAF_TRY(sheaf_type_to_text(type, &printed));
    sheaf_status status = sheaf_fail(SHEAF_INVALID, "%s %.400s; %s", complaint, printed, advice);
    sheaf_release(printed);
    return status;
}

/* For whoever types a program or a value where the name of its file belongs. */
static sheaf_status refuse_text(const sheaf_option *option, const char *path) {
    if (!path || !strpbrk(path, "([{\"+*") || access(path, F_OK) == 0)
        return SHEAF_OK;
    return sheaf_fail(SHEAF_INVALID,
                      "%s: no such file; to give the text itself, pipe it in and write - for %s",
                      path, option->name);
}

static sheaf_status load(const sheaf_arguments *arguments, const sheaf_library *ops, call *call) {
    const char *path = sheaf_argument(arguments, &argument_option);
    SHEAF_TRY(refuse_text(&sheaf_program_operand, arguments->operand));
    SHEAF_TRY(refuse_text(&argument_option, path));
    SHEAF_TRY(sheaf_computation_load_tff_with(ops, arguments->operand, &call->program));
    const sheaf_type *type = sheaf_computation_type(call->program);
    const sheaf_type *parameter = sheaf_type_parameter(type);
    call->result_type = sheaf_type_kind(type) == SHEAF_FUNCTION ? sheaf_type_result(type) : type;
    if (sheaf_type_kind(call->result_type) == SHEAF_FUNCTION)
        return refuse_type("a function cannot be printed, and the program's result has the type",
                           call->result_type, "call that function in the program");
    if (parameter && !path)
        return refuse_type("--arg is missing: the program takes a value of type", parameter,
                           "give it as a JSON file");
    if (!parameter && path)
        return refuse_type("--arg is given, but the program takes no argument: its type is", type,
                           "leave --arg out");
    return path ? sheaf_value_load(path, parameter, &call->argument) : SHEAF_OK;
}

static sheaf_status create_context(const sheaf_arguments *arguments, sheaf_context **out) {
    sheaf_context_options options = {
        .size = sizeof options,
        .scheme_count = 1,
        .schemes = (const char *const[]){"*"}, /* the argument is the user's own */
        .has_clients = sheaf_argument(arguments, &clients_option) != NULL};
    SHEAF_TRY(sheaf_argument_count(arguments, &clients_option, 0, UINT32_MAX, &options.clients));
    SHEAF_TRY(sheaf_timeout_read(arguments, &options.timeout_milliseconds));
    return sheaf_context_create(&options, out);
}

/* Says on stderr whom the result is without. Consecutive clients share a line. */
static void name_the_lost(const sheaf_context *context) {
    const char *child;
    sheaf_status error, next_error;
    for (size_t i = 0; sheaf_context_lost(context, i, &child, &error); i++)
        sheaf_print_error(sheaf_annotate(sheaf_retain(error), "lost child %s", child));
    for (size_t i = 0, first, next; sheaf_context_failure(context, i, &first, &error);) {
        size_t last = first;
        while (sheaf_context_failure(context, ++i, &next, &next_error) && next == last + 1)
            last = next;
        if (first == last)
            fprintf(stderr, "sheaf: the result is without client %zu\n", first);
        else
            fprintf(stderr, "sheaf: the result is without clients %zu to %zu\n", first, last);
    }
}

static sheaf_status evaluate(sheaf_executor *stack, call *call) {
    sheaf_future *future = sheaf_executor_run(stack, call->context, call->program, call->argument);
    sheaf_value *result = NULL, *left = NULL;
    SHEAF_TRY(sheaf_future_wait(future, &result));
    name_the_lost(call->context);
    sheaf_status status = sheaf_context_survivors(call->context, result, &left);
    if (!status)
        status = sheaf_value_to_json(left, call->result_type, &call->json);
    sheaf_release(left);
    sheaf_release(result);
    return status;
}

static sheaf_status run_call(const sheaf_arguments *arguments, call *call) {
    sheaf_session session;
    SHEAF_TRY(create_context(arguments, &call->context));
    SHEAF_TRY(sheaf_session_open(arguments, &session));
    sheaf_status status = load(arguments, session.ops, call);
    return sheaf_session_close(&session, status ? status : evaluate(session.stack, call));
}

static sheaf_status run(const sheaf_arguments *arguments) {
    call call = {0};
    sheaf_status status = run_call(arguments, &call);
    if (!status)
        puts(call.json);
    sheaf_release(call.json);
    sheaf_release(call.context);
    sheaf_release(call.argument);
    sheaf_release(call.program);
    return status;
}

const sheaf_command sheaf_run_command = {
    .name = "run",
    .operand = &sheaf_program_operand,
    .summary = "Evaluate a program and print its result as JSON.",
    .example = "examples/programs/histogram.sheaf --arg examples/programs/histogram.argument.json",
    .options = (const sheaf_option *const[]){&argument_option, &clients_option,
                                             &sheaf_timeout_option, SHEAF_SESSION_OPTIONS, NULL},
    .run = run,
};
