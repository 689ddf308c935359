/* Reads the items of a request at the worker. An item becomes a value in which some leaves are
 * placeholders for handles: the functions, which are embedded once however often they are called,
 * and the results of earlier calls. */
#include "importers/tff/convert.h"
#include "transports/service/approval.h"
#include "transports/service/worker.h"
#include "values/containers.h"
#include "values/reference.h"

typedef struct reader {
    sheaf_caller *caller;
    bool is_argument, is_client_data;
    bool *has_data;
} reader;

static const sheaf_function_class placeholder_class = {"handle"};

#define MALFORMED(how) sheaf_fail(SHEAF_INVALID, "a request's item is malformed: " how)

/* An object: the state of a placeholder. */
typedef struct placeholder {
    sheaf_handle *handle;
    sheaf_lineage *lineage;
} placeholder;

static void destroy_placeholder(void *object) {
    placeholder *self = object;
    sheaf_release(self->handle);
    sheaf_release(self->lineage);
}

static sheaf_status placeholder_for(const sheaf_handle *handle, const sheaf_list *lineages,
                                    size_t index, sheaf_value **out) {
    SHEAF_SCOPED placeholder *self = sheaf_object_create(sizeof *self, destroy_placeholder);
    if (!self)
        return sheaf_no_memory();
    *self =
        (placeholder){sheaf_retain(handle), lineages ? sheaf_retain(lineages->items[index]) : NULL};
    return sheaf_function_create(sheaf_handle_type(handle), &placeholder_class, self, out);
}

static sheaf_lineage *lineage_of(const sheaf_value *leaf) {
    const placeholder *self = sheaf_function_state(leaf, &placeholder_class);
    return self ? self->lineage : NULL;
}

/* Under the caller's own context, since it may outlast this call. */
static sheaf_status embed_function(const sheaf_caller *caller, const sheaf_value *function,
                                   sheaf_value **out) {
    SHEAF_SCOPED sheaf_list *lineages = NULL;
    SHEAF_SCOPED sheaf_handle *handle = NULL;
    SHEAF_TRY(sheaf_approve_value(caller->worker, function, NULL, &lineages));
    SHEAF_TRY(sheaf_executor_create_value(caller->worker->stack, caller->context, function, NULL,
                                          &handle));
    return placeholder_for(handle, lineages, 0, out);
}

static sheaf_status read_value(reader self, const Sheaf__Item *item, sheaf_value **out) {
    const sheaf_worker *worker = self.caller->worker;
    SHEAF_SCOPED sheaf_value *value = NULL;
    SHEAF_TRY(sheaf_value_from_proto(worker->options.library, item->value, &value));
    SHEAF_TRY(sheaf_worker_admit(worker, value, self.is_client_data, self.has_data));
    if (value->kind == SHEAF_FUNCTION)
        return embed_function(self.caller, value, out);
    *out = SHEAF_TAKE(value);
    return SHEAF_OK;
}

static sheaf_status read_reference(reader self, const Sheaf__Item *item, size_t index,
                                   const sheaf_type *type, sheaf_value **out) {
    const sheaf_type *member = type->kind == SHEAF_FEDERATED ? type->federated.member : type;
    sheaf_value *value;
    SHEAF_TRY(sheaf_data_joined(item->uri_start, item->uri_ends[index], member, &value));
    return sheaf_value_finish(
        value, sheaf_worker_admit(self.caller->worker, value, self.is_client_data, self.has_data),
        out);
}

static sheaf_status read_kept(reader self, const Sheaf__Item *item, sheaf_value **out) {
    const sheaf_stored_value *found = sheaf_id_map_find(&self.caller->value_store, item->kept);
    if (!found || !found->item)
        return sheaf_lacks_item();
    *self.has_data |= found->has_data;
    *out = sheaf_retain(found->item);
    return SHEAF_OK;
}

static sheaf_status read_leaf(reader self, const Sheaf__Item *item, sheaf_value **out) {
    const sheaf_stored_value *found =
        sheaf_id_map_find(&self.caller->value_store, item->leaf->call);
    if (!found || !found->leaves)
        return sheaf_lacks_item();
    *self.has_data |= found->has_data;
    const sheaf_handle *leaf = sheaf_list_item(found->leaves, item->leaf->index);
    return leaf ? placeholder_for(leaf, found->lineages, item->leaf->index, out)
                : MALFORMED("the call has no such leaf");
}

