/* Reads the computations that a module's entry reaches, and finds all that is not supported before
 * anything is built. */
#include "importers/xla/module.h"

#include <stdio.h>
#include <string.h>

#include "serialization/protobuf/message.h"

enum {
    TUPLE = 13,
    MOST_NESTED = 128,     /* computations that call one another */
    MOST_INLINED = 1 << 20 /* instructions; a large constant or tuple counts for several */
};

sheaf_status sheaf_xla_dtype(int32_t number, sheaf_dtype *out) {
    static const sheaf_dtype first[] = {SHEAF_BOOL,   SHEAF_INT8,    SHEAF_INT16,   SHEAF_INT32,
                                        SHEAF_INT64,  SHEAF_UINT8,   SHEAF_UINT16,  SHEAF_UINT32,
                                        SHEAF_UINT64, SHEAF_FLOAT16, SHEAF_FLOAT32, SHEAF_FLOAT64};
    static const char *const others[] = {
        [14] = "opaque", [15] = "c64",      [17] = "token", [18] = "c128",
        [19] = "f8e5m2", [20] = "f8e4m3fn", [21] = "s4",    [22] = "u4"};
    enum {
        BF16 = 16
    };
    if (number < 1)
        return sheaf_fail(SHEAF_INVALID, "a shape has no element type");
    if (number == BF16 || (size_t)number <= SHEAF_COUNT(first)) {
        *out = number == BF16 ? SHEAF_BFLOAT16 : first[number - 1];
        return SHEAF_OK;
    }
    if ((size_t)number < SHEAF_COUNT(others) && others[number])
        return sheaf_unsupported("the XLA element type %s", others[number]);
    return sheaf_unsupported("the XLA element type %" PRId32, number);
}

/* Sizes are bounded even beside a 0, so that no product of them overflows. */
static sheaf_status read_tensor_shape(const Sheaf__HloShape *shape, bool is_held,
                                      sheaf_type **out) {
    sheaf_dtype dtype = SHEAF_BOOL;
    SHEAF_TRY(sheaf_xla_dtype(shape->element_type, &dtype));
    for (size_t i = 0; i < shape->n_is_dynamic_dimension; i++)
        if (shape->is_dynamic_dimension[i])
            return sheaf_unsupported("XLA's dynamic dimensions");
    if (shape->n_dimensions > SHEAF_MAX_RANK)
        return sheaf_unsupported("a tensor of more than %d axes", SHEAF_MAX_RANK);
    int64_t sizes[SHEAF_MAX_RANK];
    for (size_t i = 0; i < shape->n_dimensions; i++)
        sizes[i] = shape->dimensions[i] ? shape->dimensions[i] : 1;
    SHEAF_TRY(sheaf_shape_check(dtype, shape->n_dimensions, sizes, 0, &(size_t){0}));
    return sheaf_type_tensor(is_held && sheaf_dtype_in(dtype, SHEAF_HALVES) ? SHEAF_FLOAT32 : dtype,
                             shape->n_dimensions, shape->dimensions, out);
}

static sheaf_status read_shape(sheaf_arena *arena, const Sheaf__HloShape *shape, bool is_held,
                               const sheaf_type **out) {
    if (!shape)
        return sheaf_fail(SHEAF_INVALID, "it has no shape");
    sheaf_type *type = NULL;
    if (shape->element_type == TUPLE) {
        const sheaf_type **fields =
            sheaf_arena_allocate(arena, shape->n_tuple_shapes + 1, sizeof *fields);
        if (!fields)
            return sheaf_no_memory();
        for (size_t i = 0; i < shape->n_tuple_shapes; i++)
            SHEAF_TRY(read_shape(arena, shape->tuple_shapes[i], is_held, &fields[i]));
        SHEAF_TRY(
            sheaf_type_struct(shape->n_tuple_shapes, NULL, (sheaf_type *const *)fields, &type));
    } else {
        SHEAF_TRY(read_tensor_shape(shape, is_held, &type));
    }
    *out = type;
    return sheaf_arena_hold(arena, type);
}

