/* A job's `best`: which metric decides the best model, and when to stop. */
#ifndef SHEAF_JOBS_BEST_CONFIG_H
#define SHEAF_JOBS_BEST_CONFIG_H

#include "serialization/json/document.h"
#include "sheaf/type.h"

typedef struct sheaf_best_config {
    sheaf_json place;
    const char *metric; /* NULL if the job keeps no best model */
    bool is_of_program, is_maximized;
    double min_delta;
    size_t patience; /* or 0, never to stop */
} sheaf_best_config;

SHEAF_MUST_USE sheaf_status sheaf_best_config_read(sheaf_json place, sheaf_best_config *out);

/* Fails unless METRICS of this type have the metric, as one number, and its mode is known. */
SHEAF_MUST_USE sheaf_status sheaf_best_config_check(const sheaf_best_config *config,
                                                    const sheaf_type *metrics);

#endif
