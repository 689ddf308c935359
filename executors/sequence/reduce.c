/* sequence_reduce: the state stays in the function's frame, where it is updated in place. */
#include "executors/sequence/steps.h"

typedef struct reduction {
    sheaf_cursor *cursor;
    sheaf_frame *frame;
    bool busy; /* with an element, when it suspended */
} reduction;

static void destroy_reduction(void *object) {
    reduction *self = object;
    sheaf_release(self->cursor);
    sheaf_release(self->frame);
}

static sheaf_status begin(sheaf_step *step, size_t width) {
    reduction *self = step->progress = sheaf_object_create(sizeof *self, destroy_reduction);
    if (!self)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_sequence_open(step->inputs[0], &self->cursor));
    SHEAF_TRY(sheaf_frame_create(step->machine, step->inputs[step->starts[2]], &self->frame));
    sheaf_values_move(sheaf_frame_arguments(self->frame), step->inputs + step->starts[1], width);
    return SHEAF_OK;
}

sheaf_status sheaf_sequence_reduce(sheaf_step *step) {
    size_t width = step->instruction->type->leaf_count;
    if (!step->progress)
        SHEAF_TRY(begin(step, width));
    reduction *self = step->progress;
    sheaf_value **state = sheaf_frame_arguments(self->frame);
    for (;; self->busy = false) {
        if (!self->busy) {
            SHEAF_TRY(sheaf_machine_tick(step->machine));
            SHEAF_TRY(self->cursor->next(self->cursor, step->machine, state + width));
            if (self->cursor->ended)
                break;
            sheaf_machine_look_ahead(step->machine, self->cursor);
            self->busy = true;
        }
        SHEAF_TRY(sheaf_frame_run(self->frame, step->machine, state));
    }
    sheaf_values_move(step->outputs, state, width);
    return SHEAF_OK;
}
