/* Asks a worker's operator about each program and each use of data, and tracks the lineage of
 * results. */
#include "transports/service/approval.h"

#include <openssl/sha.h>
#include <stdio.h>
#include <string.h>

#include "base/index.h"
#include "computations/closure.h"
#include "computations/scope.h"
#include "executors/data/describe_for_approval.h"
#include "executors/data/references.h"
#include "sheaf/notation.h"
#include "values/containers.h"
#include "values/reference.h"

enum {
    HASH_DIGITS = 2 * SHA256_DIGEST_LENGTH,
    MAX_CALL_BYTES = 4096 /* of its name, which grows with functions that return functions */
};

/* An object: distinct texts, in the order that they came. */
typedef struct text_set {
    SHEAF_VECTOR(char *) texts;
    sheaf_index index;
} text_set;

struct sheaf_lineage {
    sheaf_value *members; /* if the leaf holds references itself; then it has nothing else */
    char *maker;          /* a program's hash, or the name of the call that it is a result of */
    char *path;           /* its place in that result; NULL for a program */
    text_set *uses;       /* the descriptions of all the data behind it */
    bool is_function;
};

static void destroy_set(void *object) {
    text_set *set = object;
    for (size_t i = 0; i < set->texts.count; i++)
        sheaf_release(set->texts.items[i]);
    sheaf_free(set->texts.items);
    sheaf_index_clear(&set->index);
}

static bool is_same_text(const void *item, const void *text) {
    return !strcmp(item, text);
}

static sheaf_status add_text(text_set *set, char *text) {
    uint64_t hash = sheaf_hash_bytes(0, text, strlen(text));
    if (sheaf_index_find(&set->index, hash, is_same_text, text))
        return SHEAF_OK;
    SHEAF_TRY(SHEAF_RESERVE(&set->texts, 1));
    SHEAF_TRY(sheaf_index_add(&set->index, hash, text));
    set->texts.items[set->texts.count++] = sheaf_retain(text);
    return SHEAF_OK;
}

static void destroy_lineage(void *object) {
    sheaf_lineage *self = object;
    sheaf_release(self->members);
    sheaf_release(self->maker);
    sheaf_release(self->path);
    sheaf_release(self->uses);
}

/* Retains the parts. */
static sheaf_status create_lineage(sheaf_lineage parts, void **out) {
    sheaf_lineage *self = sheaf_object_create(sizeof *self, destroy_lineage);
    if (!self)
        return sheaf_no_memory();
    *self = (sheaf_lineage){sheaf_retain(parts.members), sheaf_retain(parts.maker),
                            sheaf_retain(parts.path), sheaf_retain(parts.uses), parts.is_function};
    *out = self;
    return SHEAF_OK;
}

static size_t count_of(const sheaf_list *lineages) {
    return lineages ? lineages->count : 0;
}

static sheaf_status ask_operator(const sheaf_worker *worker, const char *text,
                                 char hash[HASH_DIGITS + 1]) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)text, strlen(text), digest))
        return sheaf_no_memory();
    for (size_t i = 0; i < sizeof digest; i++)
        snprintf(hash + 2 * i, sizeof "ff", "%02x", digest[i]);
    /* No data has been read, and a worker in between must be able to pass the refusal on. */
    return sheaf_mark_safe(worker->options.approve(worker->options.user_data, hash, text));
}

typedef struct scan {
    const sheaf_worker *worker;
    text_set *uses;
} scan;

static sheaf_status note_use(void *state, const sheaf_value *reference) {
    const scan *self = state;
    SHEAF_SCOPED char *use = NULL;
    if (sheaf_uri_has_scheme(reference->data.uri, "entropy"))
        return SHEAF_OK;
    SHEAF_TRY(sheaf_describe_reference(self->worker->stack->runtime, reference, &use));
    return add_text(self->uses, use);
}

