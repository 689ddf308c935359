/* Tests of a whole struct of tensors. */
#ifndef SHEAF_LEARNING_AGGREGATION_SCREENING_H
#define SHEAF_LEARNING_AGGREGATION_SCREENING_H

#include "learning/arithmetic.h"

/* Whether the magnitude of any element is greater than `bound`. */
sheaf_node *sheaf_build_any_beyond(sheaf_builder *builder, sheaf_node *tensors, double bound);

#endif
