/* Reads computations from TFF's messages. The builder infers every type, so a message needs types
 * only on parameters. A function that lacks even those stays "open": it is read when it is called.
 */
#include <string.h>

#include "computations/builder.h"
#include "computations/scope.h"
#include "computations/shorthand.h"
#include "importers/tff/intrinsics.h"
#include "importers/tff/leaves.h"
#include "serialization/protobuf/array.h"

/* The names that a message's lambdas and blocks bind. A scope never changes, since a function
 * without a type is read later, in the scope where it stood. */

/* Searching this many blocks or shadowed names counts as one of the builder's steps. */
enum {
    PASSED_PER_STEP = 8
};

/* A binding, which also stands for the scope that ends with it. It lives as long as the builder. */
typedef struct binding binding;
struct binding {
    const char *name;
    const void *meaning;
    const binding *first, *outer; /* of its block, and the scope around that */
    size_t position;              /* in the block */
    const binding *shadowed;      /* the previous binding of this name in the block */
    const binding *newest; /* of this name in the block; set in the oldest, which is indexed */
};

static uint64_t hash_of(const binding *local) {
    return sheaf_hash_bytes(sheaf_hash_word(0, (uintptr_t)local->first), local->name,
                            strlen(local->name));
}

static bool has_same_name(const void *item, const void *key) {
    const binding *a = item, *b = key;
    return a->first == b->first && !strcmp(a->name, b->name);
}

/* Borrows `name` and `meaning`. All bindings share one `index`. With `continues`, `scope` is the
 * newest binding of the same block. */
static const binding *add_binding(sheaf_builder *builder, sheaf_index *index, const binding *scope,
                                  bool continues, const char *name, const void *meaning) {
    binding *local = sheaf_builder_allocate(builder, 1, sizeof *local);
    if (!local)
        return NULL;
    *local = continues ? (binding){name, meaning, scope->first, scope->outer,
                                   .position = scope->position + 1}
                       : (binding){name, meaning, .first = local, .outer = scope};
    binding *oldest = sheaf_index_find(index, hash_of(local), has_same_name, local);
    if (oldest)
        local->shadowed = oldest->newest;
    else
        sheaf_builder_check(builder, sheaf_index_add(index, hash_of(local), oldest = local));
    return oldest->newest = local;
}

/* NULL if the name is not defined, and then the builder fails. */
static const void *find_binding(sheaf_builder *builder, const sheaf_index *index,
                                const binding *scope, const char *name) {
    const binding *found = NULL;
    size_t passed = 0;
    for (; scope && !found; scope = scope->outer, passed++) {
        binding key = {.name = name, .first = scope->first};
        const binding *oldest = sheaf_index_find(index, hash_of(&key), has_same_name, &key);
        for (found = oldest ? oldest->newest : NULL; found && found->position > scope->position;
             passed++)
            found = found->shadowed;
    }
    sheaf_builder_spend(builder, passed / PASSED_PER_STEP);
    if (!found)
        SHEAF_REFUSE(builder, "the name \"%.200s\" is not defined", name);
    return found ? found->meaning : NULL;
}

/* A node, an open function, or a struct with open functions in it. All NULL after an error. */
typedef struct term {
    sheaf_node *node;
    const Sheaf__Computation *open;
    const binding *scope; /* of the open function */
    size_t count;
    struct term *fields;
} term;

typedef struct reader {
    sheaf_builder *builder;
    sheaf_leaves leaves;
    sheaf_index locals;
    size_t depth;
} reader;

static term read_term(reader *self, const binding *scope, const Sheaf__Computation *message);
static term call(reader *self, term function, const term *argument);

static term closed(sheaf_node *node) {
    return (term){.node = node};
}

static sheaf_node *node_of(reader *self, term value) {
    if (value.open || value.fields)
        return SHEAF_REFUSE(self->builder, "a function has no type, and no argument tells it");
    return value.node;
}

static bool has_type(const Sheaf__Computation *message) {
    return message->type && message->type->kind_case;
}

static const sheaf_type *type_of(reader *self, const Sheaf__Computation *message) {
    sheaf_type *type = NULL;
    return sheaf_keep_type(self->builder, sheaf_type_from_proto(message->type, &type), &type);
}

