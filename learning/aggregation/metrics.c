/* What an aggregation tells of itself: its stages' metrics, and the bytes that it moved. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "learning/aggregation/parts.h"

/* A stage's name, with its index if an earlier stage has the same. */
static const char *label_of(const sheaf_aggregation *self, size_t index) {
    const char *name = self->stages[index].name;
    size_t first = 0, room = strlen(name) + sizeof "_18446744073709551615";
    while (strcmp(self->stages[first].name, name) != 0)
        first++;
    char *label = first < index ? sheaf_builder_allocate(self->builder, room, 1) : NULL;
    if (label)
        snprintf(label, room, "%s_%zu", name, index);
    return label ? label : name;
}

static sheaf_node *stages_metrics(const sheaf_aggregation *self, const sheaf_stage_step *steps) {
    const char **names = sheaf_builder_allocate(self->builder, self->count, sizeof *names);
    sheaf_node **fields = sheaf_builder_allocate(self->builder, self->count, sizeof *fields);
    size_t count = 0;
    for (size_t i = 0; names && fields && i < self->count; i++) {
        sheaf_node *metrics = steps[i].metrics;
        if (!metrics || !metrics->type->leaf_count)
            continue;
        names[count] = label_of(self, i);
        fields[count++] = metrics;
    }
    return count ? sheaf_build_struct(self->builder, count, names, fields) : NULL;
}

/* A `?` counts as no elements. */
static double bytes_in(sheaf_builder *builder, const sheaf_type *type) {
    sheaf_type **leaves = sheaf_builder_allocate(builder, type->leaf_count, sizeof *leaves);
    if (!leaves)
        return 0;
    sheaf_type_leaves(type, leaves);
    double total = 0;
    for (size_t i = 0; i < type->leaf_count; i++) {
        if (leaves[i]->kind != SHEAF_TENSOR)
            continue;
        double bytes = (double)sheaf_dtypes[leaves[i]->tensor.dtype].size;
        for (size_t axis = 0; axis < leaves[i]->tensor.rank; axis++)
            bytes *= fmax(0, (double)leaves[i]->tensor.sizes[axis]);
        total += bytes;
    }
    return total;
}

static sheaf_node *bytes_of_cohort(sheaf_builder *builder, sheaf_node *tally,
                                   const sheaf_type *each) {
    return SHEAF_APPLY(builder, "multiply", sheaf_build_field(builder, tally, "clients"),
                       sheaf_build_scalar(builder, SHEAF_INT64, bytes_in(builder, each)));
}

sheaf_node *sheaf_build_aggregation_metrics(const sheaf_aggregation *self,
                                            const sheaf_stage_step *steps, sheaf_node *tally) {
    sheaf_named_node fields[3] = {0}, *next = fields;
    sheaf_node *stages = stages_metrics(self, steps);
    if (stages)
        *next++ = (sheaf_named_node){"aggregator", stages};
    if (self->codec && !self->is_private)
        *next = (sheaf_named_node){
            "bytes", SHEAF_RECORD(self->builder,
                                  {"up", bytes_of_cohort(self->builder, tally, self->message)},
                                  {"down", bytes_of_cohort(self->builder, tally, self->sent)})};
    return sheaf_build_record(self->builder, fields);
}
