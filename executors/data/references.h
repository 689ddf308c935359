/* The data references in programs and values, and which of them a call may follow. */
#ifndef SHEAF_EXECUTORS_DATA_REFERENCES_H
#define SHEAF_EXECUTORS_DATA_REFERENCES_H

#include "computations/computation.h"
#include "executors/runtime/context.h"
#include "sheaf/runtime.h"

/* Calls `visit` on the references in `program` and in its lambdas, until one fails. */
typedef sheaf_status (*sheaf_reference_visitor)(void *state, const sheaf_value *reference);
SHEAF_MUST_USE sheaf_status sheaf_visit_references(const sheaf_computation *program,
                                                   sheaf_reference_visitor visit, void *state);

/* Whether it has one of the built-in schemes that read files. */
bool sheaf_uri_reads_files(const char *uri);

/* SHEAF_OK if `context` lists the scheme of each reference in `value` that was parsed from JSON and
 * would read the host's files or memory. It is checked as the value enters a stack, so it holds
 * wherever the reference would be followed. */
SHEAF_MUST_USE sheaf_status sheaf_check_parsed_references(const sheaf_context *context,
                                                          const sheaf_value *value);

/* `child:NAME/URI`: data that lives with one child of a composing executor, which knows it as URI.
 */

/* The name of the child, borrowed from `uri`. False if it names none. */
bool sheaf_child_of_uri(const char *uri, sheaf_string *name);

/* What is left of `uri` without any `child:NAME/` before it. */
const char *sheaf_uri_at_child(const char *uri);

/* A reference to what `child` knows as `uri`. "a/b" is child b of child a. */
SHEAF_MUST_USE sheaf_status sheaf_refer_to_child(const char *child, const char *uri,
                                                 const sheaf_type *type, sheaf_value **out);

/* `member` with the child's name taken off each reference that has one. */
SHEAF_MUST_USE sheaf_status sheaf_strip_child_uris(const sheaf_value *member, sheaf_value **out);

#endif
