/* How model files and checkpoints record whether numbers are rounded: see sheaf_input_spec_round.
 */
#include "datasets/federated_dataset.h"

#include <string.h>

#include "serialization/utf8.h"
#include "values/containers.h"

bool sheaf_rounding_matters(const sheaf_input_spec *input_spec, const sheaf_encoding *encoding) {
    return sheaf_encoding_uses_moments(encoding) || input_spec->dtypes ||
           input_spec->vocabulary > SHEAF_EXACT_IN_FLOAT32 ||
           sheaf_input_spec_classes(input_spec) > SHEAF_EXACT_IN_FLOAT32;
}

const char *sheaf_rounding_name(bool is_rounded) {
    return is_rounded ? "float32" : "none";
}

static bool is_named(sheaf_string name, bool is_rounded) {
    const char *wanted = sheaf_rounding_name(is_rounded);
    return name.size == strlen(wanted) && !memcmp(name.bytes, wanted, name.size);
}

sheaf_status sheaf_rounding_read(const sheaf_value *record, const char *field, bool *is_rounded) {
    sheaf_string name;
    if (!sheaf_scalar_field(record, field, SHEAF_STR, &name))
        return SHEAF_OK;
    *is_rounded = is_named(name, true);
    return *is_rounded || is_named(name, false)
               ? SHEAF_OK
               : sheaf_fail(SHEAF_INVALID, "%s: \"%s\" needs a newer Sheaf", field,
                            sheaf_excerpt_of(name.bytes, name.size).text);
}
