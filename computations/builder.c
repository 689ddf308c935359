/* The builder's core: errors, open functions, captures, and one node for each distinct thing. */
#include <string.h>

#include "base/limits.h"
#include "computations/scope.h"

enum {
    STEPS_PER_NODE = 4
};

static void close_scope(sheaf_builder *builder) {
    sheaf_scope *scope = builder->scope;
    sheaf_free(scope->nodes.items);
    sheaf_index_clear(&scope->unique);
    scope->builder = NULL;
    builder->scope = scope->outer;
}

static bool open_scope(sheaf_builder *builder) {
    sheaf_scope *outer = builder->scope;
    size_t depth = outer ? outer->depth + 1 : 0;
    if (depth > SHEAF_MAX_DEPTH)
        SHEAF_REFUSE(builder, "functions are nested deeper than the limit of %d levels",
                     SHEAF_MAX_DEPTH);
    sheaf_scope *scope = sheaf_builder_allocate(builder, 1, sizeof *scope);
    if (!scope)
        return false;
    *scope = (sheaf_scope){.builder = builder, .outer = outer, .depth = depth};
    builder->scope = scope;
    return true;
}

static void destroy_builder(void *object) {
    sheaf_builder *builder = object;
    while (builder->scope)
        close_scope(builder);
    sheaf_index_clear(&builder->comparisons);
    sheaf_arena_clear(&builder->arena);
    sheaf_release(builder->status);
}

sheaf_status sheaf_builder_create(sheaf_builder **out) {
    sheaf_builder *builder = sheaf_object_create(sizeof *builder, destroy_builder);
    if (!builder || !open_scope(builder)) {
        sheaf_release(builder);
        return sheaf_no_memory();
    }
    *out = builder;
    return SHEAF_OK;
}

sheaf_status sheaf_builder_status(const sheaf_builder *builder) {
    return builder->status;
}

bool sheaf_builder_check(sheaf_builder *builder, sheaf_status status) {
    if (!status)
        return !builder->status;
    sheaf_builder_fail(builder, status);
    return false;
}

sheaf_node *sheaf_builder_fail(sheaf_builder *builder, sheaf_status status) {
    if (builder->status)
        sheaf_release(status);
    else
        builder->status = status;
    return NULL;
}

bool sheaf_builder_spend(sheaf_builder *builder, size_t steps) {
    size_t left = (size_t)STEPS_PER_NODE * SHEAF_MAX_NODES - builder->work;
    if (steps > left)
        SHEAF_REFUSE(builder,
                     "the program, with its calls inlined, is larger than the limit of %d nodes",
                     SHEAF_MAX_NODES);
    else
        builder->work += steps;
    return !builder->status;
}

void *sheaf_builder_allocate(sheaf_builder *builder, size_t count, size_t size) {
    if (builder->status)
        return NULL;
    void *block = sheaf_arena_allocate(&builder->arena, count, size);
    return block ? block : sheaf_builder_fail(builder, sheaf_no_memory());
}

sheaf_node *const *sheaf_builder_nodes(const sheaf_builder *builder, size_t *count) {
    *count = builder->scope->nodes.count;
    return builder->scope->nodes.items;
}

sheaf_type *sheaf_node_type(const sheaf_node *node) {
    return node ? node->type : NULL;
}

bool sheaf_builder_validate(sheaf_builder *builder, size_t count, sheaf_node *const *nodes) {
    for (size_t i = 0; i < count && !builder->status; i++) {
        if (!nodes[i])
            SHEAF_REFUSE(builder, "a node is missing: NULL was given in its place");
        else if (nodes[i]->scope && nodes[i]->scope->builder != builder)
            SHEAF_REFUSE(builder, "a node is used outside the function that it belongs to");
    }
    return !builder->status;
}

static uint64_t hash_node(const sheaf_node *node) {
    uint64_t hash = node->digest;
    for (size_t i = 0; i < node->operand_count; i++)
        hash = sheaf_hash_word(hash, node->operands[i]->position);
    return hash;
}

