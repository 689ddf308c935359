/* The caller's end of a link: what the worker has been sent, and the calls that it is making. */
#ifndef SHEAF_TRANSPORTS_SERVICE_PEER_H
#define SHEAF_TRANSPORTS_SERVICE_PEER_H

#include "base/arena.h"
#include "transports/service/id_map.h"
#include "transports/service/link.h"
#include "transports/service/worker.pb-c.h"

typedef SHEAF_VECTOR(uint64_t) sheaf_numbers;

/* What the worker is assumed to keep, so that it need not be sent again. A wrong assumption costs
 * only a round trip. Starts as {0}. */
typedef struct sheaf_sent_cache {
    sheaf_id_map entries;
    uint64_t requests;        /* so far: its clock */
    size_t table_bytes, room; /* the worker's limit on those, or 0 */
} sheaf_sent_cache;

/* The number under which the worker keeps `value`, or 0. */
uint64_t sheaf_sent_cache_find(sheaf_sent_cache *sent, const sheaf_value *value);

/* Whether `value`, which takes `bytes` on the wire, is worth keeping; if so, it is now recorded.
 * `is_one_of_many`: it is an element or a client's member. */
bool sheaf_sent_cache_add(sheaf_sent_cache *sent, const sheaf_value *value, size_t bytes,
                          bool is_one_of_many, uint64_t number);

/* Ends a request. Drops what has gone unused for long enough, or `everything`, and adds its numbers
 * to `dropped`. */
SHEAF_MUST_USE sheaf_status sheaf_sent_cache_evict(sheaf_sent_cache *sent, bool everything,
                                                   sheaf_numbers *dropped);

/* An object, which several executors may share. */
typedef struct sheaf_peer {
    sheaf_link *link;
    sheaf_executor *own; /* a stack in this process, for what only that can read */
    atomic_uint_least64_t numbers;
    sheaf_actor *actor;
    sheaf_sent_cache sent; /* only the actor touches it */

    pthread_mutex_t lock;
    sheaf_numbers discarded;     /* under the lock: what the worker has yet to be told to forget */
    atomic_bool has_flush_timer; /* a timer will tell it, unless a call does first */
} sheaf_peer;

/* Any thread. Each has the worker forget items and calls: at once, which cancels a call that is
 * running; or with the next request, and soon if there is none. */
void sheaf_peer_forget(const sheaf_peer *peer, size_t count, const uint64_t *numbers);
void sheaf_peer_discard(sheaf_peer *peer, size_t count, const uint64_t *numbers);

/* For that request. The caller frees them. */
sheaf_numbers sheaf_peer_take_discarded(sheaf_peer *peer);

static inline uint64_t sheaf_peer_number(sheaf_peer *peer) {
    return atomic_fetch_add(&peer->numbers, 1) + 1;
}

/* An object: a call that the worker has been asked to make. */
typedef struct sheaf_remote_call {
    sheaf_peer *peer;
    uint64_t number;
    sheaf_context *context;
    sheaf_type *type; /* of the result */
    bool is_whole;

    sheaf_promise *promise;
    sheaf_future *answer; /* the reply's `result`, checked against the type */

    sheaf_value *function, *argument; /* until the answer; either may be NULL */
    sheaf_numbers forgotten;          /* by its request, until that is known to have arrived */
    bool is_repeat;
} sheaf_remote_call;

/* `is_whole` is worker.proto's `whole`. The worker forgets the call when the remote call is freed.
 */
SHEAF_MUST_USE sheaf_status sheaf_remote_call_start(sheaf_peer *peer, const sheaf_context *context,
                                                    const sheaf_value *function,
                                                    const sheaf_value *argument,
                                                    const sheaf_type *type, bool is_whole,
                                                    sheaf_remote_call **out);

/* A remote reference is content that stands for one leaf of a remote call's result, which may not
 * exist yet. */
typedef struct sheaf_remote_ref {
    sheaf_remote_call *remote_call;
    size_t index;
} sheaf_remote_ref;

/* The remote call's result, with a remote reference for each leaf. */
SHEAF_MUST_USE sheaf_status sheaf_remote_call_refs(const sheaf_remote_call *remote_call,
                                                   sheaf_value **out);
const sheaf_remote_ref *
sheaf_remote_ref_of(const sheaf_value *content); /* NULL for anything else */

/* On the peer's actor. With `inlines_refs`, one whose leaf has come back is sent as that
 * value. */
SHEAF_MUST_USE sheaf_status sheaf_item_write(sheaf_peer *peer, sheaf_arena *arena,
                                             const sheaf_value *content, bool inlines_refs,
                                             Sheaf__Item **out);

#endif
