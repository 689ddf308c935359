/* {"$env": "NAME"}, which stands for the value of an environment variable. */
#ifndef SHEAF_SERIALIZATION_JSON_ENVIRONMENT_H
#define SHEAF_SERIALIZATION_JSON_ENVIRONMENT_H

#include "base/redaction.h"
#include "serialization/json/document.h"

/* Replaces each one inside `root`, and adds the strings and numbers that it put there to `read`. */
SHEAF_MUST_USE sheaf_status sheaf_json_expand_environment(sheaf_json root, sheaf_redactions *read);

#endif