static bool is_same_node(const void *item, const void *key) {
    const sheaf_node *a = item, *b = key;
    if (a->form != b->form || a->operand_count != b->operand_count)
        return false;
    for (size_t i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return sheaf_detail_equal(a->form, a->detail, b->detail) && sheaf_type_equal(a->type, b->type);
}

/* The result of a call or a selection may have no placement even if its operands do. If it has one,
 * inlining shows that. */
static bool touches_placement(const sheaf_node *node) {
    if (node->type->holds & SHEAF_HOLDS(SHEAF_FEDERATED))
        return true;
    if (node->form == SHEAF_FORM_CAPTURE)
        return node->outer->touches_placement;
    if (node->form == SHEAF_FORM_LAMBDA && node->detail.body->touches_placement)
        return true;
    bool wraps = node->form == SHEAF_FORM_LAMBDA || node->form == SHEAF_FORM_STRUCT ||
                 node->form == SHEAF_FORM_WIDENING;
    for (size_t i = 0; wraps && i < node->operand_count; i++)
        if (node->operands[i]->touches_placement)
            return true;
    return false;
}

static bool gives_function(const sheaf_node *node) {
    return node->type->holds & SHEAF_HOLDS(SHEAF_FUNCTION);
}

static bool may_read_keys(const sheaf_node *node) {
    if (node->form == SHEAF_FORM_PARAMETER)
        return gives_function(node);
    if (node->form == SHEAF_FORM_CAPTURE)
        return node->outer->may_read_keys;
    if (node->form == SHEAF_FORM_LAMBDA && node->detail.body->reads_keys)
        return true;
    for (size_t i = 0; i < node->operand_count; i++)
        if (node->operands[i]->may_read_keys && gives_function(node->operands[i]))
            return true;
    return sheaf_is_new_key(node->form, node->detail);
}

/* Two private releases that shared their noise would reveal their difference. */
static bool is_new_each_time(const sheaf_node *node) {
    return node->may_read_keys && (node->form == SHEAF_FORM_DATA || node->form == SHEAF_FORM_CALL ||
                                   node->form == SHEAF_FORM_INTRINSIC);
}

bool sheaf_builder_hold(sheaf_builder *builder, const void *object) {
    return !object ||
           sheaf_builder_check(builder, sheaf_arena_hold(&builder->arena, sheaf_retain(object)));
}

static sheaf_node *append(sheaf_scope *scope, const sheaf_node *draft, uint64_t hash) {
    sheaf_builder *builder = scope->builder;
    sheaf_node *node = sheaf_builder_allocate(builder, 1, sizeof *node);
    if (!node || !sheaf_builder_spend(builder, STEPS_PER_NODE) ||
        !sheaf_builder_hold(builder, draft->type) ||
        !sheaf_builder_hold(builder, sheaf_detail_object(draft->form, draft->detail)))
        return NULL;
    *node = *draft;
    node->scope = scope;
    node->position = scope->nodes.count;
    node->resolved = NULL;
    node->nearby_keys = sheaf_nearby_keys(node);
    bool added = sheaf_builder_check(builder, SHEAF_PUSH(&scope->nodes, node)) &&
                 sheaf_builder_check(builder, sheaf_index_add(&scope->unique, hash, node));
    return added ? node : NULL;
}

static sheaf_node *intern(sheaf_scope *scope, sheaf_node draft) {
    if (!sheaf_builder_spend(scope->builder, 1))
        return NULL;
    if (!draft.digest)
        draft.digest = sheaf_digest(draft.form, draft.type, draft.detail);
    draft.touches_placement = touches_placement(&draft);
    scope->touches_placement |= draft.touches_placement;
    draft.may_read_keys = may_read_keys(&draft);
    uint64_t hash = hash_node(&draft);
    if (is_new_each_time(&draft))
        return append(scope, &draft, sheaf_hash_word(hash, scope->nodes.count));
    sheaf_node *node = sheaf_index_find(&scope->unique, hash, is_same_node, &draft);
    if (!node)
        return append(scope, &draft, hash);
    /* Two functions that differ only in a pruned use of a placement share a node. The one that
     * never had that use must not be refused for it. */
    if (node->touches_placement && !draft.touches_placement) {
        if (!sheaf_builder_hold(scope->builder, sheaf_detail_object(draft.form, draft.detail)))
            return NULL;
        node->detail = draft.detail;
        node->touches_placement = false;
        node->resolved = NULL;
    }
    return node;
}

sheaf_node *sheaf_builder_add(sheaf_builder *builder, sheaf_node draft) {
    return intern(builder->scope, draft);
}

sheaf_node *sheaf_builder_add_typed(sheaf_builder *builder, sheaf_node draft) {
    sheaf_node *node = intern(builder->scope, draft);
    sheaf_release(draft.type);
    return node;
}

/* `node`, which belongs to `scope` or to one around it, as a node of `scope`. */
static sheaf_node *bring_into(sheaf_scope *scope, sheaf_node *node) {
    if (node->scope == scope)
        return node;
    bool is_closed_lambda = node->form == SHEAF_FORM_LAMBDA && !node->operand_count;
    if (node->form == SHEAF_FORM_LITERAL || is_closed_lambda)
        return intern(scope, *node);
    sheaf_node *outer = bring_into(scope->outer, node);
    if (!outer)
        return NULL;
    /* Until the function closes and its captures are numbered, this index tells them apart. */
    return intern(scope, (sheaf_node){.form = SHEAF_FORM_CAPTURE,
                                      .type = outer->type,
                                      .detail.index = outer->position,
                                      .name = outer->name,
                                      .outer = outer});
}

sheaf_node *sheaf_build_materialized(sheaf_builder *builder, sheaf_node *node) {
    if (!sheaf_builder_validate(builder, 1, &node) || !sheaf_builder_spend(builder, 1))
        return NULL;
    if (!node->bare)
        return bring_into(builder->scope, node);
    return sheaf_build_number_as(builder, *node->bare,
                                 node->bare->written_whole ? SHEAF_INT32 : SHEAF_FLOAT32);
}

sheaf_node **sheaf_builder_gather(sheaf_builder *builder, size_t count, sheaf_node *const *nodes) {
    sheaf_node **gathered = sheaf_builder_allocate(builder, count, sizeof *gathered);
    for (size_t i = 0; gathered && i < count; i++) {
        gathered[i] = sheaf_build_materialized(builder, nodes[i]);
        if (!gathered[i])
            return NULL;
    }
    return gathered;
}

sheaf_node *sheaf_build_named(sheaf_builder *builder, sheaf_node *node, const char *name,
                              size_t length) {
    if (!sheaf_builder_validate(builder, 1, &node))
        return NULL;
    if (node->name || !length)
        return node;
    char *copy = sheaf_builder_allocate(builder, length + 1, 1);
    if (!copy)
        return NULL;
    node->name = memcpy(copy, name, length);
    return node;
}

sheaf_node *sheaf_build_parameter(sheaf_builder *builder, const sheaf_type *type) {
    if (!open_scope(builder) || !type)
        return NULL;
    sheaf_node draft = {.form = SHEAF_FORM_PARAMETER, .type = (sheaf_type *)type};
    builder->scope->parameter = sheaf_builder_add(builder, draft);
    return builder->scope->parameter;
}

sheaf_node *sheaf_build_lambda(sheaf_builder *builder, sheaf_node *result) {
    if (!builder->scope->depth)
        return SHEAF_REFUSE(builder, "there is no open function to close");
    result = sheaf_build_materialized(builder, result);
    sheaf_node **captured;
    SHEAF_SCOPED sheaf_computation *body = NULL;
    if (!result || !sheaf_builder_check(builder, sheaf_emit(builder, result, &captured, &body)))
        return NULL;
    close_scope(builder);
    return sheaf_build_closure(builder, body, body->capture_count, captured);
}

sheaf_node *sheaf_build_closure(sheaf_builder *builder, const sheaf_computation *body, size_t count,
                                sheaf_node *const *captures) {
    if (body->is_expression)
        return SHEAF_REFUSE(builder, "the body of a lambda must be a function");
    if (count != body->capture_count)
        return SHEAF_REFUSE(builder, "the function captures %zu values, but was given %zu",
                            body->capture_count, count);
    sheaf_node **operands = sheaf_builder_allocate(builder, count, sizeof *operands);
    for (size_t i = 0; operands && i < count; i++)
        operands[i] = sheaf_build_widened(builder, captures[i], body->capture_types[i]);
    return sheaf_builder_add(builder, (sheaf_node){.form = SHEAF_FORM_LAMBDA,
                                                   .type = body->type,
                                                   .detail.body = (sheaf_computation *)body,
                                                   .operand_count = count,
                                                   .operands = operands});
}

sheaf_status sheaf_builder_finish(sheaf_builder *builder, sheaf_node *result,
                                  sheaf_computation **out) {
    if (builder->scope->depth)
        SHEAF_REFUSE(builder, "a function is still open: close it with sheaf_build_lambda");
    result = sheaf_build_materialized(builder, result);
    if (!result)
        return sheaf_retain(builder->status);
    if (result->form == SHEAF_FORM_LAMBDA && !result->operand_count) {
        *out = sheaf_retain(result->detail.body);
        return SHEAF_OK;
    }
    sheaf_node **captured;
    return sheaf_emit(builder, result, &captured, out);
}
