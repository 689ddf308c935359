#include "importers/tensorflow/seen.h"

#include "importers/tensorflow/pipeline.h"

static tf_values with_reading(sheaf_builder *builder, tf_values seen, tf_value reading) {
    size_t at = 0;
    while (at < seen.count && seen.items[at].resource != reading.resource)
        at++;
    sheaf_builder_spend(builder, at);
    if (at == seen.count)
        return sheaf_tf_joined(builder, seen, (tf_values){1, &reading});
    if (!seen.items[at].node || seen.items[at].node == reading.node)
        return seen;
    seen = sheaf_tf_joined(builder, seen, (tf_values){0});
    if (seen.count)
        seen.items[at].node = NULL;
    return seen;
}

tf_values sheaf_tf_seen_too(sheaf_builder *builder, tf_values seen, tf_values more) {
    if (!seen.count || seen.items == more.items)
        return more.count ? more : seen;
    for (size_t i = 0; i < more.count && !builder->status; i++)
        seen = with_reading(builder, seen, more.items[i]);
    return seen;
}

tf_values sheaf_tf_seen(sheaf_builder *builder, tf_value dataset) {
    tf_values seen = dataset.seen;
    for (size_t i = 0; i < dataset.stage_count; i++) {
        tf_values captured = dataset.stages[i].captured;
        for (size_t j = 0; j < captured.count; j++) {
            tf_resource *read = captured.items[j].resource;
            if (read && read->kind == TF_VARIABLE)
                seen = with_reading(builder, seen, (tf_value){read->value, .resource = read});
        }
    }
    return seen;
}

tf_value sheaf_tf_drained(tf_importer *importer, tf_value value) {
    tf_values seen = sheaf_tf_seen(importer->builder, value);
    return (tf_value){sheaf_tf_node_of(importer, value), .seen = seen};
}

void sheaf_tf_expect_unchanged(sheaf_builder *builder, tf_values seen) {
    for (size_t i = 0; i < seen.count; i++)
        if (seen.items[i].node != seen.items[i].resource->value)
            TF_UNSUPPORTED(builder,
                           "a dataset that reads a variable which then changes, unless a reduce "
                           "reads it through nothing but maps, scans, filters and take_while");
}
