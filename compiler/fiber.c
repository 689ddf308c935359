/* Switches between a lane's stack and a fiber's. */
#include "compiler/fiber.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <uv.h>

#include "compiler/engine.h"

#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#define WITH_ASAN(...) __VA_ARGS__
#else
#define WITH_ASAN(...)
#endif
#if defined(__SANITIZE_THREAD__) || __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define WITH_TSAN(...) __VA_ARGS__
#else
#define WITH_TSAN(...)
#endif

enum {
    STACK_BYTES = 1 << 20, /* only the pages that are touched take memory */
    GUARD_BYTES = 64 << 10,
    LEAST_TURN = SHEAF_SLICE_FUEL / 4 /* so that brief work is seldom paused */
};

/* Where to carry on. The sanitizers must be told the rest. */
typedef struct place {
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    void *thread;
} place;

struct sheaf_fiber {
    sheaf_pacer pacer;
    place inside, outside;
    char *mapping;
    uint64_t turn_end;
    sheaf_status (*work)(void *state);
    void *state;
    sheaf_status status;
};

/* Not swapcontext, about which AddressSanitizer prints a warning. */
static void switch_place(place *from, place *to) {
    volatile bool is_back = false;
    WITH_ASAN(void *frames = NULL);
    getcontext(&from->context);
    if (is_back) {
        WITH_ASAN(__sanitizer_finish_switch_fiber(frames, &to->stack, &to->stack_size));
        return;
    }
    is_back = true;
    WITH_ASAN(__sanitizer_start_switch_fiber(&frames, to->stack, to->stack_size));
    WITH_TSAN(from->thread = __tsan_get_current_fiber(); __tsan_switch_to_fiber(to->thread, 0));
    setcontext(&to->context);
}

static void check_time(sheaf_pacer *pacer) {
    sheaf_fiber *self = (sheaf_fiber *)pacer;
    if (uv_hrtime() < self->turn_end)
        return;
    self->status = sheaf_suspended();
    switch_place(&self->inside, &self->outside);
}

/* makecontext passes no pointers, so the fiber comes as the thread's pacer. */
static void serve(void) {
    sheaf_fiber *self = (sheaf_fiber *)sheaf_pacer_enter(NULL);
    sheaf_pacer_enter(&self->pacer);
    WITH_ASAN(
        __sanitizer_finish_switch_fiber(NULL, &self->outside.stack, &self->outside.stack_size));
    for (;;) {
        self->status = self->work(self->state);
        switch_place(&self->inside, &self->outside);
    }
}

static void destroy_fiber(void *object) {
    sheaf_fiber *self = object;
    if (!self->mapping)
        return;
    WITH_ASAN(__asan_unpoison_memory_region(self->mapping, GUARD_BYTES + STACK_BYTES));
    WITH_TSAN(__tsan_destroy_fiber(self->inside.thread));
    munmap(self->mapping, GUARD_BYTES + STACK_BYTES);
}

static void prepare_start(place *start, char *stack) {
    getcontext(&start->context);
    start->stack = start->context.uc_stack.ss_sp = stack;
    start->stack_size = start->context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&start->context, serve, 0);
    WITH_TSAN(start->thread = __tsan_create_fiber(0));
}

static sheaf_status create_fiber(sheaf_fiber **out) {
    SHEAF_SCOPED sheaf_fiber *self = sheaf_object_create(sizeof *self, destroy_fiber);
    if (!self)
        return sheaf_no_memory();
    char *mapping = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED)
        return sheaf_no_memory();
    self->mapping = mapping;
    self->pacer.check = check_time;
    prepare_start(&self->inside, mapping + GUARD_BYTES);
    if (mprotect(mapping, GUARD_BYTES, PROT_NONE))
        return sheaf_no_memory();
    *out = SHEAF_TAKE(self);
    return SHEAF_OK;
}

sheaf_status sheaf_fiber_run(sheaf_fiber **paused, sheaf_machine *machine,
                             sheaf_status (*work)(void *state), void *state) {
    sheaf_engine *engine = machine->engine;
    if (!*paused && engine->idle_fiber)
        *paused = SHEAF_TAKE(engine->idle_fiber);
    if (!*paused)
        SHEAF_TRY(create_fiber(paused));
    sheaf_fiber *self = *paused;
    self->work = work;
    self->state = state;
    uint64_t began = uv_hrtime();
    self->turn_end = began + (uint64_t)(machine->fuel > LEAST_TURN ? machine->fuel : LEAST_TURN);
    sheaf_pacer *before = sheaf_pacer_enter(&self->pacer);
    switch_place(&self->outside, &self->inside);
    sheaf_pacer_enter(before);
    machine->fuel -= (int64_t)(uv_hrtime() - began);
    if (self->status != sheaf_suspended()) {
        sheaf_release(engine->idle_fiber);
        engine->idle_fiber = SHEAF_TAKE(*paused);
    }
    return self->status;
}
