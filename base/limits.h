/* Bounds on input. Each is far above real use, and is named by the error for passing it. */
#ifndef SHEAF_BASE_LIMITS_H
#define SHEAF_BASE_LIMITS_H

/* Levels of a type, a value, an expression, functions within functions, or calls in progress.
 * Code may recurse this deep and no deeper. */
#define SHEAF_MAX_DEPTH 1024

/* Parts of a type, counting each use of a shared part. */
#define SHEAF_MAX_TYPE_PARTS (1 << 22)

/* Nodes that one builder makes, which bounds a program once its calls are inlined. */
#define SHEAF_MAX_NODES (1 << 22)

#define SHEAF_MAX_TENSOR_BYTES (1ULL << 40)
#define SHEAF_MAX_CLIENTS (1 << 28)
#define SHEAF_MAX_THREADS 1024

#endif
