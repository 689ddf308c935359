/* Assembles a stack of executors from the list in a stack file. */
#include "sheaf/stack.h"

#include <string.h>

#include "base/arena.h"
#include "base/index.h"
#include "base/limits.h"
#include "executors/builtin.h"
#include "executors/data/replicas.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "serialization/file.h"

/* `federating` repeats the rest of its list on each lane, so a short file can ask for very many. */
enum {
    MAX_EXECUTORS = 1 << 17
};

/* An object: what the instances of one entry have in common. */
typedef struct shared_state {
    const json_t *entry;
    void *object;
} shared_state;

typedef struct sheaf_assembly {
    sheaf_runtime *runtime;
    const char *path;
    sheaf_traffic *traffic;
    size_t executors, depth;
    sheaf_index shared_state;
    sheaf_arena arena; /* holds them */
} assembly;

static void destroy_executor(void *object) {
    sheaf_executor *executor = object;
    sheaf_release(executor->state);
    sheaf_release(executor->traffic);
    sheaf_release(executor->below);
    sheaf_release(executor->actor);
    sheaf_release(executor->runtime);
}

/* Reads the entry at `config`'s position, and sets its `entry`. */
static sheaf_status read_entry(sheaf_executor_config *config, sheaf_executor_class *out) {
    sheaf_json place = config->entry = sheaf_json_item(config->list, config->position);
    if (json_is_object(place.value))
        place = sheaf_json_required(place, "executor");
    else if (json_is_string(place.value))
        config->entry = (sheaf_json){.optional = true, .file = place.file};
    else
        return sheaf_json_expected(place, "an executor's name, or an object with \"executor\"");
    memcpy(config->entry.path, sheaf_json_item(config->list, config->position).path,
           sizeof config->entry.path);
    const char *name;
    SHEAF_TRY(sheaf_json_string(place, &name));
    SHEAF_SCOPED sheaf_executor_class *found = NULL;
    SHEAF_TRY(
        sheaf_json_annotate(place, sheaf_registry_find(&config->assembly->runtime->executors,
                                                       "executor", sheaf_string_of(name), &found)));
    *out = *found;
    return SHEAF_OK;
}

static sheaf_status configure(sheaf_executor *executor, sheaf_executor_config *config) {
    size_t count;
    SHEAF_TRY(sheaf_json_array(config->list, 1, SHEAF_MAX_DEPTH, &count));
    if (config->position == count) {
        executor->methods = sheaf_floor_executor;
        return SHEAF_OK;
    }
    SHEAF_TRY(read_entry(config, &executor->methods));
    if (!executor->methods.ends_stack)
        SHEAF_TRY(sheaf_stack_assemble(config, config->list, config->position + 1, executor->lane,
                                       &executor->below));
    else if (config->position + 1 < count)
        return sheaf_json_fail(config->entry, "`%s` ends a stack, so it must come last",
                               executor->methods.name);
    const sheaf_executor_class *methods = &executor->methods;
    if (!methods->configure)
        return sheaf_json_object(config->entry, SHEAF_WORDS("executor"));
    SHEAF_TRY(sheaf_json_object(config->entry, methods->keys));
    return methods->configure(executor, config);
}

/* The caller releases `out` even if this fails. */
static sheaf_status create_executor(const assembly *whole, size_t lane, sheaf_executor **out) {
    sheaf_executor *executor = *out = sheaf_object_create(sizeof *executor, destroy_executor);
    if (!executor)
        return sheaf_no_memory();
    executor->runtime = sheaf_retain(whole->runtime);
    executor->traffic = sheaf_retain(whole->traffic);
    executor->lane = lane;
    return sheaf_actor_create(whole->runtime->lanes->items[lane], &executor->actor);
}

static sheaf_status put_replicas_before(const sheaf_executor_config *config, sheaf_executor **top) {
    sheaf_executor *link = *top;
    link->traffic->has_remote = true;
    sheaf_status status = create_executor(config->assembly, link->lane, top);
    if (status) {
        sheaf_release(link);
        return status;
    }
    (*top)->methods = sheaf_replicas_executor;
    (*top)->below = link;
    return sheaf_replicas_executor.configure(*top, config);
}

