/* Walks a computation's message to import its graphs and list what is not supported. */
#include "importers/tff/leaves.h"

#include "importers/tensorflow/bindings.h"
#include "importers/tff/intrinsics.h"
#include "importers/xla/import.h"
#include "serialization/json/stored.h"

typedef struct leaf {
    const Sheaf__Computation *message;
    sheaf_computation *computation;
} leaf;

static uint64_t hash_address(const void *address) {
    return sheaf_hash_word(0, (uintptr_t)address);
}

static bool is_leaf_of(const void *item, const void *message) {
    return ((const leaf *)item)->message == message;
}

const sheaf_computation *sheaf_leaves_find(const sheaf_leaves *leaves,
                                           const Sheaf__Computation *message) {
    const leaf *found =
        sheaf_index_find(&leaves->by_address, hash_address(message), is_leaf_of, message);
    return found ? found->computation : NULL;
}

/* Takes `computation`. */
static sheaf_status add(sheaf_leaves *leaves, const Sheaf__Computation *message,
                        sheaf_computation *computation) {
    SHEAF_TRY(sheaf_arena_hold(&leaves->arena, computation));
    leaf *item = sheaf_arena_allocate(&leaves->arena, 1, sizeof *item);
    if (!item)
        return sheaf_no_memory();
    *item = (leaf){message, computation};
    return sheaf_index_add(&leaves->by_address, hash_address(message), item);
}

static sheaf_status add_stored(sheaf_leaves *leaves, const Sheaf__Computation *message) {
    sheaf_computation *computation;
    SHEAF_TRY(sheaf_stored_read_computation(leaves->library, (const char *)message->json.data,
                                            message->json.len, NULL, &computation));
    return add(leaves, message, computation);
}

static sheaf_status add_graph(sheaf_leaves *leaves, const Sheaf__Computation *message) {
    sheaf_computation *computation = NULL;
    SHEAF_SCOPED sheaf_type *type = NULL;
    leaves->graph_count++;
    sheaf_status status = sheaf_type_from_proto(message->type, &type);
    if (!status && message->kind_case == SHEAF__COMPUTATION__KIND_XLA)
        status = sheaf_import_bound_module(message->xla, type, &leaves->unsupported, &computation);
    else if (!status)
        status =
            sheaf_import_bound_graph(message->tensorflow, type, &leaves->unsupported, &computation);
    SHEAF_TRY(sheaf_annotate(status, "graph %zu", leaves->graph_count));
    return computation ? add(leaves, message, computation) : SHEAF_OK;
}

static sheaf_status check_type(const Sheaf__Type *message) {
    SHEAF_SCOPED sheaf_type *type = NULL;
    return message && message->kind_case ? sheaf_type_from_proto(message, &type) : SHEAF_OK;
}

static sheaf_status visit(sheaf_leaves *leaves, const Sheaf__Computation *message) {
    switch (message->kind_case) {
    case SHEAF__COMPUTATION__KIND_TENSORFLOW:
    case SHEAF__COMPUTATION__KIND_XLA:
        return add_graph(leaves, message);
    case SHEAF__COMPUTATION__KIND_INTRINSIC:
        if (sheaf_tff_intrinsic_named(message->intrinsic->uri))
            return SHEAF_OK;
        return sheaf_unsupported("the intrinsic %s", message->intrinsic->uri);
    case SHEAF__COMPUTATION__KIND_LAMBDA:
        SHEAF_TRY(sheaf_unsupported_collect(&leaves->unsupported, check_type(message->type)));
        return sheaf_leaves_collect(leaves, message->lambda->result);
    case SHEAF__COMPUTATION__KIND_BLOCK:
        for (size_t i = 0; i < message->block->n_local; i++)
            SHEAF_TRY(sheaf_leaves_collect(leaves, message->block->local[i]->value));
        return sheaf_leaves_collect(leaves, message->block->result);
    case SHEAF__COMPUTATION__KIND_CALL:
        SHEAF_TRY(sheaf_leaves_collect(leaves, message->call->function));
        return sheaf_leaves_collect(leaves, message->call->argument);
    case SHEAF__COMPUTATION__KIND_STRUCT:
        for (size_t i = 0; i < message->struct_->n_element; i++)
            SHEAF_TRY(sheaf_leaves_collect(leaves, message->struct_->element[i]->value));
        return SHEAF_OK;
    case SHEAF__COMPUTATION__KIND_SELECTION:
        return sheaf_leaves_collect(leaves, message->selection->source);
    case SHEAF__COMPUTATION__KIND_DATA:
        return *message->data->uri ? SHEAF_OK : sheaf_unsupported("data that has no URI");
    case SHEAF__COMPUTATION__KIND_PLACEMENT:
        return sheaf_unsupported("a placement as a value");
    case SHEAF__COMPUTATION__KIND_TENSORFLOW_FUNCTION:
        return sheaf_unsupported("a computation of the kind tensorflow_function");
    default:
        return SHEAF_OK;
    }
}

sheaf_status sheaf_leaves_collect(sheaf_leaves *leaves, const Sheaf__Computation *message) {
    if (!message)
        return SHEAF_OK;
    if (message->json.len)
        return add_stored(leaves, message);
    return sheaf_unsupported_collect(&leaves->unsupported, visit(leaves, message));
}

void sheaf_leaves_clear(sheaf_leaves *leaves) {
    sheaf_index_clear(&leaves->by_address);
    sheaf_arena_clear(&leaves->arena);
}