/* The text is the worker's own rendering of what it would run, so what its operator reads is what
 * they approve, however the caller spelled it. That includes the data which it names. */
static sheaf_status approve_program(const sheaf_worker *worker, const sheaf_computation *program,
                                    void **out) {
    if (program->capture_count)
        return SHEAF_FAIL_SAFE(SHEAF_INVALID,
                               "this worker runs only approved programs, and a function "
                               "that has captured values cannot be one; pass them as its argument");
    SHEAF_SCOPED char *text = NULL;
    char hash[HASH_DIGITS + 1];
    SHEAF_TRY(sheaf_computation_to_text(program, &text));
    SHEAF_TRY(ask_operator(worker, text, hash));
    SHEAF_SCOPED_WITH(destroy_lineage)
    sheaf_lineage parts = {.maker = sheaf_text_copy(hash, HASH_DIGITS),
                           .uses = sheaf_object_create(sizeof(text_set), destroy_set),
                           .is_function = true};
    if (!parts.maker || !parts.uses)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_visit_references(program, note_use, &(scan){worker, parts.uses}));
    return create_lineage(parts, out);
}

/* Moves `next` past the value's leaves. */
static sheaf_status approve_leaves(const sheaf_worker *worker, const sheaf_value *value,
                                   sheaf_known_lineage known, void ***next) {
    if (value->kind == SHEAF_STRUCT) {
        for (size_t i = 0; i < value->fields.count; i++)
            SHEAF_TRY(approve_leaves(worker, value->fields.values[i], known, next));
        return SHEAF_OK;
    }
    void **out = (*next)++;
    const sheaf_closure *closure = sheaf_closure_of(value);
    if (closure)
        return approve_program(worker, closure->body, out);
    if (value->holds & SHEAF_HOLDS(SHEAF_DATA))
        return create_lineage((sheaf_lineage){.members = (sheaf_value *)value}, out);
    *out = known ? sheaf_retain(known(value)) : NULL;
    return SHEAF_OK;
}

sheaf_status sheaf_approve_value(const sheaf_worker *worker, const sheaf_value *value,
                                 sheaf_known_lineage known, sheaf_list **out) {
    *out = NULL;
    if (!worker->options.approve)
        return SHEAF_OK;
    SHEAF_SCOPED sheaf_list *list = sheaf_list_create(sheaf_value_leaf_count(value));
    if (!list)
        return sheaf_no_memory();
    SHEAF_TRY(approve_leaves(worker, value, known, &(void **){list->items}));
    *out = SHEAF_TAKE(list);
    return SHEAF_OK;
}

/* A name that is not an identifier is replaced by its index, so that a path needs no quoting. */
static void write_step(sheaf_text *text, const sheaf_type *type, size_t index) {
    const char *name = sheaf_type_name(type, index);
    static const char word[] = "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    if (name && *name > '9' && !name[strspn(name, word)])
        sheaf_text_printf(text, ".%s", name);
    else
        sheaf_text_printf(text, ".%zu", index);
}

/* Gives the leaf's type. */
static const sheaf_type *write_path(sheaf_text *text, const char *start, const sheaf_type *type,
                                    size_t leaf) {
    sheaf_text_put(text, start);
    while (type->kind == SHEAF_STRUCT) {
        size_t low = 0, high = type->fields.count;
        while (high - low > 1) {
            size_t middle = low + (high - low) / 2;
            if (type->fields.first_leaf[middle] <= leaf)
                low = middle;
            else
                high = middle;
        }
        write_step(text, type, low);
        leaf -= type->fields.first_leaf[low];
        type = type->fields.types[low];
    }
    return type;
}

static void write_source(sheaf_text *text, const sheaf_lineage *leaf) {
    if (leaf->path)
        sheaf_text_printf(text, "(%s of %s)", leaf->path, leaf->maker);
    else
        sheaf_text_put(text, leaf->maker);
}

