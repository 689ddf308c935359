/* Showing where in a text an error is. */
#ifndef SHEAF_SERIALIZATION_NOTATION_CARET_H
#define SHEAF_SERIALIZATION_NOTATION_CARET_H

#include "serialization/json/scanner.h"

/* sheaf_scanner_locate, followed by two indented lines: the one that the scanner stands in, and a
 * caret under its place. SHEAF_OK and running out of memory pass through. */
SHEAF_MUST_USE sheaf_status sheaf_caret(const sheaf_scanner *scanner, const char *file,
                                        sheaf_status status);

#endif
