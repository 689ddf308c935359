/* Iterators, which hold what is left of a sequence, and the optionals that they give. */
#include "importers/tensorflow/epochs.h"
#include "importers/tensorflow/ops/ops.h"
#include "importers/tensorflow/pipeline.h"

static sheaf_node *lower_iterator(sheaf_lowering *call) {
    return sheaf_tf_return_one(call,
                               (tf_value){.resource = sheaf_tf_resource(call, TF_ITERATOR, false)});
}

static sheaf_node *lower_start(sheaf_lowering *call) {
    tf_call *self = tf_call_of(call);
    tf_value dataset = sheaf_tf_flush_stages(
        self->importer, sheaf_tf_open_dataset(self->importer, self->values[0]));
    self->values[1].resource->value = dataset.node;
    self->values[1].resource->reads = dataset.reads;
    return NULL;
}

static sheaf_node *lower_next_optional(sheaf_lowering *call) {
    sheaf_builder *builder = call->builder;
    tf_resource *iterator = tf_call_of(call)->values[0].resource;
    sheaf_tf_expect_unchanged(builder, iterator->reads);
    sheaf_node *next =
        APPLY(call, "sequence_next", sheaf_tf_read(tf_call_of(call)->importer, iterator));
    iterator->value = sheaf_build_field(builder, next, "rest");
    return SHEAF_TUPLE(builder, sheaf_build_field(builder, next, "found"),
                       sheaf_build_field(builder, next, "element"));
}

static sheaf_node *unwrap(sheaf_lowering *call, sheaf_node *optional, const char *message) {
    if (!optional)
        return SHEAF_REFUSE(call->builder, "%s", message);
    sheaf_node *found = sheaf_build_item(call->builder, optional, 0);
    tf_values parts = sheaf_tf_fields(call->builder, sheaf_build_item(call->builder, optional, 1));
    for (size_t i = 0; i < parts.count; i++) {
        sheaf_node **part = &parts.items[i].node;
        if (*part && (*part)->type->kind == SHEAF_TENSOR)
            *part = sheaf_lower_require(call, *part, found, message);
    }
    return sheaf_tf_return(call, parts);
}

static sheaf_node *lower_next(sheaf_lowering *call) {
    return unwrap(call, lower_next_optional(call), "the sequence has ended");
}

static sheaf_node *lower_get_value(sheaf_lowering *call) {
    return unwrap(call, call->in[0], "the optional has no value");
}

static sheaf_node *lower_has_value(sheaf_lowering *call) {
    return call->in[0] ? sheaf_build_item(call->builder, call->in[0], 0)
                       : sheaf_build_scalar(call->builder, SHEAF_BOOL, 0);
}

static sheaf_node *lower_from_value(sheaf_lowering *call) {
    return SHEAF_TUPLE(call->builder, sheaf_build_scalar(call->builder, SHEAF_BOOL, 1),
                       sheaf_tf_tuple(tf_call_of(call)->importer, inputs_from(call, 0)));
}

/* It becomes zeros of whatever type the other branch gives in its place. */
static sheaf_node *lower_none(sheaf_lowering *call) {
    return sheaf_tf_return_one(call, (tf_value){0});
}

const tf_op sheaf_tf_iterator_ops[] = {
    {"AnonymousIterator", "", .lower = lower_iterator},
    {"AnonymousIteratorV3", "", .lower = lower_iterator},
    {"DummyMemoryCache", "", .lower = lower_none},
    {"DummySeedGenerator", "", .lower = lower_none},
    {"FakeParam", "", lower_none, .attributes = "shape"},
    {"IteratorGetNext", "c", .lower = lower_next},
    {"IteratorGetNextAsOptional", "c", .lower = lower_next_optional},
    {"IteratorV2", "", lower_iterator, .attributes = "container shared_name"},
    {"MakeIterator", "sc", .lower = lower_start},
    {"OptionalFromValue", "a*", .lower = lower_from_value},
    {"OptionalGetValue", "o", .lower = lower_get_value},
    {"OptionalHasValue", "o", .lower = lower_has_value},
    {"OptionalNone", "", .lower = lower_none},
    {0},
};
