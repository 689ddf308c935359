/* The data references in programs, and the leave that those from a caller's JSON need. */
#ifndef SHEAF_EXECUTORS_REFERENCES_H
#define SHEAF_EXECUTORS_REFERENCES_H

#include "computations/computation.h"
#include "executors/runtime/context.h"

/* Calls `visit` on the references in `program` and in its lambdas, until one fails. */
typedef sheaf_status (*sheaf_reference_visitor)(void *state, const sheaf_value *reference);
SHEAF_MUST_USE sheaf_status sheaf_visit_references(const sheaf_computation *program,
                                                   sheaf_reference_visitor visit, void *state);

/* Whether it has one of the built-in schemes that read files. */
bool sheaf_uri_reads_files(const char *uri);

/* SHEAF_OK if `context` lists the scheme of each parsed reference in `value` that would read the
 * host's files or memory. It is asked as the value enters a stack, so it holds wherever the
 * reference would be followed. */
SHEAF_MUST_USE sheaf_status sheaf_check_parsed_references(const sheaf_context *context,
                                                          const sheaf_value *value);

#endif