static sheaf_status make_struct(const Sheaf__Item__Struct *form, const sheaf_list *fields,
                                sheaf_value **out) {
    if (form->n_names && form->n_names != fields->count)
        return MALFORMED("its names and its fields differ in number");
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(fields->count, sizeof *names);
    if (!names)
        return sheaf_no_memory();
    for (size_t i = 0; i < form->n_names; i++)
        names[i] = *form->names[i] ? form->names[i] : NULL;
    return sheaf_value_struct(fields->count, names, (sheaf_value *const *)fields->items, out);
}

static bool gives(const Sheaf__Item__Table *table, const sheaf_value *column,
                  const sheaf_type *leaf, uint64_t rows) {
    int64_t sizes[SHEAF_MAX_RANK] = {(int64_t)rows};
    for (size_t i = 1; i < column->tensor.rank; i++)
        sizes[i] = column->tensor.sizes[i];
    return !rows ||
           sheaf_type_accepts_tensor(leaf, column->tensor.dtype,
                                     column->tensor.rank - !table->batch, sizes + !table->batch);
}

/* Kernels trust a sequence's type, so every element that the table would give must fit it. */
static bool fits(const Sheaf__Item__Table *table, const sheaf_value *columns,
                 const sheaf_type *type) {
    if (type->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < type->fields.count; i++)
            if (!fits(table, columns->fields.values[i], type->fields.types[i]))
                return false;
        return true;
    }
    uint64_t batch = table->batch ? table->batch : 1;
    return type->kind == SHEAF_TENSOR && columns->kind == SHEAF_TENSOR && columns->tensor.rank &&
           (uint64_t)columns->tensor.sizes[0] == table->rows &&
           gives(table, columns, type, batch < table->rows ? batch : table->rows) &&
           gives(table, columns, type, table->rows % batch);
}

static sheaf_status make_table(const Sheaf__Item__Table *form, const sheaf_type *element,
                               const sheaf_list *leaves, sheaf_value **out) {
    SHEAF_SCOPED sheaf_value *columns = NULL;
    SHEAF_TRY(
        sheaf_value_pack(element, leaves->count, (sheaf_value *const *)leaves->items, &columns));
    if (!fits(form, columns, element))
        return MALFORMED("its columns do not fit its type");
    sheaf_table table = {.columns = columns, .count = form->rows, .batch = form->batch};
    return sheaf_sequence_table(element, &table, out);
}

/* Of any container but a struct. */
static sheaf_status make_typed(const Sheaf__Item *item, const sheaf_type *type,
                               const sheaf_list *parts, sheaf_value **out) {
    sheaf_value *const *values = (sheaf_value *const *)parts->items;
    for (size_t i = 0; i < parts->count; i++)
        if (values[i]->holds & SHEAF_HOLDS(SHEAF_FUNCTION))
            return MALFORMED("only a struct can hold a function or a result");
    if (item->kind_case == SHEAF__ITEM__KIND_TABLE)
        return make_table(item->table, type, parts, out);
    if (item->kind_case == SHEAF__ITEM__KIND_SEQUENCE)
        return sheaf_value_sequence(type, parts->count, values, out);
    if (type->kind != SHEAF_FEDERATED)
        return MALFORMED("its type is not federated");
    return sheaf_value_federated(type->federated.member, type->federated.placement, parts->count,
                                 values, out);
}

static sheaf_status read_item(reader self, const Sheaf__Item *item, sheaf_value **out);

/* `type` is NULL for a struct. */
static sheaf_status read_container(reader self, const Sheaf__Item *item, const sheaf_type *type,
                                   sheaf_value **out) {
    if (item->n_uri_ends && (item->n_items || !type))
        return MALFORMED("URIs can only stand for all the members or elements");
    SHEAF_SCOPED sheaf_list *parts = sheaf_list_create(item->n_items + item->n_uri_ends);
    if (!parts)
        return sheaf_no_memory();
    for (size_t i = 0; i < item->n_items; i++)
        SHEAF_TRY(read_item(self, item->items[i], (sheaf_value **)&parts->items[i]));
    for (size_t i = 0; i < item->n_uri_ends; i++)
        SHEAF_TRY(read_reference(self, item, i, type, (sheaf_value **)&parts->items[i]));
    return type ? make_typed(item, type, parts, out) : make_struct(item->struct_, parts, out);
}