static sheaf_status assemble(sheaf_executor_config *config, size_t lane, sheaf_executor **out) {
    SHEAF_SCOPED sheaf_executor *executor = NULL;
    SHEAF_TRY(create_executor(config->assembly, lane, &executor));
    SHEAF_TRY(configure(executor, config));
    if (executor->methods.is_remote)
        SHEAF_TRY(put_replicas_before(config, &executor));
    *out = SHEAF_TAKE(executor);
    return SHEAF_OK;
}

sheaf_status sheaf_stack_assemble(const sheaf_executor_config *parent, sheaf_json list,
                                  size_t position, size_t lane, sheaf_executor **out) {
    assembly *whole = parent->assembly;
    if (++whole->executors > MAX_EXECUTORS || whole->depth == SHEAF_MAX_DEPTH)
        return sheaf_json_fail(list,
                               "the stack is beyond the limits of %d executors and %d levels; nest "
                               "fewer `federating`, or use fewer threads",
                               MAX_EXECUTORS, SHEAF_MAX_DEPTH);
    sheaf_executor_config config = {whole, list, position, .file = whole->path,
                                    .child = parent->child};
    whole->depth++;
    sheaf_status status = assemble(&config, lane, out);
    whole->depth--;
    return status;
}

static void destroy_shared_state(void *object) {
    shared_state *self = object;
    sheaf_release(self->object);
}

static bool is_of_entry(const void *item, const void *entry) {
    return ((const shared_state *)item)->entry == entry;
}

void **sheaf_executor_config_shared(const sheaf_executor_config *config) {
    assembly *whole = config->assembly;
    const json_t *entry = json_array_get(config->list.value, config->position);
    uint64_t hash = sheaf_hash_word(0, (uintptr_t)entry);
    shared_state *own = sheaf_index_find(&whole->shared_state, hash, is_of_entry, entry);
    if (own)
        return &own->object;
    if (!(own = sheaf_object_create(sizeof *own, destroy_shared_state)))
        return NULL;
    own->entry = entry;
    sheaf_status status = sheaf_arena_hold(&whole->arena, own);
    if (!status)
        status = sheaf_index_add(&whole->shared_state, hash, own);
    sheaf_release(status);
    return status ? NULL : &own->object;
}

sheaf_status sheaf_stack_create(sheaf_runtime *runtime, const sheaf_stack_config *config,
                                sheaf_executor **out) {
    SHEAF_TRY(sheaf_stack_config_protect(config, runtime));
    SHEAF_TRY(sheaf_expect_plugins(runtime, config));
    assembly whole = {.runtime = runtime, .path = sheaf_stack_config_path(config)};
    whole.traffic = sheaf_object_create(sizeof *whole.traffic, NULL);
    json_t *document = json_pack("{s:o}", "stack", sheaf_stack_config_entries(config));
    sheaf_json root = sheaf_json_root(document, whole.path ? sheaf_file_label(whole.path) : NULL);
    sheaf_status status = whole.traffic && document
                              ? sheaf_stack_assemble(&(sheaf_executor_config){.assembly = &whole},
                                                     sheaf_json_required(root, "stack"), 0, 0, out)
                              : sheaf_no_memory();
    json_decref(document);
    sheaf_index_clear(&whole.shared_state);
    sheaf_arena_clear(&whole.arena);
    sheaf_release(whole.traffic);
    return sheaf_redact(&runtime->redactions, SHEAF_EXCERPTS_TOO, status);
}

bool sheaf_stack_traffic(const sheaf_executor *stack, uint64_t *broadcast, uint64_t *aggregated) {
    *broadcast = atomic_load(&stack->traffic->broadcast);
    *aggregated = atomic_load(&stack->traffic->aggregated);
    return stack->traffic->measured;
}

bool sheaf_stack_has_remote(const sheaf_executor *stack) {
    return stack && stack->traffic->has_remote;
}

bool sheaf_stack_has_children(const sheaf_executor *stack) {
    return stack && stack->traffic->has_children;
}
