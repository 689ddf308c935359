/* DP-SGD, the job's `client.dp`, which protects one row of one client.
 *
 * Nothing here depends on how many rows a client has, for that count is not public: neither the
 * chance of a row, the number of steps, the denominator, nor the client's weight in the mean. */
#ifndef SHEAF_LEARNING_PRIVACY_SGD_H
#define SHEAF_LEARNING_PRIVACY_SGD_H

#include "learning/privacy/gaussian.h"

typedef struct sheaf_private_sgd {
    sheaf_gaussian gaussian;
    double clip, sampling_rate;
    size_t steps; /* of one client in one round; 0 without DP-SGD */
} sheaf_private_sgd;

/* Leaves `out` alone if nothing is there. */
SHEAF_MUST_USE sheaf_status sheaf_private_sgd_read(sheaf_json place, size_t epochs,
                                                   sheaf_private_sgd *out);

#endif
