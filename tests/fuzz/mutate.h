/* Mutations that keep an input well formed, so that few runs end at a syntax error. */
#ifndef SHEAF_TESTS_FUZZ_MUTATE_H
#define SHEAF_TESTS_FUZZ_MUTATE_H

#include "base/random.h"
#include "sheaf/type.h"

typedef struct fuzz_mutation {
    uint8_t *bytes; /* changed in place */
    size_t size, room;
    sheaf_string donor; /* where grafts come from: another input, or this one */
    uint64_t seed, draws;
    size_t word_count;
    char **words;
} fuzz_mutation;

/* `bound` is not 0. */
static inline size_t fuzz_below(fuzz_mutation *mutation, size_t bound) {
    return (size_t)(sheaf_random(mutation->seed, mutation->draws++) % bound);
}

/* A number at which code tends to change its mind. */
int64_t fuzz_edge(fuzz_mutation *mutation);

/* False, with nothing changed, if the input has no such form or the result has no room. */
bool fuzz_mutate_tokens(fuzz_mutation *mutation);
bool fuzz_mutate_json(fuzz_mutation *mutation);
bool fuzz_mutate_protobuf(fuzz_mutation *mutation);

/* libFuzzer's own mutations. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t room);

#endif
