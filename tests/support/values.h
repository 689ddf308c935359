/* Types, values and files in one call. Each ends the test if it fails, and gives an object that
 * the caller releases. Those that are given types or values take them, so that calls nest:
 *
 *     sheaf_value *batch = value_of(struct_type(2, "x", tensor_type(SHEAF_FLOAT32, 2, -1, 2),
 *                                                  "y", tensor_type(SHEAF_INT32, 1, -1)),
 *                                   "{\"x\": [[1, 2]], \"y\": [0]}");
 */
#ifndef SHEAF_TESTS_VALUES_H
#define SHEAF_TESTS_VALUES_H

#include "tests/support/check.h"
#include "values/value.h"

/* The sizes follow as `int`s, with -1 for a `?`. */
sheaf_type *tensor_type(sheaf_dtype dtype, int rank, ...);
#define scalar_type(dtype) tensor_type(dtype, 0)

/* A name, which may be NULL, and a type follow for each field. */
sheaf_type *struct_type(int count, ...);
sheaf_type *sequence_type(sheaf_type *element);
sheaf_type *function_type(sheaf_type *parameter, sheaf_type *result);
sheaf_type *federated_type(sheaf_type *member, sheaf_placement placement);

sheaf_value *value_of(sheaf_type *type, const char *json);

/* A tensor in the shape of the JSON's arrays. Not for complex numbers. */
sheaf_value *tensor_of(sheaf_dtype dtype, const char *json);

/* A name, which may be NULL, and a value follow for each field. */
sheaf_value *struct_of(int count, ...);

/* These only borrow, and compare with the printed form, such as "<a=int32>" or "{\"a\": 1}". */
void check_type(const sheaf_type *type, const char *expected, const char *file, int line);
#define assert_type(type, expected) check_type(type, expected, __FILE__, __LINE__)
void check_json(const sheaf_value *value, const char *expected, const char *file, int line);
#define assert_json(value, expected) check_json(value, expected, __FILE__, __LINE__)

/* The path of a new, empty folder. Releasing it removes the folder with all that it holds. */
char *temporary_folder(void);
char *path_in(const char *folder, const char *name);

/* Writes a file in `folder`, and gives its path. */
char *put_file(const char *folder, const char *name, const void *data, size_t size);
char *put_text(const char *folder, const char *name, const char *text);

#endif
