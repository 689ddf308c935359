#include "tests/support/values.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "serialization/file.h"
#include "sheaf/json.h"

enum {
    MOST_FIELDS = 32
};

sheaf_type *tensor_type(sheaf_dtype dtype, int rank, ...) {
    int64_t sizes[SHEAF_MAX_RANK];
    assert_that(rank <= SHEAF_MAX_RANK);
    va_list arguments;
    va_start(arguments, rank);
    for (int i = 0; i < rank; i++)
        sizes[i] = va_arg(arguments, int);
    va_end(arguments);
    sheaf_type *type;
    assert_ok(sheaf_type_tensor(dtype, (size_t)rank, sizes, &type));
    return type;
}

/* Gives the objects as a list, which owns them. */
static sheaf_list *take_fields(int count, va_list arguments, const char *names[MOST_FIELDS]) {
    sheaf_list *fields = sheaf_list_create((size_t)count);
    assert_that(fields && count <= MOST_FIELDS);
    for (int i = 0; i < count; i++) {
        names[i] = va_arg(arguments, const char *);
        fields->items[i] = va_arg(arguments, void *);
    }
    return fields;
}

sheaf_type *struct_type(int count, ...) {
    const char *names[MOST_FIELDS];
    va_list arguments;
    va_start(arguments, count);
    sheaf_list *fields = take_fields(count, arguments, names);
    va_end(arguments);
    sheaf_type *type;
    assert_ok(sheaf_type_struct(fields->count, names, (sheaf_type **)fields->items, &type));
    sheaf_release(fields);
    return type;
}

sheaf_type *sequence_type(sheaf_type *element) {
    sheaf_type *type;
    assert_ok(sheaf_type_sequence(element, &type));
    sheaf_release(element);
    return type;
}

sheaf_type *function_type(sheaf_type *parameter, sheaf_type *result) {
    sheaf_type *type;
    assert_ok(sheaf_type_function(parameter, result, &type));
    sheaf_release(parameter);
    sheaf_release(result);
    return type;
}

sheaf_type *federated_type(sheaf_type *member, sheaf_placement placement) {
    sheaf_type *type;
    assert_ok(sheaf_type_federated(member, placement, &type));
    sheaf_release(member);
    return type;
}

sheaf_value *value_of(sheaf_type *type, const char *json) {
    sheaf_value *value;
    assert_ok(sheaf_value_from_json(json, strlen(json), type, &value));
    sheaf_release(type);
    return value;
}

sheaf_value *tensor_of(sheaf_dtype dtype, const char *json) {
    int64_t sizes[SHEAF_MAX_RANK];
    size_t rank = strspn(json, "[");
    for (size_t i = 0; i < SHEAF_MAX_RANK; i++)
        sizes[i] = SHEAF_ANY_SIZE;
    sheaf_type *type;
    assert_ok(sheaf_type_tensor(dtype, rank, sizes, &type));
    return value_of(type, json);
}

sheaf_value *struct_of(int count, ...) {
    const char *names[MOST_FIELDS];
    va_list arguments;
    va_start(arguments, count);
    sheaf_list *fields = take_fields(count, arguments, names);
    va_end(arguments);
    sheaf_value *value;
    assert_ok(sheaf_value_struct(fields->count, names, (sheaf_value **)fields->items, &value));
    sheaf_release(fields);
    return value;
}

static void check_printed(char *printed, const char *expected, const char *file, int line) {
    if (strcmp(printed, expected) != 0)
        fail_at(file, line, "expected %s, found %s", expected, printed);
    sheaf_release(printed);
}

void check_type(const sheaf_type *type, const char *expected, const char *file, int line) {
    char *printed;
    check_ok(sheaf_type_to_text(type, &printed), file, line);
    check_printed(printed, expected, file, line);
}

void check_json(const sheaf_value *value, const char *expected, const char *file, int line) {
    char *printed;
    check_ok(sheaf_value_to_json(value, NULL, &printed), file, line);
    check_printed(printed, expected, file, line);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

static void remove_folder(void *path) {
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

char *temporary_folder(void) {
    const char *parent = getenv("TMPDIR");
    char *pattern = path_in(parent && *parent ? parent : "/tmp", "sheaf-test-XXXXXX");
    assert_that(mkdtemp(pattern));
    char *folder = sheaf_object_create(strlen(pattern) + 1, remove_folder);
    assert_that(folder);
    memcpy(folder, pattern, strlen(pattern) + 1);
    sheaf_release(pattern);
    return folder;
}

char *path_in(const char *folder, const char *name) {
    sheaf_text text = {0};
    sheaf_text_printf(&text, "%s/%s", folder, name);
    char *path;
    assert_ok(sheaf_text_finish(&text, &path));
    return path;
}

char *put_file(const char *folder, const char *name, const void *data, size_t size) {
    char *path = path_in(folder, name);
    assert_ok(sheaf_file_write(sheaf_destination_of(path), data, size));
    return path;
}

char *put_text(const char *folder, const char *name, const char *text) {
    return put_file(folder, name, text, strlen(text));
}
