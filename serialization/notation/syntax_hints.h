/* What people are used to writing elsewhere, and how the notation says it. Each gives advice for an
 * error that has been found already, or NULL. */
#ifndef SHEAF_SERIALIZATION_NOTATION_SYNTAX_HINTS_H
#define SHEAF_SERIALIZATION_NOTATION_SYNTAX_HINTS_H

#include "serialization/json/scanner.h"

/* For a syntax error where the scanner stands. */
const char *sheaf_advice_on_sign(sheaf_scanner scanner);

/* For an unknown name of a value, which the scanner stands behind; and for one of a type. */
const char *sheaf_advice_on_name(sheaf_scanner scanner, sheaf_string name);
const char *sheaf_advice_on_type(sheaf_string name);

#endif
