/* Collects spans under a lock, and writes them in Chrome's trace format. */
#include "actors/trace.h"

#include <inttypes.h>

#include "base/text.h"

enum {
    THREAD_NAME_BYTES = 16,
    NANOSECONDS_PER_MICROSECOND = 1000
};

typedef struct span {
    const char *category, *name;
    uint64_t began, ended; /* `ended` is 0 while its future is pending */
    unsigned thread;
    bool asynchronous;
} span;

typedef struct traced_thread {
    pthread_t id;
    char name[THREAD_NAME_BYTES];
} traced_thread;

struct sheaf_trace {
    pthread_mutex_t lock;
    uint64_t origin;
    SHEAF_VECTOR(span) spans;
    SHEAF_VECTOR(traced_thread) threads;
    size_t capacity, dropped;
};

typedef struct follower {
    sheaf_listener listener;
    sheaf_trace *trace;
    sheaf_future *future;
    size_t index;
} follower;

static void destroy_trace(void *object) {
    sheaf_trace *trace = object;
    sheaf_free(trace->spans.items);
    sheaf_free(trace->threads.items);
}

sheaf_status sheaf_trace_create(size_t capacity, sheaf_trace **out) {
    sheaf_trace *trace = sheaf_object_create(sizeof *trace, destroy_trace);
    if (!trace)
        return sheaf_no_memory();
    pthread_mutex_init(&trace->lock, NULL);
    trace->capacity = capacity;
    trace->origin = uv_hrtime();
    *out = trace;
    return SHEAF_OK;
}

static bool find_thread(sheaf_trace *trace, unsigned *index) {
    traced_thread self = {.id = pthread_self()};
    for (*index = 0; *index < trace->threads.count; ++*index)
        if (pthread_equal(trace->threads.items[*index].id, self.id))
            return true;
    pthread_getname_np(self.id, self.name, sizeof self.name);
    return SHEAF_PUSH(&trace->threads, self) == SHEAF_OK;
}

static bool keep(sheaf_trace *trace, span item, size_t *index) {
    pthread_mutex_lock(&trace->lock);
    *index = trace->spans.count;
    bool kept = *index < trace->capacity && find_thread(trace, &item.thread) &&
                SHEAF_PUSH(&trace->spans, item) == SHEAF_OK;
    trace->dropped += !kept;
    pthread_mutex_unlock(&trace->lock);
    return kept;
}

static void end_span(sheaf_message *message) {
    follower *self = (follower *)message;
    pthread_mutex_lock(&self->trace->lock);
    self->trace->spans.items[self->index].ended = uv_hrtime();
    pthread_mutex_unlock(&self->trace->lock);
    sheaf_release(self->trace);
    sheaf_release(self->future);
    sheaf_free(self);
}

void sheaf_trace_record(sheaf_trace *trace, const char *category, const char *name, uint64_t began,
                        sheaf_future *until) {
    bool pending = until && !sheaf_future_is_settled(until);
    span item = {category, name, began, pending ? 0 : uv_hrtime(), .asynchronous = pending};
    size_t index;
    if (!keep(trace, item, &index) || !pending)
        return;
    follower *self = sheaf_allocate(1, sizeof *self);
    if (!self) /* the span shows as unfinished */
        return;
    *self =
        (follower){{.message.deliver = end_span}, sheaf_retain(trace), sheaf_retain(until), index};
    sheaf_future_listen(until, &self->listener);
}

/* Names are only labels, so what JSON would need escaped is replaced. */
static void put_label(sheaf_text *text, const char *label) {
    for (; *label; label++) {
        bool plain = *label >= ' ' && *label <= '~' && *label != '"' && *label != '\\';
        sheaf_text_write(text, plain ? label : "?", 1);
    }
}

static void put_time(sheaf_text *text, const char *key, uint64_t nanoseconds) {
    sheaf_text_printf(text, ",\"%s\":%" PRIu64 ".%03" PRIu64, key,
                      nanoseconds / NANOSECONDS_PER_MICROSECOND,
                      nanoseconds % NANOSECONDS_PER_MICROSECOND);
}

static void open_event(sheaf_text *text, const span *item, char phase, uint64_t time) {
    sheaf_text_printf(text, ",\n{\"ph\":\"%c\",\"pid\":1,\"tid\":%u,\"cat\":\"", phase,
                      item->thread + 1);
    put_label(text, item->category);
    sheaf_text_put(text, "\",\"name\":\"");
    put_label(text, item->name);
    sheaf_text_put(text, "\"");
    put_time(text, "ts", time);
}

static void put_span(sheaf_text *text, const span *item, size_t id, uint64_t origin) {
    if (!item->asynchronous) {
        open_event(text, item, 'X', item->began - origin);
        put_time(text, "dur", item->ended - item->began);
        sheaf_text_put(text, "}");
        return;
    }
    open_event(text, item, 'b', item->began - origin);
    sheaf_text_printf(text, ",\"id\":%zu}", id);
    if (!item->ended)
        return;
    open_event(text, item, 'e', item->ended - origin);
    sheaf_text_printf(text, ",\"id\":%zu}", id);
}

/* Returns the number of spans, all of which are on these threads. */
static size_t put_preamble(sheaf_text *text, sheaf_trace *trace) {
    pthread_mutex_lock(&trace->lock);
    sheaf_text_printf(text, "{\"otherData\":{\"dropped_spans\":%zu},\"traceEvents\":[\n",
                      trace->dropped);
    sheaf_text_put(text, "{\"ph\":\"M\",\"pid\":1,\"tid\":0,\"name\":\"process_name\","
                         "\"args\":{\"name\":\"sheaf\"}}");
    for (size_t i = 0; i < trace->threads.count; i++) {
        sheaf_text_printf(text, ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%zu,", i + 1);
        sheaf_text_put(text, "\"name\":\"thread_name\",\"args\":{\"name\":\"");
        put_label(text, trace->threads.items[i].name);
        sheaf_text_put(text, "\"}}");
    }
    size_t count = trace->spans.count;
    pthread_mutex_unlock(&trace->lock);
    return count;
}

sheaf_status sheaf_trace_render(sheaf_trace *trace, char **out) {
    sheaf_text text = {0};
    size_t count = put_preamble(&text, trace);
    /* Locking for each span lets the lanes work meanwhile. */
    for (size_t i = 0; i < count; i++) {
        pthread_mutex_lock(&trace->lock);
        span item = trace->spans.items[i];
        pthread_mutex_unlock(&trace->lock);
        put_span(&text, &item, i + 1, trace->origin);
    }
    sheaf_text_put(&text, "\n]}\n");
    return sheaf_text_finish(&text, out);
}
