/* The thread that moves MPI's messages. MPI has no descriptor to wait on, and its own waits spin on
 * a core that a lane needs. So the thread polls, and in between sleeps for a small part of the time
 * that it has been idle. Even those wake-ups would take a twentieth of a busy core, so they are
 * rare while the rank is at work. */
#include "transports/mpi/progress_thread.h"

#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

enum {
    CHUNK_BYTES = 4 << 20,  /* MPI counts in ints */
    SHORTEST_SLEEP = 20000, /* nanoseconds */
    LONGEST_SLEEP = 1000000,
    IDLE_TIME_PER_SLEEP = 32
};

typedef struct head {
    sheaf_envelope envelope;
    uint64_t size;
} head;

/* It travels as its head, and then its body in chunks. */
typedef struct message {
    struct message *next;
    head head;
    sheaf_bytes *body;
    bool has_begun;
    size_t moved; /* bytes of the body that MPI has been given */
} message;

typedef struct direction {
    MPI_Request request;
    message *message; /* on its way; or NULL */
    bool has_ended;
} direction;

typedef struct neighbour {
    int rank;
    direction out, in;
    message *queue, **end; /* under the progress thread's lock */
} neighbour;

struct sheaf_progress_thread {
    sheaf_mpi_handler handler;
    void *state;
    uv_thread_t thread;
    uv_mutex_t lock;
    uv_cond_t wakeup;
    bool has_news, is_closing;
    size_t calls; /* that the rank is working on */
    size_t count;
    neighbour neighbours[];
};

/* MPI_THREAD_SERIALIZED allows one call at a time in the whole process, and any thread may abort.
 */
static pthread_mutex_t mpi_lock = PTHREAD_MUTEX_INITIALIZER;

void sheaf_progress_thread_abort(sheaf_status cause) {
    fprintf(stderr, "sheaf: %s\n", sheaf_status_message(cause));
    pthread_mutex_lock(&mpi_lock);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _Exit(EXIT_FAILURE);
}

static void *must_have(void *memory) {
    if (!memory)
        sheaf_progress_thread_abort(sheaf_no_memory());
    return memory;
}

static void discard(direction *way) {
    way->has_ended = way->message->head.envelope.kind == SHEAF_MPI_CLOSE;
    sheaf_release(way->message->body);
    sheaf_free(way->message);
    way->message = NULL;
}

