/* Intrinsics: the built-ins that work on more than tensors. Each is a row with a type rule; what it
 * does is up to the executor that it needs. In the signatures, n is any integer scalar. */
#ifndef SHEAF_COMPUTATIONS_INTRINSIC_H
#define SHEAF_COMPUTATIONS_INTRINSIC_H

#include "computations/builder.h"

typedef enum sheaf_intrinsic_id {
    SHEAF_FEDERATED_AGGREGATE,
    SHEAF_FEDERATED_APPLY,
    SHEAF_FEDERATED_BROADCAST,
    SHEAF_FEDERATED_COLLECT, /* ({T}@CLIENTS) -> T*@SERVER */
    SHEAF_FEDERATED_EVAL_AT_CLIENTS,
    SHEAF_FEDERATED_EVAL_AT_SERVER,
    SHEAF_FEDERATED_MAP,
    SHEAF_FEDERATED_MAP_ALL_EQUAL,
    SHEAF_FEDERATED_MAX,
    SHEAF_FEDERATED_MEAN,
    SHEAF_FEDERATED_MIN,
    SHEAF_FEDERATED_SECURE_SELECT,
    SHEAF_FEDERATED_SECURE_SUM,
    SHEAF_FEDERATED_SECURE_SUM_BITWIDTH,
    SHEAF_FEDERATED_SELECT,
    SHEAF_FEDERATED_SUM,
    SHEAF_FEDERATED_SUM_BY_KEY, /* ({K[?]}@CLIENTS, {V}@CLIENTS) -> <keys=K[?],values=V>@SERVER */
    SHEAF_FEDERATED_VALUE_AT_CLIENTS,
    SHEAF_FEDERATED_VALUE_AT_SERVER,
    SHEAF_FEDERATED_WEIGHTED_MEAN,
    SHEAF_FEDERATED_ZIP_AT_CLIENTS,
    SHEAF_FEDERATED_ZIP_AT_SERVER,

    SHEAF_SEQUENCE_BATCH,   /* (T*, n) -> T with a leading `?`, as a sequence */
    SHEAF_SEQUENCE_FILTER,  /* ((T -> bool), T*) -> T* */
    SHEAF_SEQUENCE_FLATTEN, /* (T**) -> T* */
    SHEAF_SEQUENCE_MAP,
    SHEAF_SEQUENCE_NEXT,  /* (T*) -> <found=bool,element=T,rest=T*> */
    SHEAF_SEQUENCE_RANGE, /* (n) -> 0, 1, ..., n - 1 in the dtype of n */
    SHEAF_SEQUENCE_REDUCE,
    SHEAF_SEQUENCE_REPEAT,  /* (T*, n) -> T* */
    SHEAF_SEQUENCE_REVERSE, /* (T*) -> T* */
    SHEAF_SEQUENCE_ROWS,    /* (tensors with one leading size) -> their rows, as a sequence */
    SHEAF_SEQUENCE_SCAN,    /* (T*, S, (<S,T> -> <S,U>)) -> U* */
    SHEAF_SEQUENCE_SHUFFLE, /* (T*, seed: n) -> T* */
    SHEAF_SEQUENCE_SHUFFLE_BUFFER, /* (T*, size: n, seeds: uint64[2]) -> T* */
    SHEAF_SEQUENCE_SUM,
    SHEAF_SEQUENCE_SUM_BY_KEY, /* (<K[?],V>*) -> <keys=K[?],values=V> */
    SHEAF_SEQUENCE_TAKE,       /* (T*, n) -> T* */
    SHEAF_SEQUENCE_TAKE_WHILE, /* ((T -> bool), T*) -> T* */
    SHEAF_SEQUENCE_ZIP,        /* (<T*,U*,...>) -> <T,U,...>*, as long as the shortest */

    SHEAF_GRAD,
    SHEAF_COND,       /* (bool, ( -> T), ( -> T)) -> T */
    SHEAF_ITERATE,    /* (n, S, (<S,n> -> S)) -> S: n steps, each given its number from 0 */
    SHEAF_WHILE_LOOP, /* (n, S, (S -> bool), (S -> S)) -> S: fails rather than take step n + 1 */

    /* (X, S, (<S,row of X> -> <S,U>), backwards) -> <state=S,outputs=U with a row for each of X's>,
     * all of them tensors. */
    SHEAF_SCAN,

    SHEAF_BLANK, /* (a vector of k sizes, which may be computed) -> bool with k axes, all false */

    /* (K[?], V) -> <keys=K[?],values=V>: the distinct keys in ascending order, and for each the
     * sum of its rows of V, which is numeric tensors with a row for each key. */
    SHEAF_SUM_BY_KEY,

    /* How an executor hands a block of at least one client to the stack below it. M is a struct of
     * members, one from each input; S is a partial aggregate; K is a struct of what is kept for
     * each client.
     *
     * (first client: int64, clients: int64, <M0*,M1*,...>, (M -> <S,K>), (<S,M> -> <S,K>))
     *     -> <S,<K0*,K1*,...>> */
    SHEAF_FOLD_CLIENTS,

    /* What every aggregation comes down to. `empty` is used only if there are no clients.
     *
     * ({T}@CLIENTS, empty: ( -> S), start: (T -> S), add: (<S,T> -> S), merge: (<S,S> -> S))
     *     -> S@SERVER */
    SHEAF_FEDERATED_FOLD,

    SHEAF_INTRINSIC_COUNT
} sheaf_intrinsic_id;

typedef struct sheaf_intrinsic {
    const char *name;
    sheaf_intrinsic_id id;
    unsigned needs; /* a sheaf_capability, or 0 if the machine runs it without a handler */
    size_t operand_count;
    sheaf_status (*infer)(sheaf_node *const *operands, sheaf_type **out);
} sheaf_intrinsic;

extern const sheaf_intrinsic sheaf_intrinsics[SHEAF_INTRINSIC_COUNT];

const sheaf_intrinsic *sheaf_intrinsic_named(const char *name); /* NULL if there is none */

/* The intrinsic itself, without the sugar of sheaf_build_apply. Operands need only fit: no
 * WIDENING is made for them. The structs that the zips take are flat and not empty.
 *
 * A function among the operands may neither capture nor make a federated value, except the step of
 * an `iterate` whose count is a literal: that loop needs resolving, which unrolls it. */
sheaf_node *sheaf_build_intrinsic(sheaf_builder *builder, sheaf_intrinsic_id id, size_t count,
                                  sheaf_node *const *operands);

#endif
