/* Types and computations as text: the notation of docs/notation.md, and the JSON of
 * docs/formats.md. Whatever is written reads back as an equal type or computation. */
#ifndef SHEAF_NOTATION_H
#define SHEAF_NOTATION_H

#include "sheaf/computation.h"

/* Parses a program and checks its types. An error takes three lines: the place and the cause, the
 * line of the program, and a caret. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_text(const char *text,
                                                                  sheaf_computation **out);
SHEAF_API SHEAF_MUST_USE sheaf_status
sheaf_computation_to_text(const sheaf_computation *computation, char **out);

/* Its references to files or to `memory:` need leave: see `schemes` in sheaf/context.h. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_from_json(const char *json,
                                                                  sheaf_computation **out);
SHEAF_API SHEAF_MUST_USE sheaf_status
sheaf_computation_to_json(const sheaf_computation *computation, char **out);

/* Reads a program from a file, or with "-" from standard input. The extension .sheaf or .json says
 * which form it has, and otherwise its content does. Also refuses what shows only once calls are
 * inlined, such as a gradient that does not exist. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_computation_load(const char *path,
                                                             sheaf_computation **out);

/* The reverse of sheaf_type_to_text, except that a name which is no word must be in quotes. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_from_text(const char *text, sheaf_type **out);

SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_from_json(const char *json, sheaf_type **out);
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_type_to_json(const sheaf_type *type, char **out);

#endif
