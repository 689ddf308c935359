/* How model files and checkpoints record whether numbers are rounded: see sheaf_input_spec_round.
 */
#ifndef SHEAF_DATASETS_ROUNDING_H
#define SHEAF_DATASETS_ROUNDING_H

#include "datasets/input_spec.h"
#include "datasets/tables/encoding.h"

#define SHEAF_ROUNDING_METADATA "sheaf.rounding"

/* Whether rounding could change an example. */
bool sheaf_rounding_matters(const sheaf_input_spec *input_spec, const sheaf_encoding *encoding);

const char *sheaf_rounding_name(bool is_rounded);

/* Leaves `is_rounded` alone unless the struct has that field. */
SHEAF_MUST_USE sheaf_status sheaf_rounding_read(const sheaf_value *record, const char *field,
                                                bool *is_rounded);

#endif