static sheaf_status find_op(const xla_message *message, const xla_op **out) {
    static const xla_op *const tables[] = {sheaf_xla_control_ops,     sheaf_xla_layout_ops,
                                           sheaf_xla_elementwise_ops, sheaf_xla_indexing_ops,
                                           sheaf_xla_sorting_ops,     sheaf_xla_product_ops,
                                           sheaf_xla_reduction_ops};
    bool is_custom = !strcmp(message->opcode, "custom-call");
    char name[100];
    snprintf(name, sizeof name, "%.40s%s%.50s", message->opcode, is_custom ? " " : "",
             is_custom ? message->custom_call_target : "");
    for (size_t i = 0; i < SHEAF_COUNT(tables); i++)
        for (const xla_op *op = tables[i]; op->opcode; op++)
            if (!strcmp(op->opcode, name)) {
                *out = op;
                return SHEAF_OK;
            }
    return *name ? sheaf_unsupported("the XLA opcode %s", name)
                 : sheaf_fail(SHEAF_INVALID, "it has no opcode");
}

typedef struct reader {
    sheaf_arena *arena;
    sheaf_unsupported_list *unsupported;
    bool lacks_support;
    sheaf_index computations;
    size_t depth;
} reader;

/* Takes `status`, and notes it with its place if it is about support. */
static sheaf_status note(reader *self, const xla_message *message, sheaf_status status) {
    self->lacks_support |= sheaf_status_is_unsupported(status);
    return sheaf_unsupported_collect(self->unsupported,
                                     sheaf_annotate(status, "instruction %.200s", message->name));
}

static uint64_t hash_id(int64_t id) {
    return sheaf_hash_word(0, (uint64_t)id);
}

static bool is_computation(const void *item, const void *id) {
    return ((const xla_computation *)item)->message->id == *(const int64_t *)id;
}

static bool is_instruction(const void *item, const void *id) {
    return (uint32_t)((const xla_instruction *)item)->message->id == *(const uint32_t *)id;
}

/* The high half of an id, if it has one, is that of its computation. */
static const xla_instruction *find_instruction(const sheaf_index *earlier, int64_t id) {
    uint32_t own = (uint32_t)id;
    return sheaf_index_find(earlier, hash_id(own), is_instruction, &own);
}

static sheaf_status link_operands(reader *self, const sheaf_index *earlier, xla_instruction *it) {
    const xla_message *message = it->message;
    size_t count = message->n_operand_ids, callees = message->n_called_computation_ids;
    it->operands = sheaf_arena_allocate(self->arena, count + 1, sizeof *it->operands);
    it->callees = sheaf_arena_allocate(self->arena, callees + 1, sizeof *it->callees);
    if (!it->operands || !it->callees)
        return sheaf_no_memory();
    if (find_instruction(earlier, message->id))
        return sheaf_fail(SHEAF_INVALID, "its id is that of an earlier instruction");
    for (size_t i = 0; i < count; i++)
        if (!(it->operands[i] = find_instruction(earlier, message->operand_ids[i])))
            return sheaf_fail(SHEAF_INVALID, "operand %zu is no earlier instruction", i);
    for (size_t i = 0; i < callees; i++) {
        const int64_t *id = &message->called_computation_ids[i];
        if (!(it->callees[i] =
                  sheaf_index_find(&self->computations, hash_id(*id), is_computation, id)))
            return sheaf_fail(SHEAF_INVALID, "it calls a computation that the module lacks");
        if (it->callees[i]->instructions && !it->callees[i]->depth)
            return sheaf_fail(SHEAF_INVALID, "it calls a computation that it is a part of");
    }
    if (it->op && (count < it->op->least || count > it->op->most))
        return sheaf_fail(SHEAF_INVALID, "%s cannot take %zu operands", it->op->opcode, count);
    if (it->op && it->op->callees != XLA_ANY && callees != it->op->callees)
        return sheaf_fail(SHEAF_INVALID, "%s cannot call %zu computations", it->op->opcode,
                          callees);
    return SHEAF_OK;
}

