/* A lane's cache of compiled routines, and its scratch memory. */
#include "compiler/engine.h"

#include "base/huge_pages.h"
#include "base/random.h"
#include "values/account.h"

static void destroy_engine(void *object) {
    sheaf_engine *engine = object;
    for (size_t set = 0; set < SHEAF_CACHE_SETS; set++)
        for (size_t way = 0; way < SHEAF_CACHE_WAYS; way++)
            sheaf_release(engine->routines[set][way]);
    sheaf_tensor_pool_clear(&engine->tensor_pool);
    sheaf_free(engine->scratch_block);
    sheaf_release(engine->idle_fiber);
    sheaf_release(engine->kernels);
}

sheaf_status sheaf_engine_create(const sheaf_kernels *kernels, sheaf_engine **out) {
    sheaf_engine *engine = sheaf_object_create(sizeof *engine, destroy_engine);
    if (!engine)
        return sheaf_no_memory();
    engine->kernels = sheaf_retain(kernels);
    *out = engine;
    return SHEAF_OK;
}

static void free_scratch(sheaf_engine *engine) {
    sheaf_free(engine->scratch_block);
    engine->scratch_block = engine->scratch = NULL;
    engine->scratch_size = 0;
}

void sheaf_machine_look_ahead(sheaf_machine *machine, const sheaf_cursor *cursor) {
    if (cursor->prefetch)
        cursor->prefetch(cursor, &machine->engine->prefetch);
}

static size_t most_kept_scratch(void) {
    for (const sheaf_account *account = sheaf_entered_account; account; account = account->parent)
        if (account->limit)
            return SHEAF_BUDGETED_SCRATCH;
    return SHEAF_MOST_KEPT_SCRATCH;
}

void sheaf_engine_trim(sheaf_engine *engine) {
    sheaf_tensor_pool_clear(&engine->tensor_pool);
    engine->prefetch.count = 0;
    if (engine->scratch_size > most_kept_scratch())
        free_scratch(engine);
}

bool sheaf_engine_has_large_scratch(const sheaf_engine *engine) {
    return engine->scratch_size > SHEAF_SMALL_SCRATCH;
}

void sheaf_engine_free_unused_scratch(sheaf_engine *engine) {
    if (sheaf_engine_has_large_scratch(engine) && engine->most_used < engine->scratch_size / 2)
        free_scratch(engine);
    engine->most_used = 0;
}

/* Freeing a block cannot be paused, and takes many times as long in small pages. */
void *sheaf_allocate_scratch(size_t count, size_t size) {
    char *block = sheaf_reallocate(NULL, count, size);
    if (block)
        sheaf_ask_for_huge_pages(block, count * size);
    return block;
}

void sheaf_touch_scratch(char *scratch, size_t size) {
    for (size_t at = 0; size >= SHEAF_LEAST_HUGE_BLOCK && at < size; at += SHEAF_HUGE_PAGE) {
        scratch[at] = 0;
        sheaf_spend(SHEAF_PACE_WORK);
    }
}

sheaf_status sheaf_engine_grow_scratch(sheaf_engine *engine, size_t size) {
    free_scratch(engine);
    char *block =
        sheaf_allocate_scratch(size / SHEAF_SCRATCH_ALIGNMENT + 2, SHEAF_SCRATCH_ALIGNMENT);
    if (!block)
        return sheaf_no_memory();
    engine->scratch_block = block;
    engine->scratch = block + (-(uintptr_t)block % SHEAF_SCRATCH_ALIGNMENT);
    engine->scratch_size = size;
    return SHEAF_OK;
}

/* Only routines, here or on other lanes, hold its computation, so nobody can ask for it again. A
 * race with one of those can only cost a compilation. */
static bool is_unused(const sheaf_routine *routine) {
    sheaf_computation *computation = routine->computation;
    return atomic_load(&sheaf_header_of(computation)->references) ==
           atomic_load(&computation->routines);
}

static bool evict_unused(sheaf_routine **set) {
    size_t way = 0, kept = 0;
    for (; way < SHEAF_CACHE_WAYS && set[way]; way++) {
        sheaf_routine *routine = set[way];
        set[way] = NULL;
        if (is_unused(routine))
            sheaf_release(routine);
        else
            set[kept++] = routine;
    }
    return kept < way;
}

/* Evicting a routine can leave those of its inner functions unused, so this repeats. */
void sheaf_engine_evict_unused(sheaf_engine *engine) {
    for (bool has_evicted = true; has_evicted;) {
        has_evicted = false;
        for (size_t i = 0; i < SHEAF_CACHE_SETS; i++)
            has_evicted |= evict_unused(engine->routines[i]);
    }
}

sheaf_status sheaf_engine_routine(sheaf_engine *engine, const sheaf_computation *computation,
                                  sheaf_routine **out) {
    sheaf_routine **set =
        engine->routines[sheaf_scramble((uintptr_t)computation) % SHEAF_CACHE_SETS];
    size_t way = 0;
    while (way + 1 < SHEAF_CACHE_WAYS && set[way] && set[way]->computation != computation)
        way++;
    sheaf_routine *routine = set[way];
    bool is_new = !routine || routine->computation != computation;
    if (is_new) {
        /* What is cached outlives this call, so it must not stay charged to it. */
        sheaf_account *account = sheaf_account_enter(NULL);
        sheaf_status status = sheaf_routine_compile(computation, &routine);
        sheaf_account_enter(account);
        SHEAF_TRY(status);
        sheaf_release(set[way]);
    }
    for (; way > 0; way--)
        set[way] = set[way - 1];
    set[0] = routine;
    if (is_new)
        sheaf_engine_evict_unused(engine);
    *out = sheaf_retain(routine);
    return SHEAF_OK;
}
