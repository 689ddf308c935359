/* `child:NAME/URI`: data that lives with one child of a composing executor, which knows it as URI.
 */
#ifndef SHEAF_EXECUTORS_COMPOSING_CHILD_URI_H
#define SHEAF_EXECUTORS_COMPOSING_CHILD_URI_H

#include "sheaf/runtime.h"

/* The name of the child, borrowed from `uri`. False if it names none. */
bool sheaf_child_of_uri(const char *uri, sheaf_string *name);

/* What is left of `uri` without any `child:NAME/` before it. */
const char *sheaf_uri_at_child(const char *uri);

/* A reference to what `child` knows as `uri`. "a/b" is child b of child a. */
SHEAF_MUST_USE sheaf_status sheaf_refer_to_child(const char *child, const char *uri,
                                                 const sheaf_type *type, sheaf_value **out);

/* `member` with the child's name taken off each reference that has one. */
SHEAF_MUST_USE sheaf_status sheaf_strip_child_uris(const sheaf_value *member, sheaf_value **out);

/* A backend that explains what is wrong with a reference that gets as far as a data executor. */
SHEAF_MUST_USE sheaf_status sheaf_add_child_backend(sheaf_runtime *runtime);

#endif
