/* MPI has nothing to wait on, and its own waits spin on a core that a lane needs. So the thread
 * polls, and sleeps in between for a small part of the time that it has been idle. Even those
 * wake-ups would take a twentieth of a busy core, so they are rare while the rank is at work. */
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
typedef struct letter {
    struct letter *next;
    head head;
    sheaf_bytes *body;
    bool has_begun;
    size_t moved; /* bytes of the body that MPI has been given */
} letter;

typedef struct direction {
    MPI_Request request;
    letter *letter; /* on its way; or NULL */
    bool has_ended;
} direction;

typedef struct neighbour {
    int rank;
    direction out, in;
    letter *queue, **end; /* under the post's lock */
} neighbour;

struct sheaf_post {
    sheaf_letter_handler handler;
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
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

void sheaf_post_abort(sheaf_status cause) {
    fprintf(stderr, "sheaf: %s\n", sheaf_status_message(cause));
    pthread_mutex_lock(&turn);
    MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
    _Exit(EXIT_FAILURE);
}

static void *must_have(void *memory) {
    if (!memory)
        sheaf_post_abort(sheaf_no_memory());
    return memory;
}

static void discard(direction *way) {
    way->has_ended = way->letter->head.envelope.kind == SHEAF_FAREWELL;
    sheaf_release(way->letter->body);
    sheaf_free(way->letter);
    way->letter = NULL;
}

static bool is_ready(direction *way) {
    int is_done;
    pthread_mutex_lock(&turn);
    MPI_Test(&way->request, &is_done, MPI_STATUS_IGNORE);
    pthread_mutex_unlock(&turn);
    return is_done;
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
/* `is_ready` completes the request. MPI keeps one sender's messages with one tag in order, and its
 * default handler ends all ranks on an error. */
static void start(neighbour *peer, direction *way, void *part, int size) {
    pthread_mutex_lock(&turn);
    if (way == &peer->out)
        MPI_Isend(part, size, MPI_BYTE, peer->rank, 0, MPI_COMM_WORLD, &way->request);
    else
        MPI_Irecv(part, size, MPI_BYTE, peer->rank, 0, MPI_COMM_WORLD, &way->request);
    pthread_mutex_unlock(&turn);
}

/* The letter's next part, whose size is 0 if there is none. */
static void *next_part(letter *self, int *size) {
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

static letter *dequeue(sheaf_post *post, neighbour *peer) {
    uv_mutex_lock(&post->lock);
    letter *first = peer->queue;
    if (first && !(peer->queue = first->next))
        peer->end = &peer->queue;
    uv_mutex_unlock(&post->lock);
    return first;
}

/* Each of these two takes one step, if it can. */
static bool send_more(sheaf_post *post, neighbour *peer) {
    direction *way = &peer->out;
    if (!is_ready(way) || (!way->letter && !(way->letter = dequeue(post, peer))))
        return false;
    int size;
    void *part = next_part(way->letter, &size);
    if (size)
        start(peer, way, part, size);
    else
        discard(way);
    return true;
}

static bool receive_more(sheaf_post *post, neighbour *peer) {
    direction *way = &peer->in;
    if (way->has_ended || !is_ready(way))
        return false;
    if (!way->letter)
        way->letter = must_have(sheaf_allocate(1, sizeof(letter)));
    else if (!way->letter->body)
        way->letter->body = must_have(sheaf_bytes_create(way->letter->head.size));
    int size;
    void *part = next_part(way->letter, &size);
    if (size) {
        start(peer, way, part, size);
    } else {
        post->handler(post->state, peer->rank, way->letter->head.envelope, way->letter->body);
        discard(way);
    }
    return true;
}

/* Returns whether there is news from this rank, after which more is likely to follow. */
static bool doze(sheaf_post *post, uint64_t idle_time, bool is_moving) {
    uint64_t span = idle_time / IDLE_TIME_PER_SLEEP;
    span = span < SHORTEST_SLEEP ? SHORTEST_SLEEP : span > LONGEST_SLEEP ? LONGEST_SLEEP : span;
    uv_mutex_lock(&post->lock);
    if (!post->has_news)
        uv_cond_timedwait(&post->wakeup, &post->lock,
                          post->calls && !is_moving ? LONGEST_SLEEP : span);
    bool has_news = post->has_news;
    post->has_news = false;
    uv_mutex_unlock(&post->lock);
    return has_news;
}

static void carry_letters(void *argument) {
    sheaf_post *post = argument;
    uint64_t last_busy = uv_hrtime();
    for (bool is_open = true; is_open;) {
        bool has_moved = false, is_moving = false;
        is_open = false;
        for (neighbour *peer = post->neighbours; peer < post->neighbours + post->count; peer++) {
            has_moved |= send_more(post, peer);
            has_moved |= receive_more(post, peer);
            is_moving |= peer->out.letter || (peer->in.letter && peer->in.letter->body);
            is_open |= !peer->out.has_ended || !peer->in.has_ended;
        }
        if (has_moved || doze(post, uv_hrtime() - last_busy, is_moving))
            last_busy = uv_hrtime();
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void destroy_post(void *object) {
    sheaf_post *post = object;
    uv_cond_destroy(&post->wakeup);
    uv_mutex_destroy(&post->lock);
}

sheaf_status sheaf_post_open(size_t count, const int *neighbours, sheaf_letter_handler handler,
                             void *state, sheaf_post **out) {
    sheaf_post *post = sheaf_object_create(sizeof *post + count * sizeof(neighbour), destroy_post);
    if (!post)
        return sheaf_no_memory();
    *post = (sheaf_post){handler, state, .count = count};
    for (size_t i = 0; i < count; i++)
        post->neighbours[i] =
            (neighbour){neighbours[i], .out.request = MPI_REQUEST_NULL,
                        .in.request = MPI_REQUEST_NULL, .end = &post->neighbours[i].queue};
    int error = uv_mutex_init(&post->lock);
    error = error ? error : uv_cond_init(&post->wakeup);
    error = error ? error : uv_thread_create(&post->thread, carry_letters, post);
    if (error) {
        sheaf_release(post);
        return sheaf_fail(SHEAF_FAILED, "cannot start a thread: %s", uv_strerror(error));
    }
    *out = post;
    return SHEAF_OK;
}

static void wake(sheaf_post *post) {
    post->has_news = true;
    uv_cond_signal(&post->wakeup);
}

void sheaf_post_clock_in(sheaf_post *post) {
    uv_mutex_lock(&post->lock);
    post->calls++;
    uv_mutex_unlock(&post->lock);
}

void sheaf_post_clock_out(sheaf_post *post) {
    uv_mutex_lock(&post->lock);
    if (!--post->calls)
        wake(post);
    uv_mutex_unlock(&post->lock);
}

static void enqueue(sheaf_post *post, neighbour *peer, sheaf_envelope envelope,
                    const sheaf_bytes *body) {
    letter *own = must_have(sheaf_allocate(1, sizeof *own));
    *own = (letter){.head = {envelope, body ? body->size : 0}, .body = sheaf_retain(body)};
    *peer->end = own;
    peer->end = &own->next;
    wake(post);
}

void sheaf_post_send(sheaf_post *post, int rank, sheaf_envelope envelope, const sheaf_bytes *body) {
    uv_mutex_lock(&post->lock);
    for (size_t i = 0; i < post->count && !post->is_closing; i++)
        if (post->neighbours[i].rank == rank)
            enqueue(post, &post->neighbours[i], envelope, body);
    uv_mutex_unlock(&post->lock);
}

void sheaf_post_close(sheaf_post *post) {
    uv_mutex_lock(&post->lock);
    post->is_closing = true;
    for (size_t i = 0; i < post->count; i++)
        enqueue(post, &post->neighbours[i], (sheaf_envelope){.kind = SHEAF_FAREWELL}, NULL);
    uv_mutex_unlock(&post->lock);
    uv_thread_join(&post->thread);
}
