/* A data backend on SQLite: `sqlite:FILE#TABLE` is a table's rows as a sequence of batches.
 *
 * The declared type picks the columns: `<city=str[?], amount=float64[?]>*` reads those two. A
 * column is `int64[?]`, `float64[?]` or `str[?]`. FILE is relative to the data executor's root,
 * and has no `..` and no symbolic link in it. A scan holds a few batches, however long it is. */
#ifndef SQLITE_BACKEND_H
#define SQLITE_BACKEND_H

#include <sheaf/extension.h>

extern const sheaf_backend_definition sqlite_backend;

#endif
