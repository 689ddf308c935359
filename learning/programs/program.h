/* A part of a job that its user wrote in the notation: {"program": PATH, "options": {...}}. The
 * file is read with the job, and parsed into each computation that needs it, once there is a model
 * to say what its types are. docs/algorithms.md has the signatures. */
#ifndef SHEAF_LEARNING_PROGRAMS_PROGRAM_H
#define SHEAF_LEARNING_PROGRAMS_PROGRAM_H

#include "learning/building.h"
#include "serialization/file.h"
#include "serialization/json/catalog.h"
#include "serialization/notation/part.h"

/* An object. It borrows the document that it was read from. */
typedef struct sheaf_program {
    sheaf_json place;
    char *path;
    char *name; /* the file's, without folders and extension */
    sheaf_bytes *text;
} sheaf_program;

static inline bool sheaf_is_program(sheaf_json place) {
    return json_object_get(place.value, "program");
}

/* Leaves `out` alone for an optional place where nothing is. */
SHEAF_MUST_USE sheaf_status sheaf_program_open(sheaf_json place, sheaf_program **out);

/* The program's value in the open function, among definitions that end with a NULL name. */
sheaf_node *sheaf_build_program(sheaf_builder *builder, const sheaf_program *program,
                                const sheaf_definition *definitions);

/* Takes `status`, and fails the builder with it as the program's fault. Returns NULL. */
sheaf_node *sheaf_program_fail(sheaf_builder *builder, const sheaf_program *program,
                               sheaf_status status);
#define SHEAF_BLAME(builder, program, ...)                                                         \
    sheaf_program_fail(builder, program, sheaf_fail(SHEAF_INVALID, __VA_ARGS__))

#endif