static sheaf_status too_deep(void) {
    return sheaf_fail(SHEAF_INVALID, "computations nest deeper than the limit of %d levels",
                      MOST_NESTED);
}

static sheaf_status read_computation(reader *self, xla_computation *computation);

/* Adds an instruction and its callees to what is known of their computation. */
static sheaf_status account(reader *self, xla_computation *whole, const xla_instruction *it,
                            size_t *depth) {
    const xla_message *message = it->message;
    unsigned flags = it->op ? it->op->flags : XLA_ON_SCALARS;
    whole->size += 1 + message->n_operand_ids / 8 + (it->held ? it->held->parts / 16 : 0);
    whole->size +=
        message->literal ? protobuf_c_message_get_packed_size(&message->literal->base) >> 11 : 0;
    whole->loops |= (flags & XLA_LOOPS) != 0;
    bool is_scalar = !it->held || !sheaf_dims_of_type(it->held).count;
    if (!(flags & (XLA_ELEMENTWISE | XLA_ON_SCALARS)) || !is_scalar)
        whole->whole_op = message->opcode;
    for (size_t i = 0; i < message->n_called_computation_ids; i++) {
        xla_computation *callee = (xla_computation *)it->callees[i];
        SHEAF_TRY(callee->depth ? SHEAF_OK : read_computation(self, callee));
        if (flags & XLA_COMBINES && callee->whole_op)
            SHEAF_TRY(note(self, message,
                           sheaf_unsupported("%.40s in the computation of an XLA %.40s",
                                             callee->whole_op, message->opcode)));
        whole->size += callee->size;
        whole->loops |= callee->loops;
        whole->whole_op = whole->whole_op ? whole->whole_op : callee->whole_op;
        *depth = callee->depth > *depth ? callee->depth : *depth;
    }
    if (whole->size > MOST_INLINED)
        return sheaf_fail(
            SHEAF_INVALID,
            "with its calls inlined, %.200s has more than the limit of %d instructions",
            whole->message->name, MOST_INLINED);
    return SHEAF_OK;
}

static sheaf_status read_instruction(reader *self, sheaf_index *earlier, xla_instruction *it) {
    const xla_message *message = it->message;
    SHEAF_TRY(note(self, message, find_op(message, &it->op)));
    SHEAF_TRY(note(self, message, read_shape(self->arena, message->shape, false, &it->declared)));
    SHEAF_TRY(note(self, message, read_shape(self->arena, message->shape, true, &it->held)));
    SHEAF_TRY(note(self, message, link_operands(self, earlier, it)));
    return sheaf_index_add(earlier, hash_id((uint32_t)message->id), it);
}

static sheaf_status number_parameters(reader *self, xla_computation *whole) {
    size_t count = whole->message->n_instructions;
    whole->parameters = sheaf_arena_allocate(self->arena, count + 1, sizeof *whole->parameters);
    if (!whole->parameters)
        return sheaf_no_memory();
    for (const xla_instruction *it = whole->instructions; it < whole->instructions + count; it++) {
        uint64_t number = (uint64_t)it->message->parameter_number;
        if (strcmp(it->message->opcode, "parameter") != 0)
            continue;
        whole->parameter_count++;
        if (number < count)
            whole->parameters[number] = it;
    }
    for (size_t i = 0; i < whole->parameter_count; i++)
        if (!whole->parameters[i])
            return sheaf_fail(SHEAF_INVALID, "%.200s has no parameter %zu", whole->message->name,
                              i);
    return SHEAF_OK;
}

static void put(xla_computation *whole, const char *text) {
    size_t length = strlen(whole->formula);
    snprintf(whole->formula + length, sizeof whole->formula - length, "%s", text);
}

