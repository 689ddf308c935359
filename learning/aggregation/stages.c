/* The table of stages, and reading an aggregator's list of them. */
#include "learning/aggregation/stage.h"
#include "learning/programs/program.h"

static const struct {
    const char *name;
    sheaf_status (*read)(sheaf_aggregator_stage *stage);
} readers[] = {
    {"clip", sheaf_read_clip_stage},
    {"zero", sheaf_read_zero_stage},
    {"quantize", sheaf_read_quantize_stage},
    {"median", sheaf_read_median_stage},
    {"trimmed_mean", sheaf_read_trimmed_mean_stage},
    {"dp", sheaf_read_dp_stage},
};

void *sheaf_stage_init(sheaf_aggregator_stage *stage, const sheaf_stage_kind *kind, size_t size) {
    stage->kind = kind;
    stage->options = sheaf_object_create(size, NULL);
    return stage->options;
}

static sheaf_status read_stage(sheaf_aggregator_stage *stage) {
    size_t row;
    if (sheaf_is_program(stage->place))
        return sheaf_read_program_stage(stage);
    SHEAF_TRY(SHEAF_JSON_JOB_KIND(stage->place, "stage", readers, &row));
    stage->name = readers[row].name;
    return readers[row].read(stage);
}

static bool is_last(const sheaf_aggregator_stage *stage) {
    return stage->kind->combine || stage->kind->release;
}

static sheaf_status check_order(const sheaf_aggregator_stage *before,
                                const sheaf_aggregator_stage *stage) {
    if (is_last(before))
        return sheaf_json_fail(before->place,
                               "%s must be the last stage, for it makes one update of them all",
                               before->name);
    if (before->kind->decode && !is_last(stage) && !stage->kind->choose)
        return sheaf_json_fail(stage->place,
                               "%s must come before %s, after which the update has left its client",
                               stage->name, before->name);
    return SHEAF_OK;
}

sheaf_status sheaf_check_stage_order(const sheaf_aggregator *aggregator) {
    for (size_t i = 1; i < aggregator->count; i++)
        SHEAF_TRY(check_order(&aggregator->stages[i - 1], &aggregator->stages[i]));
    return SHEAF_OK;
}

sheaf_status sheaf_aggregator_read(sheaf_json place, sheaf_aggregator *out) {
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(place, 0, SIZE_MAX, &count));
    out->stages = sheaf_allocate(count, sizeof *out->stages);
    if (!out->stages)
        return sheaf_no_memory();
    out->count = count;
    for (size_t i = 0; i < count; i++) {
        out->stages[i].place = sheaf_json_item(place, i);
        SHEAF_TRY(read_stage(&out->stages[i]));
    }
    return sheaf_check_stage_order(out);
}

void sheaf_aggregator_clear(sheaf_aggregator *aggregator) {
    for (size_t i = 0; i < aggregator->count; i++)
        sheaf_release(aggregator->stages[i].options);
    sheaf_free(aggregator->stages);
    *aggregator = (sheaf_aggregator){0};
}

const sheaf_aggregator_stage *sheaf_last_stage(const sheaf_aggregator *aggregator) {
    if (!aggregator->count || !is_last(&aggregator->stages[aggregator->count - 1]))
        return NULL;
    return &aggregator->stages[aggregator->count - 1];
}

bool sheaf_aggregator_is_private(const sheaf_aggregator *aggregator) {
    const sheaf_aggregator_stage *last = sheaf_last_stage(aggregator);
    return last && last->kind->release;
}