static const binding *bind(reader *self, const binding *scope, bool continues, const char *name,
                           term value) {
    term *kept = sheaf_builder_allocate(self->builder, 1, sizeof *kept);
    if (kept)
        *kept = value;
    return add_binding(self->builder, &self->locals, scope, continues, name, kept);
}

static term look_up(reader *self, const binding *scope, const char *name) {
    const term *value = find_binding(self->builder, &self->locals, scope, name);
    return value ? *value : closed(NULL);
}

/* `function` as a node that takes `parameter`. */
static sheaf_node *close_over(reader *self, term function, const sheaf_type *parameter,
                              const sheaf_type *result_type) {
    term argument = closed(sheaf_build_parameter(self->builder, parameter));
    sheaf_node *result = node_of(self, call(self, function, parameter ? &argument : NULL));
    if (result_type)
        result = sheaf_build_conformed(self->builder, result, result_type);
    return sheaf_build_lambda(self->builder, result);
}

/* The struct of an intrinsic's operands, some of which are open. */
static sheaf_node *close_operands(reader *self, const sheaf_tff_intrinsic *intrinsic, term given) {
    if (given.count != intrinsic->operand_count)
        return node_of(self, given);
    sheaf_node **operands = sheaf_builder_allocate(self->builder, given.count, sizeof *operands);
    for (size_t i = 0; operands && i < given.count; i++)
        operands[i] = given.fields[i].node;
    for (size_t i = 0; operands && i < given.count; i++) {
        if (operands[i])
            continue;
        const sheaf_type *parameter = intrinsic->parameter(self->builder, operands, i);
        operands[i] = parameter ? close_over(self, given.fields[i], parameter, NULL)
                                : node_of(self, given.fields[i]);
    }
    return sheaf_build_tuple(self->builder, given.count, operands);
}

static sheaf_node *call_intrinsic(reader *self, const char *uri, const term *argument) {
    const sheaf_tff_intrinsic *intrinsic = sheaf_tff_intrinsic_named(uri);
    if (!argument)
        return SHEAF_REFUSE(self->builder, "%s: the argument is missing", uri);
    sheaf_node *operands =
        argument->fields ? close_operands(self, intrinsic, *argument) : node_of(self, *argument);
    if (!operands)
        return NULL;
    return intrinsic->expand ? intrinsic->expand(self->builder, operands)
                             : SHEAF_APPLY(self->builder, uri, operands);
}

static term call_open(reader *self, term function, const term *argument) {
    if (function.open->kind_case == SHEAF__COMPUTATION__KIND_INTRINSIC)
        return closed(call_intrinsic(self, function.open->intrinsic->uri, argument));
    const Sheaf__Lambda *lambda = function.open->lambda;
    const binding *scope = function.scope;
    if (argument)
        scope = bind(self, scope, false, lambda->parameter_name, *argument);
    return read_term(self, scope, lambda->result);
}

static term call(reader *self, term function, const term *argument) {
    sheaf_builder *builder = self->builder;
    if (function.open && !builder->status)
        return call_open(self, function, argument);
    sheaf_node *callee = node_of(self, function),
               *given = argument ? node_of(self, *argument) : NULL;
    const sheaf_type *parameter = callee ? sheaf_type_parameter(callee->type) : NULL;
    if (given && parameter && !sheaf_type_accepts(parameter, given->type))
        given = sheaf_build_conformed(builder, given, parameter);
    return closed(sheaf_build_call(builder, callee, given));
}

static bool is_open(const Sheaf__Computation *message) {
    if (has_type(message) || message->json.len)
        return false;
    return message->kind_case == SHEAF__COMPUTATION__KIND_INTRINSIC ||
           (message->kind_case == SHEAF__COMPUTATION__KIND_LAMBDA &&
            *message->lambda->parameter_name);
}

static term read_function(reader *self, const binding *scope, const Sheaf__Computation *message) {
    term open = {.open = message, .scope = scope};
    if (!has_type(message))
        return is_open(message) ? open : closed(close_over(self, open, NULL, NULL));
    const sheaf_type *type = type_of(self, message);
    if (!type)
        return closed(NULL);
    if (type->kind == SHEAF_FUNCTION)
        return closed(close_over(self, open, type->function.parameter, type->function.result));
    if (message->kind_case == SHEAF__COMPUTATION__KIND_INTRINSIC &&
        !strcmp(message->intrinsic->uri, "generic_zero"))
        return closed(sheaf_build_zeros(self->builder, type));
    return closed(
        SHEAF_REFUSE(self->builder, "a function has the type %s", sheaf_label(type).text));
}

