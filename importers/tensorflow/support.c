/* Finds everything in a graph that is not supported: first from the table of ops, and then by
 * lowering it repeatedly. */
#include <inttypes.h>
#include <stdio.h>

#include "importers/tensorflow/graph.h"
#include "importers/tensorflow/ops/table.h"
#include "importers/tensorflow/words.h"
#include "serialization/protobuf/array.h"

enum {
    MOST_RETRIES = 64
};

/* These repeat what the inputs show, or say how to run an op and not what it gives. */
static const char hints[] =
    "N allowed_devices config config_proto debug_name deterministic executor_type "
    "force_synchronous grad_a grad_b grad_x grad_y metadata output_shapes parallel_copy "
    "parallel_iterations preserve_cardinality replicate_on_split sloppy summarize "
    "use_cudnn_on_gpu use_default_device use_inter_op_parallelism use_locking "
    "use_unbounded_threadpool validate_indices";

typedef struct support_check {
    tf_graph *graph;
    sheaf_unsupported_list *unsupported;
    SHEAF_VECTOR(const tf_body *) pending;
} support_check;

static sheaf_status reach(support_check *self, const char *name) {
    tf_body *function = sheaf_tf_function_named(self->graph, name);
    if (!function)
        return sheaf_fail(SHEAF_INVALID, "the library has no function \"%.200s\"", name);
    if (function->vertices)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_annotate(sheaf_tf_function_prepare(self->graph, function),
                             "function \"%.200s\"", name));
    return SHEAF_PUSH(&self->pending, function);
}

static sheaf_status reach_functions(support_check *self, const Sheaf__AttrValue *value) {
    if (value->kind_case == SHEAF__ATTR_VALUE__KIND_FUNC)
        return reach(self, value->func->name);
    for (size_t i = 0; value->kind_case == SHEAF__ATTR_VALUE__KIND_LIST && i < value->list->n_func;
         i++)
        SHEAF_TRY(reach(self, value->list->func[i]->name));
    return SHEAF_OK;
}

static sheaf_status check_dtypes(size_t count, const Sheaf__DataType *dtypes) {
    for (size_t i = 0; i < count; i++)
        if (dtypes[i] != SHEAF__DATA_TYPE__DT_RESOURCE && dtypes[i] != SHEAF__DATA_TYPE__DT_VARIANT)
            SHEAF_TRY(sheaf_dtype_from_proto(dtypes[i], &(sheaf_dtype){0}));
    return SHEAF_OK;
}

/* A string, a bool or an integer, as the table spells it. */
static sheaf_string attribute_text(const Sheaf__AttrValue *value, char *digits, size_t size) {
    if (value->kind_case == SHEAF__ATTR_VALUE__KIND_S && value->s.len)
        return (sheaf_string){(const char *)value->s.data, value->s.len};
    if (value->kind_case == SHEAF__ATTR_VALUE__KIND_B)
        return text_of(value->b ? "true" : "false");
    if (value->kind_case != SHEAF__ATTR_VALUE__KIND_I)
        return text_of("");
    snprintf(digits, size, "%" PRId64, value->i);
    return text_of(digits);
}

static sheaf_status check_setting(const tf_op *op, const char *key, const Sheaf__AttrValue *value) {
    for (sheaf_string rest = text_of(op->attributes); rest.size;) {
        sheaf_string choices = take_word(&rest, ' ');
        if (!sheaf_string_is(take_word(&choices, '='), key))
            continue;
        char digits[24];
        sheaf_string given = attribute_text(value, digits, sizeof digits);
        if (!choices.size || find_word(choices, '|', given, &(size_t){0}))
            return SHEAF_OK;
        return sheaf_unsupported("%s with %s=%.*s", op->name, key,
                                 given.size < 100 ? (int)given.size : 100, given.bytes);
    }
    return sheaf_unsupported("%s with the attribute %s", op->name, key);
}

static sheaf_status check_attribute(const tf_op *op, const char *key,
                                    const Sheaf__AttrValue *value) {
    if (value->kind_case == SHEAF__ATTR_VALUE__KIND_PLACEHOLDER)
        return sheaf_unsupported("a function that is generic in its attributes");
    if (value->kind_case == SHEAF__ATTR_VALUE__KIND_TYPE)
        return check_dtypes(1, &value->type);
    if (value->kind_case == SHEAF__ATTR_VALUE__KIND_LIST &&
        (value->list->n_type || !protobuf_c_message_get_packed_size(&value->list->base)))
        return check_dtypes(value->list->n_type, value->list->type);
    if (find_word(text_of(hints), ' ', text_of(key), &(size_t){0}))
        return SHEAF_OK;
    return check_setting(op, key, value);
}

static sheaf_status record(support_check *self, tf_vertex *node, sheaf_status status) {
    if (status)
        self->graph->has_unsupported = node->is_refused = true;
    return sheaf_unsupported_collect(self->unsupported,
                                     sheaf_annotate(status, "node \"%.200s\"", node->name));
}

static sheaf_status check_node(support_check *self, tf_vertex *node) {
    const Sheaf__NodeDef *def = node->def;
    if (!node->op)
        SHEAF_TRY(record(self, node, sheaf_unsupported("the op %s", def->op)));
    if (node->op == &sheaf_tf_direct_call)
        return reach(self, def->op);
    for (size_t i = 0; i < def->n_attr; i++) {
        const Sheaf__Attr *attribute = def->attr[i];
        if (attribute->key[0] == '_' || !attribute->value) /* TensorFlow's notes to itself */
            continue;
        SHEAF_TRY(record(self, node, reach_functions(self, attribute->value)));
        if (node->op)
            SHEAF_TRY(
                record(self, node, check_attribute(node->op, attribute->key, attribute->value)));
    }
    return SHEAF_OK;
}

static sheaf_status check_nodes(support_check *self, tf_schedule nodes) {
    for (size_t i = 0; i < nodes.count; i++)
        SHEAF_TRY(check_node(self, nodes.nodes[i]));
    return SHEAF_OK;
}

sheaf_status sheaf_tf_check_support(tf_graph *graph, tf_schedule nodes,
                                    sheaf_unsupported_list *unsupported) {
    support_check self = {.graph = graph, .unsupported = unsupported};
    sheaf_status status = check_nodes(&self, nodes);
    for (size_t i = 0; !status && i < self.pending.count; i++)
        status = check_nodes(&self, self.pending.items[i]->needed);
    sheaf_free(self.pending.items);
    return status;
}

bool sheaf_tf_should_retry(tf_graph *graph, sheaf_unsupported_list *unsupported,
                           sheaf_status *failure) {
    tf_vertex *failed_node = graph->failed_node;
    graph->failed_node = NULL;
    graph->has_unsupported |= sheaf_status_is_unsupported(*failure);
    *failure = sheaf_unsupported_collect(unsupported, *failure);
    if (!graph->has_unsupported || (*failure && (*failure)->code != SHEAF_INVALID))
        return false;
    sheaf_release(*failure);
    *failure = SHEAF_OK;
    if (failed_node)
        failed_node->is_refused = true;
    return failed_node && graph->retries++ < MOST_RETRIES;
}