static sheaf_status read_typed(reader self, const Sheaf__Item *item, const Sheaf__Type *message,
                               sheaf_value **out) {
    SHEAF_SCOPED sheaf_type *type = NULL;
    SHEAF_TRY(sheaf_type_from_proto(message, &type));
    self.is_client_data |= self.is_argument && type->kind == SHEAF_FEDERATED &&
                           type->federated.placement == SHEAF_AT_CLIENTS;
    return read_container(self, item, type, out);
}

static sheaf_status read_kind(reader self, const Sheaf__Item *item, sheaf_value **out) {
    switch (item->kind_case) {
    case SHEAF__ITEM__KIND_VALUE:
        return read_value(self, item, out);
    case SHEAF__ITEM__KIND_KEPT:
        return read_kept(self, item, out);
    case SHEAF__ITEM__KIND_LEAF:
        return read_leaf(self, item, out);
    case SHEAF__ITEM__KIND_STRUCT:
        return read_container(self, item, NULL, out);
    case SHEAF__ITEM__KIND_SEQUENCE:
        return read_typed(self, item, item->sequence, out);
    case SHEAF__ITEM__KIND_FEDERATED:
        SHEAF_TRY(
            sheaf_worker_expect_clients(self.caller->worker, item->n_items + item->n_uri_ends));
        return read_typed(self, item, item->federated, out);
    case SHEAF__ITEM__KIND_TABLE:
        return read_typed(self, item, item->table->element, out);
    default:
        return MALFORMED("it has no kind");
    }
}

/* A kept reference could be taken out of its member, and kept lists nested without bound. */
static sheaf_status keep(sheaf_caller *caller, const Sheaf__Item *item, sheaf_value *value,
                         bool has_data) {
    if (value->kind != SHEAF_TENSOR && value->kind != SHEAF_FUNCTION && !sheaf_table_of(value))
        return MALFORMED("only a tensor, a table or a function can be kept");
    SHEAF_SCOPED sheaf_charged_buffer *charge = NULL;
    if (value->kind == SHEAF_FUNCTION)
        SHEAF_TRY(sheaf_charged_buffer_declare(caller->worker->account,
                                               protobuf_c_message_get_packed_size(&item->base),
                                               NULL, &charge));
    return sheaf_caller_store(caller, item->keep_as,
                              (sheaf_stored_value){value, .charge = charge, .has_data = has_data});
}

static sheaf_status read_item(reader self, const Sheaf__Item *item, sheaf_value **out) {
    sheaf_value *value = NULL;
    bool has_data = false, *whole_has_data = self.has_data;
    self.has_data = &has_data;
    sheaf_status status = read_kind(self, item, &value);
    *whole_has_data |= has_data;
    if (value && item->keep_as)
        status = keep(self.caller, item, value, has_data);
    return sheaf_value_finish(value, status, out);
}

sheaf_status sheaf_item_embed(sheaf_executor *stack, const sheaf_context *context,
                              const sheaf_value *value, sheaf_handle **out) {
    const placeholder *held = sheaf_function_state(value, &placeholder_class);
    if (held) {
        *out = sheaf_retain(held->handle);
        return SHEAF_OK;
    }
    if (value->kind != SHEAF_STRUCT || !(value->holds & SHEAF_HOLDS(SHEAF_FUNCTION)))
        return sheaf_executor_create_value(stack, context, value, NULL, out);
    size_t count = value->fields.count;
    SHEAF_SCOPED_MEMORY const char **names = sheaf_allocate(count, sizeof *names);
    SHEAF_SCOPED sheaf_list *fields = sheaf_list_create(count);
    if (!names || !fields)
        return sheaf_no_memory();
    for (size_t i = 0; i < count; i++) {
        names[i] = sheaf_value_name(value, i);
        SHEAF_TRY(sheaf_item_embed(stack, context, value->fields.values[i],
                                   (sheaf_handle **)&fields->items[i]));
    }
    return sheaf_executor_create_struct(stack, NULL, count, names,
                                        (sheaf_handle *const *)fields->items, out);
}

sheaf_status sheaf_item_read(sheaf_caller *caller, const Sheaf__Item *item, bool is_argument,
                             sheaf_item *out) {
    SHEAF_ASSERT(sheaf_is_on_actor(caller->actor));
    sheaf_account *before = sheaf_account_enter(caller->worker->account);
    sheaf_status status =
        read_item((reader){caller, .is_argument = is_argument, .has_data = &out->has_data}, item,
                  &out->value);
    sheaf_account_enter(before);
    SHEAF_TRY(status);
    return sheaf_approve_value(caller->worker, out->value, lineage_of, &out->lineages);
}
