/* The runtime's counters, for Prometheus. */
#ifndef METRICS_H
#define METRICS_H

#include "http.h"

void metrics_respond(const sheaf_runtime *runtime, connection *caller);

#endif
