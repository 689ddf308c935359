/* What a host can see of a runtime: its counters, its trace and its log. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "executors/runtime/runtime.h"
#include "serialization/file.h"

enum {
    LOG_LINE_BYTES = 1024
};

static uint64_t queue_depth(const sheaf_runtime *runtime) {
    uint64_t depth = sheaf_lane_depth(runtime->io);
    for (size_t i = 0; i < runtime->lanes->count; i++) {
        const sheaf_scheduler *scheduler = runtime->schedulers->items[i];
        depth += sheaf_lane_depth(runtime->lanes->items[i]) + scheduler->waiting;
    }
    return depth;
}

void sheaf_runtime_counters(const sheaf_runtime *runtime, sheaf_counters *counters) {
    const sheaf_account *account = runtime->account;
    sheaf_counters now = {
        .size = counters->size,
        .calls_in_progress = runtime->calls.in_progress,
        .calls_finished = runtime->calls.finished,
        .calls_failed = runtime->calls.failed,
        .calls_refused = runtime->calls.refused,
        .queue_depth = queue_depth(runtime),
        .live_values = account ? account->values : 0,
        .live_bytes = account ? account->bytes : 0,
    };
    /* The caller's struct may be of an older version, or of a newer one. */
    memset(counters, 0, now.size);
    memcpy(counters, &now, now.size < sizeof now ? now.size : sizeof now);
}

sheaf_status sheaf_runtime_write_trace(sheaf_runtime *runtime, const char *path) {
    if (!runtime->trace)
        return sheaf_fail(SHEAF_INVALID, "there is no trace: set the runtime's `trace` option");
    SHEAF_SCOPED char *text = NULL;
    SHEAF_TRY(sheaf_trace_render(runtime->trace, &text));
    return sheaf_file_write(sheaf_destination_of(path), text, strlen(text));
}

void sheaf_log(const sheaf_runtime *runtime, sheaf_log_level level, const char *format, ...) {
    if (!runtime->options.log)
        return;
    char whole[LOG_LINE_BYTES], line[LOG_LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(whole, sizeof whole, format, arguments);
    va_end(arguments);
    sheaf_redact_text(&runtime->redactions, SHEAF_EXCERPTS_TOO, whole, line, sizeof line);
    /* A message can quote a caller's URI, which must not be able to forge a line. */
    for (char *byte = line; *byte; byte++)
        if ((unsigned char)*byte < ' ')
            *byte = ' ';
    runtime->options.log(runtime->options.user_data, level, line);
}
