/* Line breaking. The printer writes a draft: one long line, with marks that group its parts and
 * say where it may break. A group that fits stays on its line. One that does not breaks at its own
 * marks, and indents one step further than the line on which it began.
 *
 * The marks are control characters, which the notation has nowhere else: strings escape them. */
#ifndef SHEAF_SERIALIZATION_NOTATION_LINE_BREAKS_H
#define SHEAF_SERIALIZATION_NOTATION_LINE_BREAKS_H

#include "base/text.h"

#define SHEAF_GROUP "\001"
#define SHEAF_END "\002"
#define SHEAF_SPLIT "\003" /* nothing, or a new line if the group breaks */
#define SHEAF_LINE "\004"  /* a space, or a new line if the group breaks */
#define SHEAF_FILL "\005"  /* a space, or a new line if what comes next would not fit */
#define SHEAF_BREAK "\006" /* a new line, which breaks every group around it */
#define SHEAF_LEAVE "\007" /* the same, back at the indentation on which the group began */

SHEAF_MUST_USE sheaf_status sheaf_break_lines(const char *draft, char **out);

#endif
