#include "bench/support/workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "datasets/formats/idx.h"

#define DATA "/usr/share/datasets/fashion-mnist/"
#define PIXELS 784
#define COHORT_SIZE 10
#define CLIENT_ROWS 600
#define MOST_TEXT 8192

#define EXAMPLES "<x=uint8[?,784], y=uint8[?]>"
#define MODEL                                                                                      \
    "<first=<kernel=float32[784,200], bias=float32[200]>,"                                         \
    " second=<kernel=float32[200,200], bias=float32[200]>,"                                        \
    " last=<kernel=float32[200,10], bias=float32[10]>>"

/* These make the demo's job take the very steps that the hand-written program does. */
static const char *const overrides[] = {
    ("model.layers=[{\"type\": \"flatten\"},"
     " {\"type\": \"dense\", \"units\": 200, \"activation\": \"relu\"},"
     " {\"type\": \"dense\", \"units\": 200, \"activation\": \"relu\"},"
     " {\"type\": \"dense\", \"units\": 10}]"),
    "data.partition={\"kind\": \"contiguous\", \"clients\": 100}",
    "cohort={\"size\": 10, \"sampling\": \"round_robin\"}",
    "client.optimizer.learning_rate=0.05",
    "client.batch_size=10",
    "client.shuffle=false",
    "server.optimizer={\"name\": \"sgd\", \"learning_rate\": 1.0}",
    "evaluate_every=0",
};

void must(sheaf_status status) {
    if (!status)
        return;
    fprintf(stderr, "%s\n", sheaf_status_message(status));
    exit(EXIT_FAILURE);
}

double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

bool report_at_most(const char *what, double figure, double target) {
    bool met = figure <= target;
    printf("%-58s %9.3f  (at most %g%s)\n", what, figure, target, met ? "" : ": MISSED");
    return met;
}

sheaf_handle *embed_program(sheaf_executor *stack, const char *text) {
    sheaf_computation *program;
    sheaf_value *function;
    sheaf_handle *handle;
    must(sheaf_computation_from_text(text, &program));
    must(sheaf_value_function(program, &function));
    must(sheaf_executor_create_value(stack, NULL, function, NULL, &handle));
    sheaf_release(function);
    sheaf_release(program);
    return handle;
}

sheaf_future *start_call(sheaf_executor *stack, const sheaf_handle *function,
                         const sheaf_value *argument) {
    const sheaf_type *parameter = sheaf_type_parameter(sheaf_handle_type(function));
    sheaf_handle *embedded, *call;
    must(sheaf_executor_create_value(stack, NULL, argument, parameter, &embedded));
    must(sheaf_executor_create_call(stack, NULL, function, embedded, &call));
    sheaf_future *result = sheaf_executor_compute(stack, NULL, call);
    sheaf_release(call);
    sheaf_release(embedded);
    return result;
}

static sheaf_future *start_call_on_pair(sheaf_executor *stack, const sheaf_handle *function,
                                        sheaf_value *first, sheaf_value *second) {
    sheaf_value *pair;
    must(sheaf_value_struct(2, NULL, (sheaf_value *[]){first, second}, &pair));
    sheaf_future *result = start_call(stack, function, pair);
    sheaf_release(pair);
    return result;
}

/* Embeds the example with this network's sizes in its first three types, and then its loss. */
static void embed_example(workload *self) {
    char example[MOST_TEXT] = "", text[2 * MOST_TEXT];
    FILE *file = fopen("examples/programs/fedavg.sheaf", "r");
    bool read = file && fread(example, 1, sizeof example - 1, file);
    if (file)
        fclose(file);
    const char *rest = strstr(example, "type Examples"), *round = strstr(example, "\nin ");
    if (!read || !rest || !round)
        must(sheaf_fail(SHEAF_INVALID, "cannot read examples/programs/fedavg.sheaf"));
    const char *types =
        "let type Images = uint8[?,784], type Labels = uint8[?], type Model = " MODEL;
    snprintf(text, sizeof text, "%s, %s", types, rest);
    self->round = embed_program(self->stack, text);
    snprintf(text, sizeof text, "%s, %.*s in loss", types, (int)(round - rest), rest);
    self->loss = embed_program(self->stack, text);
}

