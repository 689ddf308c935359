/* A result on its way into a reply. */
#ifndef SHEAF_TRANSPORTS_SERVICE_RESULT_H
#define SHEAF_TRANSPORTS_SERVICE_RESULT_H

#include "importers/tff/convert.h"
#include "values/account.h"

/* sheaf_value_to_proto, having charged `account`, which may be NULL, for as long as the arena
 * lasts. A value that shares its parts is small, but its message spells each use out. */
SHEAF_MUST_USE sheaf_status sheaf_result_write(sheaf_account *account, sheaf_arena *arena,
                                               const sheaf_value *value, Sheaf__Value **out);

#endif
