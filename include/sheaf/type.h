/* The types of values and computations, in TensorFlow Federated's type system. */
#ifndef SHEAF_TYPE_H
#define SHEAF_TYPE_H

#include "sheaf/base.h"

typedef enum sheaf_dtype {
    SHEAF_BOOL = 0,
    SHEAF_INT8 = 1,
    SHEAF_INT16 = 2,
    SHEAF_INT32 = 3,
    SHEAF_INT64 = 4,
    SHEAF_UINT8 = 5,
    SHEAF_UINT16 = 6,
    SHEAF_UINT32 = 7,
    SHEAF_UINT64 = 8,
    SHEAF_FLOAT16 = 9,
    SHEAF_BFLOAT16 = 10,
    SHEAF_FLOAT32 = 11,
    SHEAF_FLOAT64 = 12,
    SHEAF_COMPLEX64 = 13,
    SHEAF_COMPLEX128 = 14,
    SHEAF_STR = 15,
} sheaf_dtype;

/* An element of a `str` tensor: any bytes, not terminated. */
typedef struct sheaf_string {
    const char *bytes;
    size_t size;
} sheaf_string;

typedef enum sheaf_kind {
    SHEAF_TENSOR = 0,
    SHEAF_STRUCT = 1,
    SHEAF_SEQUENCE = 2,
    SHEAF_FUNCTION = 3,
    SHEAF_FEDERATED = 4,
    SHEAF_DATA = 5, /* values only: a URI that stands for a value of some type */
} sheaf_kind;

typedef enum sheaf_placement {
    SHEAF_AT_SERVER = 0,      /* T@SERVER */
    SHEAF_AT_CLIENTS = 1,     /* {T}@CLIENTS */
    SHEAF_AT_ALL_CLIENTS = 2, /* T@CLIENTS: equal at every client */
} sheaf_placement;

#define SHEAF_ANY_SIZE (-1) /* a `?` among a tensor type's sizes */
#define SHEAF_MAX_RANK 16

typedef struct sheaf_type sheaf_type;

SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_tensor(sheaf_dtype dtype, size_t rank,
                                                        const int64_t *sizes, sheaf_type **out);

/* `names` may be NULL, and so may any one of them. The others must differ. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_struct(size_t count, const char *const *names,
                                                        sheaf_type *const *fields,
                                                        sheaf_type **out);

/* An element holds tensors and sequences, in structs or not. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_sequence(const sheaf_type *element,
                                                          sheaf_type **out);

/* `parameter` is NULL for a function that takes nothing. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_function(const sheaf_type *parameter,
                                                          const sheaf_type *result,
                                                          sheaf_type **out);

/* A member holds neither placements nor functions. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_federated(const sheaf_type *member,
                                                           sheaf_placement placement,
                                                           sheaf_type **out);

SHEAF_API sheaf_kind sheaf_type_kind(const sheaf_type *type);

/* A function type's parts. NULL for other kinds, and for a function without a parameter. */
SHEAF_API sheaf_type *sheaf_type_parameter(const sheaf_type *type);
SHEAF_API sheaf_type *sheaf_type_result(const sheaf_type *type);

/* A struct type's fields. Other kinds have none, and an index past the end gives NULL, as does the
 * name of a field that has none. */
SHEAF_API size_t sheaf_type_count(const sheaf_type *type);
SHEAF_API sheaf_type *sheaf_type_item(const sheaf_type *type, size_t index);
SHEAF_API const char *sheaf_type_name(const sheaf_type *type, size_t index);

/* A sequence type's element; NULL for other kinds. */
SHEAF_API sheaf_type *sheaf_type_element(const sheaf_type *type);

/* These take a tensor type. */
SHEAF_API sheaf_dtype sheaf_type_dtype(const sheaf_type *tensor);
SHEAF_API size_t sheaf_type_rank(const sheaf_type *tensor);
SHEAF_API const int64_t *sheaf_type_sizes(const sheaf_type *tensor);

/* These take a federated type. */
SHEAF_API sheaf_type *sheaf_type_member(const sheaf_type *federated);
SHEAF_API sheaf_placement sheaf_type_placement(const sheaf_type *federated);

SHEAF_API bool sheaf_type_equal(const sheaf_type *a, const sheaf_type *b);

/* Whether a `source` fits where a `target` is wanted: `?` accepts any size, an unnamed field fits
 * a named one, and an all-equal value fits a per-client type. */
SHEAF_API bool sheaf_type_accepts(const sheaf_type *target, const sheaf_type *source);

/* The type in TFF's notation. For the reverse, and for JSON, see sheaf/notation.h. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_to_text(const sheaf_type *type, char **out);

#endif
