/* Runs a block of clients, one after another, into one partial aggregate. */
#include <inttypes.h>

#include "compiler/routine.h"
#include "compiler/steps.h"

enum {
    FIRST_CLIENT,
    CLIENT_COUNT,
    MEMBERS,
    START,
    ACCUMULATE
};

typedef struct fold {
    const sheaf_type *members, *kept; /* structs of sequences */
    size_t state_count;               /* the leaves of the partial aggregate */
    sheaf_frame *start, *accumulate;
    sheaf_list *cursors; /* one for each input */
    sheaf_list *lists;   /* one for each thing that is kept, with an item for each client */
    sheaf_list *results; /* the leaves that the last client gave */

    size_t client, client_count;
    bool begun;          /* the client has had its tick */
    size_t next_cursor;  /* the client has its members from those before this */
    sheaf_value **place; /* where the next member goes */
} fold;

static void destroy_fold(void *object) {
    fold *self = object;
    sheaf_release(self->start);
    sheaf_release(self->accumulate);
    sheaf_release(self->cursors);
    sheaf_release(self->lists);
    sheaf_release(self->results);
}

static sheaf_value **values_of(sheaf_list *list) {
    return (sheaf_value **)list->items;
}

static const sheaf_type *element_of(const sheaf_type *sequences, size_t index) {
    return sequences->fields.types[index]->element;
}

static int64_t integer_operand(const sheaf_step *step, size_t index) {
    const sheaf_value *operand = *sheaf_step_operand(step, index);
    return sheaf_integer_at(operand->tensor.dtype, operand->tensor.elements, 0);
}

/* What the clients' function captures is what was broadcast. Every lane has it, and every client
 * may retain it, so they do that through proxies. */
static sheaf_status create_local_frame(sheaf_machine *machine, const sheaf_value *function,
                                       sheaf_frame **out) {
    const sheaf_closure *closure = sheaf_closure_of(function);
    if (!closure || !closure->count)
        return sheaf_frame_create(machine, function, out);
    SHEAF_SCOPED sheaf_list *proxies = sheaf_list_create(closure->count);
    if (!proxies)
        return sheaf_no_memory();
    for (size_t i = 0; i < closure->count; i++)
        SHEAF_TRY(sheaf_lane_proxy(closure->captured[i], &values_of(proxies)[i]));
    sheaf_closure local = *closure;
    local.captured = values_of(proxies);
    SHEAF_SCOPED sheaf_value *local_function = NULL;
    SHEAF_TRY(sheaf_closure_create(&local, &local_function));
    return sheaf_frame_create(machine, local_function, out);
}

static sheaf_status create_lists(fold *self) {
    size_t result_count = self->state_count;
    self->lists = sheaf_list_create(self->kept->fields.count);
    if (!self->lists)
        return sheaf_no_memory();
    for (size_t i = 0; i < self->lists->count; i++) {
        result_count += element_of(self->kept, i)->leaf_count;
        self->lists->items[i] = sheaf_list_create(self->client_count);
        if (!self->lists->items[i])
            return sheaf_no_memory();
    }
    self->results = sheaf_list_create(result_count);
    return self->results ? SHEAF_OK : sheaf_no_memory();
}

static sheaf_status open_cursors(fold *self, sheaf_value *const *sequences) {
    self->cursors = sheaf_list_create(self->members->fields.count);
    if (!self->cursors)
        return sheaf_no_memory();
    for (size_t i = 0; i < self->cursors->count; i++) {
        sheaf_cursor *cursor;
        SHEAF_TRY(sheaf_sequence_open(sequences[i], &cursor));
        self->cursors->items[i] = cursor;
    }
    return SHEAF_OK;
}

static sheaf_status begin_fold(sheaf_step *step) {
    fold *self = step->progress = sheaf_object_create(sizeof *self, destroy_fold);
    if (!self)
        return sheaf_no_memory();
    int64_t client_count = integer_operand(step, CLIENT_COUNT);
    if (client_count < 1)
        return sheaf_fail(SHEAF_FAILED, "fold_clients: there must be at least one client");
    self->members = step->types[MEMBERS];
    self->state_count = step->instruction->type->fields.types[0]->leaf_count;
    self->kept = step->instruction->type->fields.types[1];
    self->client_count = (size_t)client_count;
    SHEAF_TRY(create_lists(self));
    SHEAF_TRY(open_cursors(self, sheaf_step_operand(step, MEMBERS)));
    SHEAF_TRY(sheaf_frame_create(step->machine, *sheaf_step_operand(step, START), &self->start));
    if (client_count == 1)
        return SHEAF_OK;
    return create_local_frame(step->machine, *sheaf_step_operand(step, ACCUMULATE),
                              &self->accumulate);
}

static sheaf_status fetch_members(fold *self, sheaf_machine *machine) {
    for (; self->next_cursor < self->cursors->count; self->next_cursor++) {
        sheaf_cursor *cursor = self->cursors->items[self->next_cursor];
        SHEAF_TRY(cursor->next(cursor, machine, self->place));
        if (cursor->ended)
            return sheaf_fail(SHEAF_FAILED, "input %zu has no member for it", self->next_cursor);
        sheaf_machine_look_ahead(machine, cursor);
        self->place += element_of(self->members, self->next_cursor)->leaf_count;
    }
    return SHEAF_OK;
}

static sheaf_status keep_results(fold *self) {
    sheaf_value **leaves = values_of(self->results) + self->state_count;
    for (size_t i = 0; i < self->lists->count; i++) {
        const sheaf_type *type = element_of(self->kept, i);
        sheaf_value **item = &values_of(self->lists->items[i])[self->client];
        if (type->kind == SHEAF_STRUCT) {
            SHEAF_TRY(sheaf_value_pack(type, type->leaf_count, leaves, item));
            sheaf_values_clear(leaves, type->leaf_count);
        } else {
            sheaf_values_move(item, leaves, 1);
        }
        leaves += type->leaf_count;
    }
    return SHEAF_OK;
}

static sheaf_status run_client(fold *self, sheaf_machine *machine) {
    sheaf_frame *frame = self->client ? self->accumulate : self->start;
    if (!self->begun) {
        SHEAF_TRY(sheaf_machine_tick(machine));
        size_t carried = self->client ? self->state_count : 0;
        self->place = sheaf_frame_arguments(frame);
        sheaf_values_move(self->place, values_of(self->results), carried);
        self->place += carried;
        self->next_cursor = 0;
        self->begun = true;
    }
    SHEAF_TRY(fetch_members(self, machine));
    SHEAF_TRY(sheaf_frame_run(frame, machine, values_of(self->results)));
    self->begun = false;
    return keep_results(self);
}

sheaf_status sheaf_run_fold_clients(sheaf_step *step) {
    if (!step->progress)
        SHEAF_TRY(begin_fold(step));
    fold *self = step->progress;
    for (; self->client < self->client_count; self->client++) {
        sheaf_status status = run_client(self, step->machine);
        if (status == sheaf_suspended())
            return status;
        if (status)
            return sheaf_annotate_safe(status, "client %" PRIu64,
                                       (uint64_t)integer_operand(step, FIRST_CLIENT) +
                                           self->client);
    }
    sheaf_values_move(step->outputs, values_of(self->results), self->state_count);
    for (size_t i = 0; i < self->lists->count; i++)
        SHEAF_TRY(sheaf_sequence_list(element_of(self->kept, i), self->lists->items[i], 0,
                                      self->client_count, &step->outputs[self->state_count + i]));
    return SHEAF_OK;
}
