/* What the JSON forms of types and computations share: see docs/formats.md. */
#ifndef SHEAF_SERIALIZATION_JSON_STORED_H
#define SHEAF_SERIALIZATION_JSON_STORED_H

#include "serialization/json/document.h"
#include "serialization/json/type_table.h"
#include "sheaf/computation.h"
#include "sheaf/library.h"

/* Writes the opening brace, the name of the format and this build's version of it. */
void sheaf_stored_write_header(sheaf_text *text, const char *format);

/* Refuses another format and a newer version, and then any key but `keys`. */
SHEAF_MUST_USE sheaf_status sheaf_stored_read_header(sheaf_json document, const char *format,
                                                     const char *const *keys);

/* Writes `, "names": [...]`, unless no field is named. */
SHEAF_MUST_USE sheaf_status sheaf_stored_write_names(sheaf_text *text, const sheaf_type *type);

/* The names of `count` fields, in `arena`. They are borrowed from the document. */
SHEAF_MUST_USE sheaf_status sheaf_stored_read_names(sheaf_json row, size_t count,
                                                    sheaf_arena *arena, const char ***out);

/* The number of one of the `count` rows that have been read so far. */
SHEAF_MUST_USE sheaf_status sheaf_stored_read_reference(sheaf_json place, size_t count,
                                                        size_t *out);

/* Writes the member "types". */
SHEAF_MUST_USE sheaf_status sheaf_stored_write_types(sheaf_text *text,
                                                     const sheaf_type_table *table);

/* Reads it, into a list that `arena` holds. */
SHEAF_MUST_USE sheaf_status sheaf_stored_read_types(sheaf_json document, sheaf_arena *arena,
                                                    sheaf_list **out);

/* The type that a number refers to, borrowed. Leaves `out` alone if an optional place is empty. */
SHEAF_MUST_USE sheaf_status sheaf_stored_read_type(sheaf_json place, const sheaf_list *types,
                                                   sheaf_type **out);

#define SHEAF_COMPUTATION_FORMAT "sheaf-computation"

/* sheaf_computation_from_json_with for any bytes, whose data references do not get
 * SHEAF_HOLDS_PARSED. `file` is for errors, and may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_stored_read_computation(const sheaf_library *library,
                                                          const char *json, size_t size,
                                                          const char *file,
                                                          sheaf_computation **out);

#endif
