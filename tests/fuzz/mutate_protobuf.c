/* Changes one field at any depth, and mends the lengths around it. It needs no schema: whatever
 * reads as a message is taken for one. */
#include <string.h>

#include "base/text.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/targets/fields.h"

enum {
    DEEPEST = 40
};

static bool is_message(sheaf_string bytes) {
    fuzz_field any;
    while (bytes.size)
        if (!fuzz_take_field(&bytes, &any))
            return false;
    return true;
}

/* A field, and those around it. */
typedef struct path {
    size_t depth;
    fuzz_field fields[DEEPEST];
} path;

/* Draws evenly among all fields, or among those whose last two keys are as in `like`. */
typedef struct draw {
    fuzz_mutation *mutation;
    const path *like;
    size_t seen;
    path at, chosen;
} draw;

static bool ends_alike(const path *a, const path *b) {
    for (size_t up = 1; up <= 2 && up <= a->depth && up <= b->depth; up++)
        if (a->fields[a->depth - up].key != b->fields[b->depth - up].key)
            return false;
    return true;
}

static void visit(draw *draw, sheaf_string message) {
    if (draw->at.depth == DEEPEST || !is_message(message))
        return;
    fuzz_field *next = &draw->at.fields[draw->at.depth++];
    while (fuzz_take_field(&message, next)) {
        bool fits = !draw->like || ends_alike(&draw->at, draw->like);
        if (fits && !fuzz_below(draw->mutation, ++draw->seen))
            draw->chosen = draw->at;
        if ((next->key & 7) == FUZZ_DELIMITED)
            visit(draw, next->content);
    }
    draw->at.depth--;
}

static path any_field(fuzz_mutation *mutation, sheaf_string message, const path *like) {
    draw draw = {.mutation = mutation, .like = like};
    visit(&draw, message);
    return draw.chosen;
}

static void write_varint(sheaf_text *text, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        sheaf_text_write(text, &(char){(char)(number | 0x80)}, 1);
    sheaf_text_write(text, &(char){(char)number}, 1);
}

static void write_altered(fuzz_mutation *mutation, const fuzz_field *old, sheaf_text *text) {
    uint8_t bytes[1024];
    size_t size = old->content.size < sizeof bytes ? old->content.size : sizeof bytes;
    memcpy(bytes, old->content.bytes, size);
    write_varint(text, old->key);
    if ((old->key & 7) == FUZZ_VARINT) {
        write_varint(text, (uint64_t)fuzz_edge(mutation));
    } else if ((old->key & 7) != FUZZ_DELIMITED) {
        LLVMFuzzerMutate(bytes, size, size);
        sheaf_text_write(text, (char *)bytes, size);
    } else if (mutation->word_count && !fuzz_below(mutation, 3)) {
        const char *word = mutation->words[fuzz_below(mutation, mutation->word_count)];
        write_varint(text, strlen(word));
        sheaf_text_put(text, word);
    } else {
        size = LLVMFuzzerMutate(bytes, size, sizeof bytes);
        write_varint(text, size);
        sheaf_text_write(text, (char *)bytes, size);
    }
}

/* What takes the place of the path's last field: nothing, itself and another, or one like it. */
static void write_changed(fuzz_mutation *mutation, const path *at, sheaf_text *text) {
    const fuzz_field *old = &at->fields[at->depth - 1];
    size_t roll = fuzz_below(mutation, 12);
    if (roll == 1 || roll == 2)
        sheaf_text_write(text, old->whole.bytes, old->whole.size);
    if (roll == 1) {
        uint64_t key =
            (1 + fuzz_below(mutation, 15)) << 3 | FUZZ_DELIMITED * fuzz_below(mutation, 2);
        write_altered(mutation, &(fuzz_field){key, .content = old->content}, text);
    } else if (roll > 6 && (!old->content.size || !is_message(old->content))) {
        write_altered(mutation, old, text);
    } else if (roll) {
        path scion = any_field(mutation, mutation->donor, at);
        sheaf_string whole = scion.depth ? scion.fields[scion.depth - 1].whole : old->whole;
        sheaf_text_write(text, whole.bytes, whole.size);
    }
}

static void write_message(fuzz_mutation *mutation, sheaf_string message, const path *at,
                          size_t level, sheaf_text *text) {
    const fuzz_field *inner = &at->fields[level];
    size_t before = (size_t)(inner->whole.bytes - message.bytes), end = before + inner->whole.size;
    sheaf_text_write(text, message.bytes, before);
    if (level + 1 == at->depth) {
        write_changed(mutation, at, text);
    } else {
        sheaf_text content = {0};
        write_message(mutation, inner->content, at, level + 1, &content);
        write_varint(text, inner->key);
        write_varint(text, content.bytes.count);
        sheaf_text_write(text, content.bytes.items, content.bytes.count);
        sheaf_text_discard(&content);
    }
    sheaf_text_write(text, message.bytes + end, message.size - end);
}

bool fuzz_mutate_protobuf(fuzz_mutation *mutation) {
    sheaf_string message = {(char *)mutation->bytes, mutation->size};
    path at = any_field(mutation, message, NULL);
    sheaf_text text = {0};
    if (at.depth)
        write_message(mutation, message, &at, 0, &text);
    bool fits = text.bytes.count && text.bytes.count <= mutation->room;
    if (fits)
        memcpy(mutation->bytes, text.bytes.items, mutation->size = text.bytes.count);
    sheaf_text_discard(&text);
    return fits;
}