/* An intrinsic is applied where it is called, so it leaves no function behind. */
static term read_callee(reader *self, const binding *scope, const Sheaf__Computation *message) {
    if (message && message->kind_case == SHEAF__COMPUTATION__KIND_INTRINSIC && !message->json.len)
        return (term){.open = message};
    return read_term(self, scope, message);
}

static term read_call(reader *self, const binding *scope, const Sheaf__Call *message) {
    term function = read_callee(self, scope, message->function);
    if (!message->argument || !(message->argument->kind_case || message->argument->json.len))
        return call(self, function, NULL);
    term argument = read_term(self, scope, message->argument);
    return call(self, function, &argument);
}

static term read_block(reader *self, const binding *scope, const Sheaf__Block *message) {
    for (size_t i = 0; i < message->n_local && !self->builder->status; i++) {
        const Sheaf__Block__Local *local = message->local[i];
        scope = bind(self, scope, i > 0, local->name, read_term(self, scope, local->value));
    }
    return read_term(self, scope, message->result);
}

static term pack(reader *self, size_t count, const char *const *names, term *fields) {
    sheaf_node **nodes = sheaf_builder_allocate(self->builder, count, sizeof *nodes);
    for (size_t i = 0; nodes && fields && i < count; i++)
        if (!(nodes[i] = fields[i].node))
            return (term){.count = count, .fields = fields};
    return closed(sheaf_build_struct(self->builder, count, names, nodes));
}

static term read_struct(reader *self, const binding *scope, const Sheaf__Struct *message) {
    size_t count = message->n_element;
    const char **names = sheaf_builder_allocate(self->builder, count, sizeof *names);
    term *fields = sheaf_builder_allocate(self->builder, count, sizeof *fields);
    for (size_t i = 0; fields && i < count; i++) {
        names[i] = *message->element[i]->name ? message->element[i]->name : NULL;
        fields[i] = read_term(self, scope, message->element[i]->value);
    }
    return pack(self, count, names, fields);
}

static term read_selection(reader *self, const binding *scope, const Sheaf__Selection *message) {
    term source = read_term(self, scope, message->source);
    if (message->index < 0)
        return closed(SHEAF_REFUSE(self->builder, "there is no field %d", (int)message->index));
    if ((size_t)message->index < source.count)
        return source.fields[message->index];
    return closed(sheaf_build_item(self->builder, node_of(self, source), (size_t)message->index));
}

static sheaf_node *read_constant(reader *self, const Sheaf__Computation *message) {
    SHEAF_SCOPED sheaf_value *value = NULL;
    bool is_data = message->kind_case == SHEAF__COMPUTATION__KIND_DATA;
    const sheaf_type *type = is_data || has_type(message) ? type_of(self, message) : NULL;
    if (self->builder->status ||
        !sheaf_builder_check(self->builder,
                             is_data ? sheaf_value_data(message->data->uri, type, &value)
                                     : sheaf_array_from_proto(message->literal->value, &value)))
        return NULL;
    sheaf_node *node = sheaf_build_literal(self->builder, value);
    return type ? sheaf_build_widened(self->builder, node, type) : node;
}

static term read_kind(reader *self, const binding *scope, const Sheaf__Computation *message) {
    const sheaf_computation *leaf = sheaf_leaves_find(&self->leaves, message);
    if (leaf)
        return closed(sheaf_build_computation(self->builder, leaf));
    switch (message ? message->kind_case : SHEAF__COMPUTATION__KIND__NOT_SET) {
    case SHEAF__COMPUTATION__KIND_INTRINSIC:
    case SHEAF__COMPUTATION__KIND_LAMBDA:
        return read_function(self, scope, message);
    case SHEAF__COMPUTATION__KIND_REFERENCE:
        return look_up(self, scope, message->reference->name);
    case SHEAF__COMPUTATION__KIND_BLOCK:
        return read_block(self, scope, message->block);
    case SHEAF__COMPUTATION__KIND_CALL:
        return read_call(self, scope, message->call);
    case SHEAF__COMPUTATION__KIND_STRUCT:
        return read_struct(self, scope, message->struct_);
    case SHEAF__COMPUTATION__KIND_SELECTION:
        return read_selection(self, scope, message->selection);
    case SHEAF__COMPUTATION__KIND_DATA:
    case SHEAF__COMPUTATION__KIND_LITERAL:
        return closed(read_constant(self, message));
    default:
        return closed(
            SHEAF_REFUSE(self->builder, "a computation is missing, or is of an unknown kind"));
    }
}

