/* An aggregator's stage as a program. It is the last if its function takes `updates`, and otherwise
 * works at each client. */
#ifndef SHEAF_LEARNING_AGGREGATION_PROGRAM_H
#define SHEAF_LEARNING_AGGREGATION_PROGRAM_H

#include "learning/aggregation/stage.h"
#include "learning/programs/program.h"

SHEAF_MUST_USE sheaf_status sheaf_read_program_stage(sheaf_aggregator_stage *stage);

#endif