/* A call on its way to approval. */
typedef struct call {
    const sheaf_worker *worker;
    const sheaf_type *parameter;
    char *name;
    bool takes_functions;
    text_set *uses, *approved;

    sheaf_text place; /* in the argument; empty for the function itself */
} call;

/* A function in the argument may be given the data, so it is part of the program. */
static sheaf_status name_call(call *self, const sheaf_lineage *function,
                              const sheaf_list *argument) {
    sheaf_text text = {0};
    write_source(&text, function);
    for (size_t i = 0; i < count_of(argument) && text.bytes.count <= MAX_CALL_BYTES; i++) {
        const sheaf_lineage *leaf = argument->items[i];
        if (!leaf || !leaf->is_function)
            continue;
        self->takes_functions = true;
        write_path(&text, ", with argument", self->parameter, i);
        sheaf_text_put(&text, " = ");
        write_source(&text, leaf);
    }
    if (text.bytes.count <= MAX_CALL_BYTES)
        return sheaf_text_finish(&text, &self->name);
    sheaf_text_discard(&text);
    return SHEAF_FAIL_SAFE(
        SHEAF_INVALID,
        "the call combines too many functions to be approved; make one program of them");
}

/* `use` is a JSON object, and the pair is that with more members before its own. */
static sheaf_status approve_pair(call *self, const sheaf_lineage *through, char *use) {
    sheaf_text text = {.exhausted = self->place.exhausted};
    sheaf_text_printf(&text, "{\n  \"program\": \"%s\",", self->name);
    if (self->place.bytes.count)
        sheaf_text_printf(&text, "\n  \"as\": \"%.*s\",", (int)self->place.bytes.count,
                          self->place.bytes.items);
    if (through && through->path)
        sheaf_text_printf(&text, "\n  \"through\": \"%s of %s\",", through->path, through->maker);
    sheaf_text_put(&text, use + 1);
    SHEAF_SCOPED char *pair = NULL;
    char hash[HASH_DIGITS + 1];
    SHEAF_TRY(sheaf_text_finish(&text, &pair));
    size_t before = self->approved->texts.count;
    SHEAF_TRY(add_text(self->approved, pair));
    if (self->approved->texts.count > before)
        SHEAF_TRY(ask_operator(self->worker, pair, hash));
    return add_text(self->uses, use);
}

/* Fields go by their indices here, for the caller has chosen their names. */
static sheaf_status approve_members(call *self, const sheaf_value *value) {
    if (value->kind == SHEAF_DATA) {
        SHEAF_SCOPED char *use = NULL;
        SHEAF_TRY(sheaf_describe_reference(self->worker->stack->runtime, value, &use));
        return approve_pair(self, NULL, use);
    }
    sheaf_items items = sheaf_items_of(value);
    size_t length = self->place.bytes.count;
    for (size_t i = 0; i < items.count; i++) {
        if (!(items.values[i]->holds & SHEAF_HOLDS(SHEAF_DATA)))
            continue;
        if (value->kind == SHEAF_STRUCT)
            sheaf_text_printf(&self->place, ".%zu", i);
        SHEAF_TRY(approve_members(self, items.values[i]));
        self->place.bytes.count = length;
    }
    return SHEAF_OK;
}

static sheaf_status approve_leaf(call *self, const sheaf_lineage *leaf) {
    if (leaf->members)
        return approve_members(self, leaf->members);
    for (size_t i = 0; i < leaf->uses->texts.count; i++)
        SHEAF_TRY(approve_pair(self, leaf, leaf->uses->texts.items[i]));
    return SHEAF_OK;
}