static sheaf_value *rows_of(const sheaf_value *images, const sheaf_value *labels, size_t first,
                            int64_t count) {
    const uint8_t *x = sheaf_value_elements(images), *y = sheaf_value_elements(labels);
    sheaf_value *fields[2], *rows;
    must(sheaf_value_wrap(SHEAF_UINT8, 2, (int64_t[]){count, PIXELS}, x + first * PIXELS, images,
                          &fields[0]));
    must(sheaf_value_wrap(SHEAF_UINT8, 1, &count, y + first, labels, &fields[1]));
    must(sheaf_value_struct(2, (const char *[]){"x", "y"}, fields, &rows));
    return rows;
}

static void load_examples(workload *self) {
    sheaf_value *images, *labels, *members[COHORT_SIZE];
    sheaf_type *type;
    must(sheaf_type_from_text(EXAMPLES, &type));
    must(sheaf_idx_load(DATA "train-images-idx3-ubyte.gz", &images));
    must(sheaf_idx_load(DATA "train-labels-idx1-ubyte.gz", &labels));
    for (size_t cohort = 0; cohort < WORKLOAD_COHORTS; cohort++) {
        for (size_t i = 0; i < COHORT_SIZE; i++)
            members[i] =
                rows_of(images, labels, (cohort * COHORT_SIZE + i) * CLIENT_ROWS, CLIENT_ROWS);
        must(sheaf_value_federated(type, SHEAF_AT_CLIENTS, COHORT_SIZE, members,
                                   &self->cohorts[cohort]));
    }
    must(sheaf_idx_load(DATA "t10k-images-idx3-ubyte.gz", &images));
    must(sheaf_idx_load(DATA "t10k-labels-idx1-ubyte.gz", &labels));
    self->test_examples = rows_of(images, labels, 0, sheaf_value_sizes(labels)[0]);
}

static void copy_first_weights(workload *self) {
    sheaf_value *weights, *model, *tensors[6];
    sheaf_type *type;
    must(sheaf_training_weights(self->training, &weights));
    for (size_t i = 0; i < 6; i++)
        tensors[i] = sheaf_value_item(weights, i);
    must(sheaf_type_from_text(MODEL, &type));
    must(sheaf_value_pack(type, 6, tensors, &model));
    must(sheaf_value_federated(type, SHEAF_AT_SERVER, 1, &model, &self->model));
}

workload workload_create(void) {
    workload self = {0};
    sheaf_runtime_options options = {.size = sizeof options, .use_blas = true};
    sheaf_job *job;
    must(sheaf_runtime_create(&options, &self.runtime));
    must(sheaf_stack_create(self.runtime, NULL, &self.stack));
    must(sheaf_job_load("examples/jobs/fashion-mnist.json", sizeof overrides / sizeof overrides[0],
                        overrides, &job));
    must(sheaf_training_create(job, self.stack, NULL, &self.training));
    embed_example(&self);
    load_examples(&self);
    copy_first_weights(&self);
    return self;
}

sheaf_future *workload_start_round(const workload *self) {
    return start_call_on_pair(self->stack, self->round, self->model,
                              self->cohorts[self->rounds % WORKLOAD_COHORTS]);
}

void workload_finish_round(workload *self, const sheaf_value *model) {
    sheaf_release(self->model);
    self->model = sheaf_retain(model);
    self->rounds++;
}

double workload_test_loss(const workload *self) {
    sheaf_value *weights = sheaf_value_item(self->model, 0), *loss;
    must(sheaf_future_wait(
        start_call_on_pair(self->stack, self->loss, weights, self->test_examples), &loss));
    return *(const float *)sheaf_value_elements(loss);
}
