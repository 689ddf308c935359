/* The inside of a job in progress. */
#ifndef SHEAF_JOBS_TRAINING_TRAINING_H
#define SHEAF_JOBS_TRAINING_TRAINING_H

#include "jobs/training/best.h"
#include "jobs/training/evaluation.h"
#include "jobs/training/privacy_budget.h"
#include "serialization/file.h"

struct sheaf_training {
    sheaf_job *job;
    sheaf_executor *stack;
    sheaf_federated_dataset *dataset;
    sheaf_model *model;
    sheaf_cohort_plan cohort;
    sheaf_privacy_budget budget;
    sheaf_handle *round;
    sheaf_evaluation *evaluation; /* NULL while no test data has been read */
    uint64_t most_in_memory;      /* bytes of clients' states, if an output can take the others */

    /* What changes. */
    sheaf_value *state;
    sheaf_client_states *client_states;
    sheaf_best *best;          /* NULL until a job that keeps it has been tested */
    sheaf_state_record *fixed; /* the first non-trainable weights, if checkpoints refer to them */
    atomic_size_t finished;    /* rounds */
    atomic_size_t releases, unsampled; /* see sheaf_spending */
    atomic_bool has_stopped;           /* early */
    sheaf_value *lost;                 /* see sheaf_training_lost */
    atomic_bool is_busy; /* an operation has it, and others may read only the counts above */
};

/* SHEAF_BUSY during a round or an evaluation. */
SHEAF_MUST_USE sheaf_status sheaf_training_expect_idle(const sheaf_training *training);

/* What the training will have spent after `more` rounds. */
static inline sheaf_spending sheaf_training_spending(const sheaf_training *training, size_t more) {
    size_t before = sheaf_privacy_budget_has_fresh_noise(&training->budget) ? training->releases
                                                                            : training->finished;
    return (sheaf_spending){training->finished + more, before + more, training->unsampled};
}

/* Reads the test data, if the rounds had no use for it. */
SHEAF_MUST_USE sheaf_status sheaf_training_open_test(sheaf_training *training,
                                                     const sheaf_context *context);

/* Reads the data again if a run began with another split, or with rounded numbers, so that none of
 * its rows changes or changes sides. */
SHEAF_MUST_USE sheaf_status sheaf_training_read_as_before(sheaf_training *training,
                                                          sheaf_split split, bool is_rounded);

/* Makes the count of releases durable. A private round is not started unless that succeeds. */
typedef struct sheaf_release_counter {
    sheaf_status (*count)(void *state, size_t releases);
    void *state;
} sheaf_release_counter;

/* sheaf_training_next, with a `counter` or NULL. */
SHEAF_MUST_USE sheaf_status sheaf_training_advance(sheaf_training *training,
                                                   const sheaf_context *context,
                                                   const sheaf_release_counter *counter,
                                                   sheaf_value **out);

/* How the present model does on the training examples of up to 100 clients, spread evenly over the
 * ids: a sequence as sheaf_list_clients gives. No epsilon covers it. Blocks. */
SHEAF_MUST_USE sheaf_status sheaf_training_survey(const sheaf_training *training,
                                                  const sheaf_context *context, sheaf_value **out);

/* Writes these WEIGHTS, and beside them any personal layers of these clients. */
SHEAF_MUST_USE sheaf_status sheaf_training_write(const sheaf_training *training,
                                                 const sheaf_value *weights,
                                                 const sheaf_client_states *client_states,
                                                 sheaf_destination model);

/* The type that the round's function takes for the parameter `name`, unplaced; or NULL. */
const sheaf_type *sheaf_training_parameter(const sheaf_training *training, const char *name);

/* Tests the weights of a STATE, as sheaf_evaluation_start does. */
sheaf_future *sheaf_training_test(const sheaf_training *training, const sheaf_context *context,
                                  const sheaf_value *state, size_t number);

#endif
