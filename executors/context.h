/* The inside of a context. Requests always have one: the defaults are a constant. */
#ifndef SHEAF_EXECUTORS_CONTEXT_H
#define SHEAF_EXECUTORS_CONTEXT_H

#include "base/status.h"
#include "sheaf/executor.h"

/* The clients that a request is about. */
typedef struct sheaf_cohort {
    bool known;
    size_t count;
    size_t first;  /* the number of its first client in the whole call, for messages */
    bool is_block; /* the request is one block's work, on its way to a client stack */
} sheaf_cohort;

struct sheaf_context {
    sheaf_context *origin; /* the host's context, if this one was derived from it */
    atomic_bool cancelled;
    sheaf_cohort cohort;
};

const sheaf_context *sheaf_context_or_default(const sheaf_context *context);

/* The same call, about other clients. */
SHEAF_MUST_USE sheaf_status sheaf_context_derive(const sheaf_context *context, sheaf_cohort cohort,
                                                 sheaf_context **out);

/* SHEAF_OK if the number of clients is known, and else an error that says how to give it. */
SHEAF_MUST_USE sheaf_status sheaf_cohort_expect_known(sheaf_cohort cohort);

#endif
