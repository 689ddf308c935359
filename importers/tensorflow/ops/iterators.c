/* Iterators, which hold what is left of a sequence, and the optionals that they give. */
#include "importers/tensorflow/ops/ops.h"
#include "importers/tensorflow/seen.h"

static sheaf_node *lower_iterator(tf_call *call) {
    return sheaf_tf_return_one(call,
                               (tf_value){.resource = sheaf_tf_resource(call, TF_ITERATOR, false)});
}

static sheaf_node *lower_start(tf_call *call) {
    call->values[1].resource->value = call->in[0];
    call->values[1].resource->seen = sheaf_tf_seen(call->builder, call->values[0]);
    return NULL;
}

static sheaf_node *lower_next_optional(tf_call *call) {
    sheaf_builder *builder = call->builder;
    tf_resource *iterator = call->values[0].resource;
    sheaf_tf_expect_unchanged(builder, iterator->seen);
    sheaf_node *next = APPLY(call, "sequence_next", sheaf_tf_read(call->importer, iterator));
    iterator->value = sheaf_build_field(builder, next, "rest");
    return SHEAF_TUPLE(builder, sheaf_build_field(builder, next, "found"),
                       sheaf_build_field(builder, next, "element"));
}

static sheaf_node *unwrap(tf_call *call, sheaf_node *optional, const char *complaint) {
    if (!optional)
        return SHEAF_REFUSE(call->builder, "%s", complaint);
    sheaf_node *found = sheaf_build_item(call->builder, optional, 0);
    tf_values parts = sheaf_tf_fields(call->builder, sheaf_build_item(call->builder, optional, 1));
    for (size_t i = 0; i < parts.count; i++) {
        sheaf_node **part = &parts.items[i].node;
        if (*part && (*part)->type->kind == SHEAF_TENSOR)
            *part = sheaf_tf_require(call, *part, found, complaint);
    }
    return sheaf_tf_return(call, parts);
}

static sheaf_node *lower_next(tf_call *call) {
    return unwrap(call, lower_next_optional(call), "the sequence has ended");
}

static sheaf_node *lower_get_value(tf_call *call) {
    return unwrap(call, call->in[0], "the optional has no value");
}

static sheaf_node *lower_has_value(tf_call *call) {
    return call->in[0] ? sheaf_build_item(call->builder, call->in[0], 0)
                       : sheaf_build_scalar(call->builder, SHEAF_BOOL, 0);
}

static sheaf_node *lower_from_value(tf_call *call) {
    return SHEAF_TUPLE(call->builder, sheaf_build_scalar(call->builder, SHEAF_BOOL, 1),
                       sheaf_tf_tuple(call->importer, inputs_from(call, 0)));
}

/* It becomes zeros of whatever type the other branch gives in its place. */
static sheaf_node *lower_none(tf_call *call) {
    return sheaf_tf_return_one(call, (tf_value){0});
}

const tf_op sheaf_tf_iterator_ops[] = {
    {"AnonymousIterator", "", .lower = lower_iterator},
    {"AnonymousIteratorV3", "", .lower = lower_iterator},
    {"FakeParam", "", lower_none, .attributes = "shape"},
    {"IteratorGetNext", "c", .lower = lower_next},
    {"IteratorGetNextAsOptional", "c", .lower = lower_next_optional},
    {"IteratorV2", "", lower_iterator, .attributes = "container shared_name"},
    {"MakeIterator", "dc", .lower = lower_start},
    {"OptionalFromValue", "a*", .lower = lower_from_value},
    {"OptionalGetValue", "o", .lower = lower_get_value},
    {"OptionalHasValue", "o", .lower = lower_has_value},
    {"OptionalNone", "", .lower = lower_none},
    {0},
};