static void write_formula(xla_computation *whole, const xla_instruction *it) {
    const xla_message *message = it->message;
    if (!strcmp(message->opcode, "parameter")) {
        char digits[24];
        snprintf(digits, sizeof digits, "%" PRId64, message->parameter_number);
        put(whole, digits);
        return;
    }
    put(whole,
        strcmp(message->opcode, "compare") ? message->opcode : message->comparison_direction);
    put(whole, strcmp(message->comparison_type, "TOTALORDER") ? "(" : "!(");
    for (size_t i = 0;
         i < message->n_operand_ids && strlen(whole->formula) + 1 < sizeof whole->formula; i++) {
        put(whole, i ? "," : "");
        write_formula(whole, it->operands[i]);
    }
    put(whole, ")");
}

static sheaf_status read_computation(reader *self, xla_computation *computation) {
    const Sheaf__HloComputation *message = computation->message;
    SHEAF_SCOPED_WITH(sheaf_index_clear) sheaf_index earlier = {0};
    size_t depth = 0;
    if (++self->depth > MOST_NESTED)
        return too_deep();
    computation->instructions =
        sheaf_arena_allocate(self->arena, message->n_instructions + 1, sizeof(xla_instruction));
    if (!computation->instructions)
        return sheaf_no_memory();
    for (size_t i = 0; i < message->n_instructions; i++) {
        xla_instruction *it = &computation->instructions[i];
        it->message = message->instructions[i];
        SHEAF_TRY(read_instruction(self, &earlier, it));
        SHEAF_TRY(account(self, computation, it, &depth));
    }
    if (!(computation->root = find_instruction(&earlier, message->root_id)))
        return sheaf_fail(SHEAF_INVALID, "%.200s has no root", message->name);
    write_formula(computation, computation->root);
    self->depth--;
    computation->depth = depth + 1;
    return depth < MOST_NESTED ? number_parameters(self, computation) : too_deep();
}

static sheaf_status read_entry(reader *self, xla_module *module) {
    const Sheaf__HloModule *message = module->message;
    xla_computation *all =
        sheaf_arena_allocate(self->arena, message->n_computations + 1, sizeof *all);
    if (!all)
        return sheaf_no_memory();
    for (size_t i = 0; i < message->n_computations; i++) {
        const int64_t *id = &message->computations[i]->id;
        all[i].message = message->computations[i];
        if (sheaf_index_find(&self->computations, hash_id(*id), is_computation, id))
            return sheaf_fail(SHEAF_INVALID, "two computations have the id %" PRId64, *id);
        SHEAF_TRY(sheaf_index_add(&self->computations, hash_id(*id), &all[i]));
    }
    const int64_t *id = &message->entry_computation_id;
    xla_computation *entry =
        sheaf_index_find(&self->computations, hash_id(*id), is_computation, id);
    if (!entry)
        return sheaf_fail(SHEAF_INVALID, "the HLO module has no entry computation");
    SHEAF_TRY(read_computation(self, entry));
    module->entry = self->lacks_support ? NULL : entry;
    return SHEAF_OK;
}

/* The other forms in which JAX gives a module. */
static bool is_other_form(const void *bytes, size_t size) {
    static const char *const starts[] = {"ML\xefR", "module ", "HloModule ", "#loc"};
    for (size_t i = 0; i < SHEAF_COUNT(starts); i++)
        if (size >= strlen(starts[i]) && !memcmp(bytes, starts[i], strlen(starts[i])))
            return true;
    return false;
}

sheaf_status sheaf_xla_module_read(const void *bytes, size_t size,
                                   sheaf_unsupported_list *unsupported, xla_module *out) {
    if (is_other_form(bytes, size))
        return sheaf_fail(SHEAF_INVALID, "expected a binary HloModuleProto, found StableHLO or "
                                         "text; docs/xla.md shows how to export one");
    SHEAF_TRY(sheaf_message_read(&sheaf__hlo_module__descriptor, bytes, size, &out->message));
    reader self = {.arena = &out->arena, .unsupported = unsupported};
    sheaf_status status = read_entry(&self, out);
    sheaf_index_clear(&self.computations);
    return status;
}

void sheaf_xla_module_clear(xla_module *module) {
    sheaf_release(module->engine);
    sheaf_arena_clear(&module->arena);
    sheaf_release(module->message);
}
