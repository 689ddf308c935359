/* libFuzzer's entry points: fuzzer --target=NAME [its own flags] FOLDER-OR-FILE... */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/vector.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/targets/fuzz.h"

static const fuzz_target *target;
static SHEAF_VECTOR(char *) words;

/* The mutators use whole words of libFuzzer's dictionary. */
static void read_words(const char *path) {
    FILE *file = fopen(path, "r");
    FUZZ_EXPECT(file);
    for (char *word; fscanf(file, " \"%m[^\"]\"", &word) == 1;) {
        fuzz_must(SHEAF_RESERVE(&words, 1));
        words.items[words.count++] = word;
    }
    fclose(file);
}

static const char *flag(int count, char **arguments, const char *prefix) {
    for (int i = 1; i < count; i++)
        if (!strncmp(arguments[i], prefix, strlen(prefix)))
            return arguments[i] + strlen(prefix);
    return NULL;
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    const char *name = flag(*count, *arguments, "--target=");
    const char *dictionary = flag(*count, *arguments, "-dict=");
    for (target = fuzz_targets; target->name && (!name || strcmp(name, target->name) != 0);)
        target++;
    if (!target->name) {
        fputs("give --target= one of these:\n", stderr);
        for (target = fuzz_targets; target->name; target++)
            fprintf(stderr, "  %s\n", target->name);
        exit(2);
    }
    if (dictionary)
        read_words(dictionary);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    target->run((sheaf_string){(const char *)bytes, size});
    return 0;
}

int64_t fuzz_edge(fuzz_mutation *mutation) {
    if (fuzz_below(mutation, 4))
        return (int64_t)fuzz_below(mutation, fuzz_below(mutation, 2) ? 6 : 26) - 1;
    static const int powers[] = {8, 16, 31, 32, 40, 53, 62, 63};
    uint64_t power = 1ULL << powers[fuzz_below(mutation, SHEAF_COUNT(powers))];
    uint64_t near = power - fuzz_below(mutation, 2);
    return (int64_t)(fuzz_below(mutation, 4) ? near : -near);
}

static bool mutate_in_form(fuzz_mutation *mutation) {
    mutation->words = words.items;
    mutation->word_count = words.count;
    static bool (*const mutators[])(fuzz_mutation *) = {
        [FUZZ_TOKENS] = fuzz_mutate_tokens,
        [FUZZ_JSON] = fuzz_mutate_json,
        [FUZZ_PROTOBUF] = fuzz_mutate_protobuf,
    };
    return mutators[target->syntax] && mutators[target->syntax](mutation);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t room, unsigned seed) {
    fuzz_mutation mutation = {bytes, size, room, {(char *)bytes, size}, .seed = seed};
    if (fuzz_below(&mutation, 16) && mutate_in_form(&mutation))
        return mutation.size;
    return LLVMFuzzerMutate(bytes, size, room);
}

/* Without a form to keep, a stretch of the donor goes anywhere. */
size_t LLVMFuzzerCustomCrossOver(const uint8_t *own, size_t size, const uint8_t *donor,
                                 size_t donor_size, uint8_t *out, size_t room, unsigned seed) {
    if (!size || !donor_size || size > room)
        return 0;
    memcpy(out, own, size);
    fuzz_mutation mutation = {out, size, room, {(const char *)donor, donor_size}, .seed = seed};
    if (mutate_in_form(&mutation))
        return mutation.size;
    size_t from = fuzz_below(&mutation, donor_size), to = fuzz_below(&mutation, size);
    size_t count = 1 + fuzz_below(&mutation, donor_size - from);
    if (count > room - size)
        return 0;
    memcpy(out + to, donor + from, count);
    memcpy(out + to + count, own + to, size - to);
    return size + count;
}

/* NOLINTBEGIN(*-reserved-identifier): the linker and the sanitizer choose these names. */

/* Nearly all 64-bit comparisons are UBSan's own, and learning from them would take half the time.
 */
void __wrap___sanitizer_cov_trace_cmp8(void) {
}

void __wrap___sanitizer_cov_trace_const_cmp8(void) {
}

__attribute__((visibility("default"))) const char *__asan_default_options(void) {
    return "allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=32:"
           "malloc_context_size=8";
}
/* NOLINTEND(*-reserved-identifier) */
