/* Changes one member of the JSON document that an input starts with, or else what follows it. */
#include <jansson.h>
#include <string.h>

#include "base/object.h"
#include "tests/fuzz/mutate.h"

typedef struct member {
    json_t *parent, *value;
    const char *key; /* NULL in an array */
    size_t index;
} member;

/* Draws evenly among the members that have this `key`, or among all. */
typedef struct draw {
    fuzz_mutation *mutation;
    const char *key;
    size_t seen;
    member chosen;
} draw;

static void visit(draw *draw, member at) {
    bool fits = !draw->key || (at.key && !strcmp(at.key, draw->key));
    if (at.parent && fits && !fuzz_below(draw->mutation, ++draw->seen))
        draw->chosen = at;
    const char *key;
    size_t index;
    json_t *value;
    json_object_foreach(at.value, key, value) visit(draw, (member){at.value, value, key, 0});
    json_array_foreach(at.value, index, value) visit(draw, (member){at.value, value, NULL, index});
}

static member any_member(fuzz_mutation *mutation, json_t *document, const char *key) {
    draw draw = {.mutation = mutation, .key = key};
    visit(&draw, (member){.value = document});
    return draw.chosen;
}

static const char *any_word(fuzz_mutation *mutation) {
    return mutation->word_count ? mutation->words[fuzz_below(mutation, mutation->word_count)] : "";
}

static json_t *any_of_kind(fuzz_mutation *mutation, const json_t *old, size_t kind) {
    static const double reals[] = {0, -0.0, 0.1, 0.5, 0.999999, 1.5, -1, 1e-300, 1e39, 1e300};
    static const char *const others[] = {"null", "true", "false", "[]", "{}", "[1]", "[2,2]"};
    if (kind == JSON_INTEGER)
        return json_integer(fuzz_edge(mutation));
    if (kind == JSON_REAL)
        return json_real(reals[fuzz_below(mutation, SHEAF_COUNT(reals))]);
    if (kind != JSON_STRING)
        return json_loads(others[fuzz_below(mutation, SHEAF_COUNT(others))], JSON_DECODE_ANY, NULL);
    char text[256];
    size_t size = json_string_length(old);
    if (!size || size > sizeof text || fuzz_below(mutation, 2))
        return json_string(any_word(mutation));
    memcpy(text, json_string_value(old), size);
    return json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, size, sizeof text));
}

/* These take `value`, and do nothing if it is NULL. */
static void replace(member at, json_t *value) {
    if (at.key)
        json_object_set_new(at.parent, at.key, value);
    else
        json_array_set_new(at.parent, at.index, value);
}

static void add_beside(member at, const char *key, json_t *value) {
    if (at.key)
        json_object_set_new(at.parent, key, value);
    else
        json_array_insert_new(at.parent, at.index, value);
}

/* What the donor has under the same key is the likeliest to be taken. */
static void graft(fuzz_mutation *mutation, member at) {
    json_t *donor =
        json_loadb(mutation->donor.bytes, mutation->donor.size, JSON_DISABLE_EOF_CHECK, NULL);
    member scion = any_member(mutation, donor, fuzz_below(mutation, 4) ? at.key : NULL);
    size_t how = fuzz_below(mutation, 3), count = json_array_size(scion.value);
    if (how == 0 && count && json_is_array(at.value))
        json_array_insert(at.value, fuzz_below(mutation, json_array_size(at.value) + 1),
                          json_array_get(scion.value, fuzz_below(mutation, count)));
    else if (how == 0 && scion.key && at.key)
        json_object_update_missing(at.parent, scion.parent);
    else
        replace(at, json_incref(scion.value));
    json_decref(donor);
}

static void change(fuzz_mutation *mutation, member at) {
    size_t roll = fuzz_below(mutation, 16), any_kind = JSON_STRING + fuzz_below(mutation, 4);
    bool is_leaf = !json_is_object(at.value) && !json_is_array(at.value);
    if (roll == 0 && at.key)
        json_object_del(at.parent, at.key);
    else if (roll == 0)
        json_array_remove(at.parent, at.index);
    else if (roll == 1)
        add_beside(at, any_word(mutation), json_deep_copy(at.value));
    else if (roll == 2)
        add_beside(at, any_word(mutation), any_of_kind(mutation, NULL, any_kind));
    else if (roll == 3)
        replace(at, any_of_kind(mutation, at.value, any_kind));
    else if (roll < 10 && is_leaf)
        replace(at, any_of_kind(mutation, at.value, json_typeof(at.value)));
    else
        graft(mutation, at);
}

static bool rewrite(fuzz_mutation *mutation, const json_t *document, size_t old_size) {
    char *text = json_dumps(document, JSON_COMPACT);
    size_t size = text ? strlen(text) : 0, rest = mutation->size - old_size;
    bool fits = size && size + rest <= mutation->room;
    if (fits) {
        memmove(mutation->bytes + size, mutation->bytes + old_size, rest);
        memcpy(mutation->bytes, text, size);
        mutation->size = size + rest;
    }
    free(text);
    return fits;
}

bool fuzz_mutate_json(fuzz_mutation *mutation) {
    json_error_t end;
    json_t *document =
        json_loadb((char *)mutation->bytes, mutation->size, JSON_DISABLE_EOF_CHECK, &end);
    member at = any_member(mutation, document, NULL);
    size_t rest = (size_t)end.position + 1;
    bool done = at.parent != NULL;
    if (done && rest < mutation->size && !fuzz_below(mutation, 3)) {
        mutation->size = rest + LLVMFuzzerMutate(mutation->bytes + rest, mutation->size - rest,
                                                 mutation->room - rest);
    } else if (done) {
        change(mutation, at);
        done = rewrite(mutation, document, (size_t)end.position);
    }
    json_decref(document);
    return done;
}
