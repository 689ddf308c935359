/* Runtimes, stacks, programs and their calls. */
#include "python/native/native.h"

#include <dlfcn.h>

#include "sheaf/data.h"
#include "sheaf/notation.h"
#include "sheaf/plugin.h"
#include "sheaf/remote.h"
#include "sheaf/tff.h"

/* A `log` executor that has no file writes to standard error, as it does under the command. */
static void print_calls(void *unused, sheaf_log_level level, const char *message) {
    (void)unused;
    if (level == SHEAF_LOG_INFO && *message == '{')
        fprintf(stderr, "%s\n", message);
}

/* A plug-in takes Sheaf's functions from the process, and Python loads modules out of its sight. */
static void show_library_to_plugins(void) {
    Dl_info library;
    if (dladdr(sheaf_version(), &library))
        (void)dlopen(library.dli_fname, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
}

typedef struct session {
    sheaf_stack_config *config;
    sheaf_runtime *runtime;
    sheaf_library *ops;
    sheaf_executor *stack;
} session;

static sheaf_status open_session(const char *path, const char *json, size_t threads, session *out) {
    if (path || json) {
        SHEAF_TRY(path ? sheaf_stack_config_load(path, &out->config)
                       : sheaf_stack_config_from_json(json, &out->config));
        show_library_to_plugins();
    }
    sheaf_runtime_options options = {
        .size = sizeof options,
        .threads = threads ? threads : sheaf_stack_config_threads(out->config),
        .use_blas = true,
        .log = print_calls,
    };
    SHEAF_TRY(sheaf_runtime_create(&options, &out->runtime));
    SHEAF_TRY(sheaf_runtime_add_remote(out->runtime));
    SHEAF_TRY(sheaf_runtime_add_data_files(out->runtime));
    SHEAF_TRY(sheaf_runtime_load_plugins(out->runtime, out->config, &out->ops));
    return sheaf_stack_create(out->runtime, out->config, &out->stack);
}

/* The runtime's capsule has a reference of its own, so that it stays valid after `stop`, which
 * takes the first one. */
FUNCTION(start) {
    const char *path, *json;
    Py_ssize_t threads, size;
    ARGUMENTS("z#zn", &path, &size, &json, &threads);
    session self = {0};
    sheaf_status status = WITHOUT_GIL(open_session(path, json, (size_t)threads, &self));
    sheaf_release(self.config);
    if (status) {
        sheaf_release(self.ops);
        sheaf_runtime_destroy(self.runtime);
        return py_none(status);
    }
    sheaf_retain(self.runtime);
    return Py_BuildValue("NNN", py_capsule(SHEAF_OK, &self.runtime),
                         py_capsule(SHEAF_OK, &self.stack), py_capsule(SHEAF_OK, &self.ops));
}

FUNCTION(stop) {
    sheaf_runtime *runtime;
    ARGUMENTS("O&", py_object, &runtime);
    sheaf_status status = WITHOUT_GIL((sheaf_runtime_destroy(runtime), SHEAF_OK));
    py_release_arrays();
    return py_none(status);
}

FUNCTION(publish) {
    sheaf_runtime *runtime;
    const char *name;
    sheaf_value *value;
    ARGUMENTS("O&sO&", py_object, &runtime, &name, py_object, &value);
    return py_none(sheaf_runtime_publish(runtime, name, value));
}

FUNCTION(load) {
    sheaf_library *ops;
    const char *path;
    sheaf_computation *program;
    ARGUMENTS("O&y", py_object, &ops, &path);
    return py_capsule(WITHOUT_GIL(sheaf_computation_load_tff_with(ops, path, &program)), &program);
}

FUNCTION(parse) {
    sheaf_library *ops;
    const char *text;
    sheaf_computation *program;
    ARGUMENTS("O&s", py_object, &ops, &text);
    return py_capsule(WITHOUT_GIL(sheaf_computation_from_text_with(ops, text, &program)), &program);
}

FUNCTION(program_type) {
    sheaf_computation *program;
    ARGUMENTS("O&", py_object, &program);
    sheaf_type *type = sheaf_retain(sheaf_computation_type(program));
    return py_capsule(SHEAF_OK, &type);
}

FUNCTION(write_program) {
    sheaf_computation *program;
    int as_json;
    char *text;
    ARGUMENTS("O&p", py_object, &program, &as_json);
    return py_text(WITHOUT_GIL(as_json ? sheaf_computation_to_json(program, &text)
                                       : sheaf_computation_to_text(program, &text)),
                   &text);
}

FUNCTION(context) {
    Py_ssize_t clients = -1, milliseconds = 0, budget = 0, tolerated = 0;
    ARGUMENTS("|nnnn", &clients, &milliseconds, &budget, &tolerated);
    sheaf_context_options options = {
        .size = sizeof options,
        .has_clients = clients >= 0,
        .clients = clients >= 0 ? (size_t)clients : 0,
        .timeout_milliseconds = (uint64_t)milliseconds,
        .memory_budget = (size_t)budget,
        .tolerated_failures = (size_t)tolerated,
        .scheme_count = 1,
        .schemes = (const char *const[]){"*"}, /* programs and values are the user's own */
    };
    sheaf_context *made;
    return py_capsule(sheaf_context_create(&options, &made), &made);
}

FUNCTION(cancel) {
    sheaf_context *work;
    ARGUMENTS("O&", py_object, &work);
    return py_none(WITHOUT_GIL((sheaf_context_cancel(work), SHEAF_OK)));
}

/* The position and the error of a client that a call went on without; None past the last. */
FUNCTION(failure) {
    sheaf_context *work;
    Py_ssize_t index;
    ARGUMENTS("O&n", py_object, &work, &index);
    size_t client;
    sheaf_status error;
    if (!sheaf_context_failure(work, (size_t)index, &client, &error))
        return py_none(SHEAF_OK);
    return Py_BuildValue("niN", (Py_ssize_t)client, (int)sheaf_status_code(error),
                         py_string(sheaf_status_message(error)));
}

FUNCTION(survivors) {
    sheaf_context *work;
    sheaf_value *result, *left;
    ARGUMENTS("O&O&", py_object, &work, py_object, &result);
    return py_capsule(sheaf_context_survivors(work, result, &left), &left);
}

FUNCTION(embed) {
    sheaf_executor *stack;
    sheaf_context *work;
    sheaf_value *value;
    sheaf_handle *handle;
    ARGUMENTS("O&O&O&", py_object, &stack, py_object, &work, py_object, &value);
    return py_capsule(WITHOUT_GIL(sheaf_executor_create_value(stack, work, value, NULL, &handle)),
                      &handle);
}

static sheaf_status start_call(sheaf_executor *stack, const sheaf_context *work,
                               const sheaf_handle *function, const sheaf_value *argument,
                               sheaf_future **out) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    sheaf_handle *given = NULL, *result = NULL;
    if (argument)
        SHEAF_TRY(sheaf_annotate(
            sheaf_executor_create_value(stack, work, argument, parameter, &given), "the argument"));
    sheaf_status status = sheaf_executor_create_call(stack, work, function, given, &result);
    if (!status)
        *out = sheaf_executor_compute(stack, work, result);
    sheaf_release(result);
    sheaf_release(given);
    return status;
}

FUNCTION(call) {
    sheaf_executor *stack;
    sheaf_context *work;
    sheaf_handle *function;
    sheaf_value *argument;
    ARGUMENTS("O&O&O&O&", py_object, &stack, py_object, &work, py_object, &function, py_object,
              &argument);
    sheaf_future *future = NULL;
    sheaf_status status = WITHOUT_GIL(start_call(stack, work, function, argument, &future));
    return status ? py_none(status) : py_future(future);
}

PyMethodDef py_stack_functions[] = {
    ROW(start),        ROW(stop),          ROW(publish), ROW(load),   ROW(parse),
    ROW(program_type), ROW(write_program), ROW(context), ROW(cancel), ROW(failure),
    ROW(survivors),    ROW(embed),         ROW(call),    {0}};