static sheaf_status approve_uses(call *self, const sheaf_lineage *function,
                                 const sheaf_list *argument) {
    SHEAF_TRY(name_call(self, function, argument));
    bool is_one_program = !function->path && !self->takes_functions; /* approved with its data */
    for (size_t i = 0; is_one_program && i < function->uses->texts.count; i++)
        SHEAF_TRY(add_text(self->uses, function->uses->texts.items[i]));
    SHEAF_TRY(is_one_program ? SHEAF_OK : approve_leaf(self, function));
    for (size_t i = 0; i < count_of(argument); i++) {
        if (!argument->items[i])
            continue;
        self->place.bytes.count = 0;
        write_path(&self->place, "argument", self->parameter, i);
        SHEAF_TRY(approve_leaf(self, argument->items[i]));
    }
    return SHEAF_OK;
}

/* Takes `path`, for a leaf that is otherwise like `parts`. */
static sheaf_status create_at(sheaf_text *path, sheaf_lineage parts, void **out) {
    SHEAF_TRY(sheaf_text_finish(path, &parts.path));
    sheaf_status status = create_lineage(parts, out);
    sheaf_release(parts.path);
    return status;
}

static sheaf_status trace_result(const call *self, const sheaf_type *result, sheaf_list **out) {
    SHEAF_SCOPED sheaf_list *list = sheaf_list_create(result->leaf_count);
    if (!list)
        return sheaf_no_memory();
    for (size_t i = 0; i < list->count; i++) {
        sheaf_text path = {0};
        bool is_function = write_path(&path, "result", result, i)->kind == SHEAF_FUNCTION;
        sheaf_lineage parts = {.maker = self->name, .uses = self->uses, .is_function = is_function};
        SHEAF_TRY(create_at(&path, parts, &list->items[i]));
    }
    *out = SHEAF_TAKE(list);
    return SHEAF_OK;
}

static void clear_call(call *self) {
    sheaf_release(self->name);
    sheaf_release(self->uses);
    sheaf_release(self->approved);
    sheaf_text_discard(&self->place);
}

sheaf_status sheaf_approve_call(const sheaf_worker *worker, const sheaf_type *type,
                                const sheaf_list *function, const sheaf_list *argument,
                                sheaf_list **out) {
    *out = NULL;
    if (!worker->options.approve)
        return SHEAF_OK;
    if (type->kind != SHEAF_FUNCTION)
        return sheaf_check_call(type, NULL);
    const sheaf_type *parameter = type->function.parameter;
    if (count_of(argument) != (parameter ? parameter->leaf_count : 0))
        return SHEAF_FAIL_SAFE(SHEAF_INVALID, "the argument does not fit a function of the type %s",
                               sheaf_label(type).text);
    SHEAF_SCOPED_WITH(clear_call)
    call self = {worker, parameter, .uses = sheaf_object_create(sizeof(text_set), destroy_set),
                 .approved = sheaf_object_create(sizeof(text_set), destroy_set)};
    if (!self.uses || !self.approved)
        return sheaf_no_memory();
    SHEAF_TRY(approve_uses(&self, function->items[0], argument));
    return trace_result(&self, type->function.result, out);
}

sheaf_status sheaf_select_lineages(const sheaf_list *whole, const sheaf_type *type, size_t index,
                                   sheaf_list **out) {
    *out = NULL;
    if (!whole)
        return SHEAF_OK;
    bool is_struct = type->kind == SHEAF_STRUCT;
    SHEAF_SCOPED sheaf_list *list =
        sheaf_list_create(is_struct ? type->fields.types[index]->leaf_count : 1);
    if (!list)
        return sheaf_no_memory();
    for (size_t i = 0; is_struct && i < list->count; i++)
        list->items[i] = sheaf_retain(whole->items[type->fields.first_leaf[index] + i]);
    const sheaf_lineage *placed = is_struct ? NULL : whole->items[0];
    if (placed) {
        sheaf_text path = {0};
        sheaf_text_put(&path, placed->path);
        write_step(&path, type->federated.member, index);
        SHEAF_TRY(create_at(&path, *placed, list->items));
    }
    *out = SHEAF_TAKE(list);
    return SHEAF_OK;
}
