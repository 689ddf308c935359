/* Starts and ends an MPI rank. Only rank 0 reads the command line. It sends the others a launch
 * configuration, a JSON object of the version, the threads, the stack and its plug-ins. So bad
 * input is reported once, and no rank is left waiting. */
#include "transports/mpi/ranks.h"

#include <mpi.h>
#include <sched.h>
#include <string.h>

#include "actors/resources.h"
#include "base/least.h"
#include "executors/stack.h"
#include "sheaf/plugin.h"
#include "transports/mpi/links.h"
#include "transports/mpi/progress_thread.h"

struct sheaf_ranks {
    sheaf_tree tree;
    sheaf_links *links;
    size_t cores, threads; /* this rank's part of the machine; what was asked for, or 0 */
    json_t *launch;        /* NULL at rank 0 */
    sheaf_library *ops;
};

/* A launcher may bind each rank to cores of its own, or let all on a machine have all of them. */
static size_t count_own_cores(void) {
    cpu_set_t own, all;
    if (sched_getaffinity(0, sizeof own, &own))
        CPU_ZERO(&own);
    MPI_Comm machine;
    int sharers;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_size(machine, &sharers);
    MPI_Allreduce(&own, &all, sizeof own, MPI_BYTE, MPI_BOR, machine);
    MPI_Comm_free(&machine);
    size_t part = (size_t)(CPU_COUNT(&all) / sharers);
    return part ? least(part, sheaf_usable_cores()) : 1;
}

sheaf_ranks *sheaf_ranks_join(void) {
    int granted, rank, count;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &granted);
    if (granted < MPI_THREAD_SERIALIZED)
        sheaf_progress_thread_abort(sheaf_fail(SHEAF_FAILED,
                                               "this MPI was built without support for threads: "
                                               "build sheaf-mpi against one that has it"));
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &count);
    sheaf_ranks *ranks = sheaf_allocate(1, sizeof *ranks);
    if (!ranks)
        sheaf_progress_thread_abort(sheaf_no_memory());
    *ranks = (sheaf_ranks){sheaf_tree_at(rank, count), .cores = count_own_cores()};
    sheaf_status status = sheaf_links_open(&ranks->tree, &ranks->links);
    if (status)
        sheaf_progress_thread_abort(status);
    return ranks;
}

void sheaf_ranks_leave(sheaf_ranks *ranks) {
    sheaf_links_close(ranks->links);
    sheaf_release(ranks->links);
    json_decref(ranks->launch);
    sheaf_release(ranks->ops);
    sheaf_free(ranks);
    MPI_Finalize();
}

bool sheaf_ranks_is_first(const sheaf_ranks *ranks) {
    return !ranks->tree.rank;
}

size_t sheaf_ranks_threads(sheaf_ranks *ranks, size_t asked) {
    ranks->threads = ranks->launch
                         ? (size_t)json_integer_value(json_object_get(ranks->launch, "threads"))
                         : asked;
    return ranks->threads ? ranks->threads : ranks->cores;
}

static sheaf_status spread(sheaf_ranks *ranks, sheaf_runtime *runtime, json_t *launch,
                           sheaf_executor **out) {
    SHEAF_TRY(sheaf_links_add_executors(ranks->links, runtime));
    json_t *document = sheaf_tree_stack(&ranks->tree, json_object_get(launch, "stack"));
    json_t *plugins = json_object_get(launch, "plugins");
    if (!document || (plugins && json_object_set(document, "plugins", plugins))) {
        json_decref(document);
        return sheaf_no_memory();
    }
    SHEAF_SCOPED sheaf_stack_config *config = NULL;
    SHEAF_TRY(sheaf_stack_config_of(document, json_string_value(json_object_get(launch, "file")),
                                    &config));
    SHEAF_TRY(sheaf_runtime_load_plugins(runtime, config, &ranks->ops));
    return sheaf_stack_create(runtime, config, out);
}

static sheaf_status send_launch(sheaf_ranks *ranks, const json_t *launch) {
    size_t size = launch ? json_dumpb(launch, NULL, 0, JSON_COMPACT) : 0;
    SHEAF_SCOPED sheaf_bytes *bytes = size ? sheaf_bytes_create(size) : NULL;
    if (!bytes)
        return sheaf_no_memory();
    json_dumpb(launch, bytes->data, size, JSON_COMPACT);
    sheaf_links_send_config(ranks->links, bytes);
    return SHEAF_OK;
}

sheaf_status sheaf_ranks_create_stack(sheaf_ranks *ranks, sheaf_runtime *runtime,
                                      const sheaf_stack_config *config, sheaf_executor **out) {
    if (ranks->launch)
        return spread(ranks, runtime, ranks->launch, out);
    /* Build the stack as it is written first, so that an error names its place in the user's
     * file. */
    sheaf_executor *alone;
    SHEAF_TRY(sheaf_stack_create(runtime, config, &alone));
    sheaf_release(alone);
    json_auto_t *launch = json_pack(
        "{s:s, s:I, s:o, s:s?, s:O*}", "version", SHEAF_VERSION, "threads",
        (json_int_t)ranks->threads, "stack", sheaf_stack_config_entries(config), "file",
        sheaf_stack_config_path(config), "plugins", sheaf_stack_config_plugins(config).value);
    SHEAF_TRY(send_launch(ranks, launch));
    return spread(ranks, runtime, launch, out);
}

static sheaf_status read_launch(sheaf_ranks *ranks, const sheaf_bytes *bytes) {
    const char *version;
    SHEAF_TRY(sheaf_json_parse(bytes->data, bytes->size, "rank 0", &ranks->launch));
    SHEAF_TRY(sheaf_json_string(
        sheaf_json_required(sheaf_json_root(ranks->launch, "rank 0"), "version"), &version));
    if (!strcmp(version, SHEAF_VERSION))
        return SHEAF_OK;
    return sheaf_fail(SHEAF_FAILED,
                      "rank 0 runs Sheaf %s, and rank %d " SHEAF_VERSION
                      ": install the same build on every machine",
                      version, ranks->tree.rank);
}

bool sheaf_ranks_await_start(sheaf_ranks *ranks) {
    sheaf_bytes *bytes = sheaf_links_await_config(ranks->links);
    if (!bytes)
        return false;
    sheaf_links_send_config(ranks->links, bytes);
    sheaf_status status = read_launch(ranks, bytes);
    if (status)
        sheaf_progress_thread_abort(status);
    sheaf_release(bytes);
    return true;
}

void sheaf_ranks_serve(sheaf_ranks *ranks, sheaf_executor *stack, sheaf_status failure) {
    SHEAF_SCOPED sheaf_worker *worker = NULL;
    SHEAF_SCOPED sheaf_caller *caller = NULL;
    SHEAF_SCOPED sheaf_status status =
        failure ? sheaf_retain(failure) : sheaf_worker_create_trusting(stack, ranks->ops, &worker);
    if (!status)
        status = sheaf_caller_create(worker, &caller);
    sheaf_links_serve(ranks->links, caller, status);
    if (caller)
        sheaf_caller_disconnect(caller);
}