/* Open functions can call themselves, so the nesting of the message does not bound the depth. */
static term read_term(reader *self, const binding *scope, const Sheaf__Computation *message) {
    if (self->depth == SHEAF_MAX_DEPTH)
        SHEAF_REFUSE(self->builder, "calls are nested deeper than the limit of %d levels",
                     SHEAF_MAX_DEPTH);
    if (!sheaf_builder_spend(self->builder, 1))
        return closed(NULL);
    self->depth++;
    term value = read_kind(self, scope, message);
    self->depth--;
    return self->builder->status ? closed(NULL) : value;
}

/* A message to read, and for sheaf_function_from_proto what it is called with. */
typedef struct request {
    const Sheaf__Computation *message;
    bool is_called;
    const sheaf_type *argument;
    size_t count;
    const Sheaf__Computation *const *untyped;
} request;

static sheaf_node *build_called(reader *self, const request *wanted) {
    term argument = closed(sheaf_build_parameter(self->builder, wanted->argument));
    term *fields = sheaf_builder_allocate(self->builder, wanted->count, sizeof *fields);
    bool is_mixed = false;
    for (size_t i = 0; fields && i < wanted->count; i++) {
        is_mixed |= wanted->untyped[i] != NULL;
        fields[i] = wanted->untyped[i] ? read_term(self, NULL, wanted->untyped[i])
                                       : closed(sheaf_build_item(self->builder, argument.node, i));
    }
    if (is_mixed)
        argument = pack(self, wanted->count, NULL, fields);
    term result =
        call(self, read_callee(self, NULL, wanted->message), wanted->argument ? &argument : NULL);
    return sheaf_build_lambda(self->builder, node_of(self, result));
}

static sheaf_node *build_whole(reader *self, const Sheaf__Computation *message) {
    sheaf_node *node = node_of(self, read_term(self, NULL, message));
    const sheaf_type *type = node && has_type(message) ? type_of(self, message) : NULL;
    return type ? sheaf_build_conformed(self->builder, node, type) : node;
}

static void clear_reader(reader *self) {
    sheaf_release(self->builder);
    sheaf_leaves_clear(&self->leaves);
    sheaf_index_clear(&self->locals);
}

static sheaf_status read_request(const sheaf_library *library, const request *wanted,
                                 sheaf_computation **out) {
    SHEAF_SCOPED_WITH(clear_reader) reader self = {.leaves.library = library};
    sheaf_status status = sheaf_leaves_collect(&self.leaves, wanted->message);
    for (size_t i = 0; !status && i < wanted->count; i++)
        status = sheaf_leaves_collect(&self.leaves, wanted->untyped[i]);
    SHEAF_TRY(sheaf_unsupported_finish(&self.leaves.unsupported, status));
    SHEAF_TRY(sheaf_builder_create(&self.builder));
    sheaf_node *result =
        wanted->is_called ? build_called(&self, wanted) : build_whole(&self, wanted->message);
    return sheaf_builder_finish(self.builder, result, out);
}

sheaf_status sheaf_computation_from_proto(const sheaf_library *library,
                                          const Sheaf__Computation *message,
                                          sheaf_computation **out) {
    return read_request(library, &(request){.message = message}, out);
}

const Sheaf__Computation *sheaf_untyped_function(const Sheaf__Value *message) {
    bool is_computation = message && message->kind_case == SHEAF__VALUE__KIND_COMPUTATION;
    return is_computation && is_open(message->computation) ? message->computation : NULL;
}

sheaf_status sheaf_function_from_proto(const sheaf_library *library,
                                       const Sheaf__Computation *function,
                                       const sheaf_type *argument,
                                       const Sheaf__Computation *const *untyped,
                                       sheaf_value **out) {
    size_t count = argument && untyped ? sheaf_type_count(argument) : 0;
    SHEAF_SCOPED sheaf_computation *computation = NULL;
    SHEAF_TRY(
        read_request(library, &(request){function, true, argument, count, untyped}, &computation));
    return sheaf_value_function(computation, out);
}
