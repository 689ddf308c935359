/* The sequence intrinsics, as steps of the machine. */
#ifndef SHEAF_EXECUTORS_SEQUENCE_STEPS_H
#define SHEAF_EXECUTORS_SEQUENCE_STEPS_H

#include "compiler/machine.h"

/* These read a sequence to its end. */
sheaf_status sheaf_sequence_reduce(sheaf_step *step);
sheaf_status sheaf_sequence_sum(sheaf_step *step);

/* This reads one element. */
sheaf_status sheaf_sequence_next(sheaf_step *step);

/* These make one, and read nothing yet. */
sheaf_status sheaf_sequence_batch(sheaf_step *step);
sheaf_status sheaf_sequence_filter(sheaf_step *step);
sheaf_status sheaf_sequence_flatten(sheaf_step *step);
sheaf_status sheaf_sequence_map(sheaf_step *step);
sheaf_status sheaf_sequence_range(sheaf_step *step);
sheaf_status sheaf_sequence_repeat(sheaf_step *step);
sheaf_status sheaf_sequence_reverse(sheaf_step *step);
sheaf_status sheaf_sequence_rows(sheaf_step *step);
sheaf_status sheaf_sequence_scan(sheaf_step *step);
sheaf_status sheaf_sequence_shuffle(sheaf_step *step);
sheaf_status sheaf_sequence_take(sheaf_step *step);
sheaf_status sheaf_sequence_take_while(sheaf_step *step);
sheaf_status sheaf_sequence_zip(sheaf_step *step);

#endif