static bool is_ready(direction *way) {
    int is_done;
    pthread_mutex_lock(&mpi_lock);
    MPI_Test(&way->request, &is_done, MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&mpi_lock);
    return is_done;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
/* `is_ready` completes the request. MPI keeps one sender's messages with one tag in order, and its
 * default handler ends all ranks on an error. */
static void start(neighbour *peer, direction *way, void *part, int size) {
    pthread_mutex_lock(&mpi_lock);
    if (way == &peer->out)
        MPI_Isend(part, size, MPI_BYTE, peer->rank, 0, MPI_COMM_WORLD, &way->request);
    else
        MPI_Irecv(part, size, MPI_BYTE, peer->rank, 0, MPI_COMM_WORLD, &way->request);
    pthread_mutex_unlock(&mpi_lock);
}

/* The message's next part, whose size is 0 if there is none. */
static void *next_part(message *self, int *size) {
    if (!self->has_begun) {
        self->has_begun = true;
        *size = sizeof self->head;
        return &self->head;
    }
    size_t first = self->moved, left = self->head.size - first;
    *size = left < CHUNK_BYTES ? (int)left : CHUNK_BYTES;
    self->moved += (size_t)*size;
    return left ? self->body->data + first : NULL;
}

static message *dequeue(sheaf_progress_thread *progress, neighbour *peer) {
    uv_mutex_lock(&progress->lock);
    message *first = peer->queue;
    if (first && !(peer->queue = first->next))
        peer->end = &peer->queue;
    uv_mutex_unlock(&progress->lock);
    return first;
}

/* Each of these two takes one step, if it can. */
static bool send_more(sheaf_progress_thread *progress, neighbour *peer) {
    direction *way = &peer->out;
    if (!is_ready(way) || (!way->message && !(way->message = dequeue(progress, peer))))
        return false;
    int size;
    void *part = next_part(way->message, &size);
    if (size)
        start(peer, way, part, size);
    else
        discard(way);
    return true;
}

static bool receive_more(sheaf_progress_thread *progress, neighbour *peer) {
    direction *way = &peer->in;
    if (way->has_ended || !is_ready(way))
        return false;
    if (!way->message)
        way->message = must_have(sheaf_allocate(1, sizeof(message)));
    else if (!way->message->body)
        way->message->body = must_have(sheaf_bytes_create(way->message->head.size));
    int size;
    void *part = next_part(way->message, &size);
    if (size) {
        start(peer, way, part, size);
    } else {
        progress->handler(progress->state, peer->rank, way->message->head.envelope,
                          way->message->body);
        discard(way);
    }
    return true;
}

/* Returns whether this rank woke the thread, after which more is likely to follow. */
static bool sleep_briefly(sheaf_progress_thread *progress, uint64_t idle_time, bool is_moving) {
    uint64_t span = idle_time / IDLE_TIME_PER_SLEEP;
    span = span < SHORTEST_SLEEP ? SHORTEST_SLEEP : span > LONGEST_SLEEP ? LONGEST_SLEEP : span;
    uv_mutex_lock(&progress->lock);
    if (!progress->has_news)
        uv_cond_timedwait(&progress->wakeup, &progress->lock,
                          progress->calls && !is_moving ? LONGEST_SLEEP : span);
    bool has_news = progress->has_news;
    progress->has_news = false;
    uv_mutex_unlock(&progress->lock);
    return has_news;
}

static void carry_messages(void *argument) {
    sheaf_progress_thread *progress = argument;
    uint64_t last_busy = uv_hrtime();
    for (bool is_open = true; is_open;) {
        bool has_moved = false, is_moving = false;
        is_open = false;
        for (neighbour *peer = progress->neighbours; peer < progress->neighbours + progress->count;
             peer++) {
            has_moved |= send_more(progress, peer);
            has_moved |= receive_more(progress, peer);
            is_moving |= peer->out.message || (peer->in.message && peer->in.message->body);
            is_open |= !peer->out.has_ended || !peer->in.has_ended;
        }
        if (has_moved || sleep_briefly(progress, uv_hrtime() - last_busy, is_moving))
            last_busy = uv_hrtime();
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void destroy_progress_thread(void *object) {
    sheaf_progress_thread *progress = object;
    uv_cond_destroy(&progress->wakeup);
    uv_mutex_destroy(&progress->lock);
}

sheaf_status sheaf_progress_thread_open(size_t count, const int *neighbours,
                                        sheaf_mpi_handler handler, void *state,
                                        sheaf_progress_thread **out) {
    sheaf_progress_thread *progress =
        sheaf_object_create(sizeof *progress + count * sizeof(neighbour), destroy_progress_thread);
    if (!progress)
        return sheaf_no_memory();
    *progress = (sheaf_progress_thread){handler, state, .count = count};
    for (size_t i = 0; i < count; i++)
        progress->neighbours[i] =
            (neighbour){neighbours[i], .out.request = MPI_REQUEST_NULL,
                        .in.request = MPI_REQUEST_NULL, .end = &progress->neighbours[i].queue};
    int error = uv_mutex_init(&progress->lock);
    error = error ? error : uv_cond_init(&progress->wakeup);
    error = error ? error : uv_thread_create(&progress->thread, carry_messages, progress);
    if (error) {
        sheaf_release(progress);
        return sheaf_fail(SHEAF_FAILED, "cannot start a thread: %s", uv_strerror(error));
    }
    *out = progress;
    return SHEAF_OK;
}

static void wake(sheaf_progress_thread *progress) {
    progress->has_news = true;
    uv_cond_signal(&progress->wakeup);
}

void sheaf_progress_thread_begin_work(sheaf_progress_thread *progress) {
    uv_mutex_lock(&progress->lock);
    progress->calls++;
    uv_mutex_unlock(&progress->lock);
}

void sheaf_progress_thread_end_work(sheaf_progress_thread *progress) {
    uv_mutex_lock(&progress->lock);
    if (!--progress->calls)
        wake(progress);
    uv_mutex_unlock(&progress->lock);
}

static void enqueue(sheaf_progress_thread *progress, neighbour *peer, sheaf_envelope envelope,
                    const sheaf_bytes *body) {
    message *own = must_have(sheaf_allocate(1, sizeof *own));
    *own = (message){.head = {envelope, body ? body->size : 0}, .body = sheaf_retain(body)};
    *peer->end = own;
    peer->end = &own->next;
    wake(progress);
}

void sheaf_progress_thread_send(sheaf_progress_thread *progress, int rank, sheaf_envelope envelope,
                                const sheaf_bytes *body) {
    uv_mutex_lock(&progress->lock);
    for (size_t i = 0; i < progress->count && !progress->is_closing; i++)
        if (progress->neighbours[i].rank == rank)
            enqueue(progress, &progress->neighbours[i], envelope, body);
    uv_mutex_unlock(&progress->lock);
}

void sheaf_progress_thread_close(sheaf_progress_thread *progress) {
    uv_mutex_lock(&progress->lock);
    progress->is_closing = true;
    for (size_t i = 0; i < progress->count; i++)
        enqueue(progress, &progress->neighbours[i], (sheaf_envelope){.kind = SHEAF_MPI_CLOSE},
                NULL);
    uv_mutex_unlock(&progress->lock);
    uv_thread_join(&progress->thread);
}
