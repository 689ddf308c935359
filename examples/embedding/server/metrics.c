#include "metrics.h"

#include <inttypes.h>
#include <stdio.h>

#define MOST_METRIC_TEXT 256

typedef struct metric {
    const char *name, *type, *help;
    uint64_t value;
} metric;

void metrics_respond(const sheaf_runtime *runtime, connection *caller) {
    sheaf_counters now = {.size = sizeof now};
    sheaf_runtime_counters(runtime, &now);
    const metric metrics[] = {
        {"sheaf_calls_in_progress", "gauge", "Calls running now.", now.calls_in_progress},
        {"sheaf_calls_finished_total", "counter", "Calls that have ended.", now.calls_finished},
        {"sheaf_calls_failed_total", "counter", "Calls that ended in an error.", now.calls_failed},
        {"sheaf_calls_refused_total", "counter", "Calls refused for lack of room.",
         now.calls_refused},
        {"sheaf_queue_depth", "gauge", "Pieces of work that wait for a thread.", now.queue_depth},
        {"sheaf_live_values", "gauge", "Tensors that calls hold.", now.live_values},
        {"sheaf_live_bytes", "gauge", "Bytes in those tensors.", now.live_bytes},
    };
    enum {
        COUNT = sizeof metrics / sizeof metrics[0]
    };
    char text[COUNT * MOST_METRIC_TEXT], *end = text;
    for (const metric *each = metrics; each < metrics + COUNT; each++)
        end += snprintf(end, MOST_METRIC_TEXT, "# HELP %s %s\n# TYPE %s %s\n%s %" PRIu64 "\n",
                        each->name, each->help, each->name, each->type, each->name, each->value);
    http_respond(caller, HTTP_STATUS_OK, "text/plain; version=0.0.4", text);
}
