/* Assembling a stack from its description. */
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
typedef struct commons {
    const json_t *entry;
    void *object;
} commons;

typedef struct sheaf_assembly {
    sheaf_runtime *runtime;
    const char *path;
    sheaf_traffic *traffic;
    size_t executors, depth;
    sheaf_index commons;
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

/* Reads the entry at the executor config's position, and sets its `entry`. */
static sheaf_status read_entry(sheaf_executor_config *executor_config, sheaf_executor_class *out) {
    sheaf_json place = executor_config->entry =
        sheaf_json_item(executor_config->list, executor_config->position);
    if (json_is_object(place.value))
        place = sheaf_json_required(place, "executor");
    else if (json_is_string(place.value))
        executor_config->entry = (sheaf_json){.optional = true, .file = place.file};
    else
        return sheaf_json_expected(place, "an executor's name, or an object with \"executor\"");
    memcpy(executor_config->entry.path,
           sheaf_json_item(executor_config->list, executor_config->position).path,
           sizeof executor_config->entry.path);
    const char *name;
    SHEAF_TRY(sheaf_json_string(place, &name));
    sheaf_executor_class *found;
    SHEAF_TRY(sheaf_json_annotate(
        place, sheaf_registry_find(&executor_config->assembly->runtime->executors, "executor",
                                   (sheaf_string){name, strlen(name)}, &found)));
    *out = *found;
    sheaf_release(found);
    return SHEAF_OK;
}

static sheaf_status configure(sheaf_executor *executor, sheaf_executor_config *executor_config) {
    size_t count;
    SHEAF_TRY(sheaf_json_array(executor_config->list, 1, SHEAF_MAX_DEPTH, &count));
    if (executor_config->position == count) {
        executor->methods = sheaf_floor_executor;
        return SHEAF_OK;
    }
    SHEAF_TRY(read_entry(executor_config, &executor->methods));
    if (!executor->methods.ends_stack)
        SHEAF_TRY(sheaf_stack_assemble(executor_config, executor_config->list,
                                       executor_config->position + 1, executor->lane,
                                       &executor->below));
    else if (executor_config->position + 1 < count)
        return sheaf_json_fail(executor_config->entry, "`%s` ends a stack, so it must come last",
                               executor->methods.name);
    if (executor->methods.configure)
        return executor->methods.configure(executor, executor_config);
    return sheaf_json_object(executor_config->entry, SHEAF_WORDS("executor"));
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

static sheaf_status put_replicas_before(const sheaf_executor_config *executor_config,
                                        sheaf_executor **top) {
    sheaf_executor *link = *top;
    link->traffic->reaches_out = true;
    sheaf_status status = create_executor(executor_config->assembly, link->lane, top);
    if (status) {
        sheaf_release(link);
        return status;
    }
    (*top)->methods = sheaf_replicas_executor;
    (*top)->below = link;
    return sheaf_replicas_executor.configure(*top, executor_config);
}

static sheaf_status assemble(sheaf_executor_config *executor_config, size_t lane,
                             sheaf_executor **out) {
    sheaf_executor *executor;
    sheaf_status status = create_executor(executor_config->assembly, lane, &executor);
    if (!status)
        status = configure(executor, executor_config);
    if (!status && executor->methods.is_elsewhere)
        status = put_replicas_before(executor_config, &executor);
    if (status)
        sheaf_release(executor);
    else
        *out = executor;
    return status;
}

sheaf_status sheaf_stack_assemble(const sheaf_executor_config *parent, sheaf_json list,
                                  size_t position, size_t lane, sheaf_executor **out) {
    assembly *whole = parent->assembly;
    if (++whole->executors > MAX_EXECUTORS || whole->depth == SHEAF_MAX_DEPTH)
        return sheaf_json_fail(list,
                               "the stack is beyond the limits of %d executors and %d levels; nest "
                               "fewer `federating`, or use fewer threads",
                               MAX_EXECUTORS, SHEAF_MAX_DEPTH);
    sheaf_executor_config executor_config = {whole, list, position, .file = whole->path,
                                             .child = parent->child};
    whole->depth++;
    sheaf_status status = assemble(&executor_config, lane, out);
    whole->depth--;
    return status;
}

static void destroy_commons(void *object) {
    commons *self = object;
    sheaf_release(self->object);
}

static bool is_of_entry(const void *item, const void *entry) {
    return ((const commons *)item)->entry == entry;
}

void **sheaf_executor_config_shared(const sheaf_executor_config *executor_config) {
    assembly *whole = executor_config->assembly;
    const json_t *entry = json_array_get(executor_config->list.value, executor_config->position);
    uint64_t hash = sheaf_hash_word(0, (uintptr_t)entry);
    commons *own = sheaf_index_find(&whole->commons, hash, is_of_entry, entry);
    if (own)
        return &own->object;
    if (!(own = sheaf_object_create(sizeof *own, destroy_commons)))
        return NULL;
    own->entry = entry;
    sheaf_status status = sheaf_arena_hold(&whole->arena, own);
    if (!status)
        status = sheaf_index_add(&whole->commons, hash, own);
    sheaf_release(status);
    return status ? NULL : &own->object;
}

sheaf_status sheaf_stack_create(sheaf_runtime *runtime, const sheaf_stack_config *config,
                                sheaf_executor **out) {
    assembly whole = {.runtime = runtime, .path = sheaf_stack_config_path(config)};
    whole.traffic = sheaf_object_create(sizeof *whole.traffic, NULL);
    json_t *document = json_pack("{s:o}", "stack", sheaf_stack_config_entries(config));
    sheaf_json root = sheaf_json_root(document, whole.path ? sheaf_file_label(whole.path) : NULL);
    sheaf_status status = whole.traffic && document
                              ? sheaf_stack_assemble(&(sheaf_executor_config){.assembly = &whole},
                                                     sheaf_json_required(root, "stack"), 0, 0, out)
                              : sheaf_no_memory();
    json_decref(document);
    sheaf_index_clear(&whole.commons);
    sheaf_arena_clear(&whole.arena);
    sheaf_release(whole.traffic);
    return status;
}

bool sheaf_stack_traffic(const sheaf_executor *stack, uint64_t *broadcast, uint64_t *aggregated) {
    *broadcast = atomic_load(&stack->traffic->broadcast);
    *aggregated = atomic_load(&stack->traffic->aggregated);
    return stack->traffic->measured;
}

bool sheaf_stack_reaches_out(const sheaf_executor *stack) {
    return stack && stack->traffic->reaches_out;
}

bool sheaf_stack_has_children(const sheaf_executor *stack) {
    return stack && stack->traffic->has_children;
}
