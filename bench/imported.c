/* Times TensorFlow Federated's own FedAvg round, imported, beside the rounds of `sheaf train`.
 *
 * Both start from the same weights and take the same batches, which the clients cut from their
 * bytes as they go. The two take turns, so that a busy machine slows both alike. */
#include <math.h>
#include <stdio.h>

#include "bench/support/workload.h"
#include "sheaf/tff.h"

#define ROUNDS 50

#define TYPES                                                                                      \
    "let type Examples = <x=uint8[?,784], y=uint8[?]>,"                                            \
    " type Model = <first=<kernel=float32[784,200], bias=float32[200]>,"                           \
    " second=<kernel=float32[200,200], bias=float32[200]>,"                                        \
    " last=<kernel=float32[200,10], bias=float32[10]>>,"                                           \
    " pixels = (x: uint8[?,784] -> cast(x, float32) / 255)"

/* The argument of TFF's round. Its state carries the rates of the clients and of the server. */
static const char before[] = TYPES
    ", state = (m: Model -> <<<m.first.kernel, m.first.bias, m.second.kernel, m.second.bias,"
    "   m.last.kernel, m.last.bias>, <>>, <>, <0.05>, <<>, <>>, <1.0>>),"
    " convert = (batch: Examples -> <x=pixels(batch.x), y=cast(batch.y, int32)>),"
    " batches = (all: Examples -> sequence_map(convert, sequence_batch(sequence_rows(all), 10)))"
    " in (model: Model@SERVER, examples: {Examples}@CLIENTS ->"
    "   <federated_map(state, model), federated_map(batches, examples)>)";

static const char after[] =
    "let type Weights = <float32[784,200], float32[200], float32[200,200], float32[200],"
    " float32[200,10], float32[10]>"
    " in (w: Weights@SERVER -> federated_map((w: Weights -> <first=<kernel=w[0], bias=w[1]>,"
    "   second=<kernel=w[2], bias=w[3]>, last=<kernel=w[4], bias=w[5]>>), w))";

static const char accuracy[] =
    TYPES " in (m: Model, test: Examples -> let"
          " h = relu(matmul(pixels(test.x), m.first.kernel) + m.first.bias),"
          " h = relu(matmul(h, m.second.kernel) + m.second.bias),"
          " guesses = argmax(matmul(h, m.last.kernel) + m.last.bias, 1)"
          " in mean(cast(equal(guesses, cast(test.y, int32)), float32)))";

static sheaf_node *call(sheaf_builder *builder, const sheaf_computation *function,
                        sheaf_node *argument) {
    return sheaf_build_call(builder, sheaf_build_computation(builder, function), argument);
}

/* TFF's round, as a function of the workload's model and cohort. */
static sheaf_handle *embed_round(sheaf_executor *stack) {
    sheaf_computation *first, *imported, *last, *whole;
    sheaf_builder *builder;
    must(sheaf_computation_from_text(before, &first));
    must(sheaf_computation_load_tff("bench/fedavg_2nn_next.pb", &imported));
    must(sheaf_computation_from_text(after, &last));
    must(sheaf_builder_create(&builder));
    sheaf_node *node =
        sheaf_build_parameter(builder, sheaf_type_parameter(sheaf_computation_type(first)));
    node = call(builder, imported, call(builder, first, node));
    sheaf_node *state = sheaf_build_field(builder, node, "state");
    sheaf_node *weights = sheaf_build_field(builder, state, "global_model_weights");
    sheaf_node *model = call(builder, last, sheaf_build_field(builder, weights, "trainable"));
    sheaf_node *both = sheaf_build_struct(
        builder, 2, NULL, (sheaf_node *[]){model, sheaf_build_field(builder, node, "metrics")});
    must(sheaf_builder_finish(builder, sheaf_build_lambda(builder, both), &whole));
    sheaf_value *function;
    sheaf_handle *handle;
    must(sheaf_value_function(whole, &function));
    must(sheaf_executor_create_value(stack, NULL, function, NULL, &handle));
    return handle;
}

static void train_round(workload *job) {
    sheaf_value *metrics;
    must(sheaf_training_next(job->training, NULL, &metrics));
    sheaf_release(metrics);
}

static void imported_round(workload *job) {
    sheaf_value *result;
    must(sheaf_future_wait(workload_start_round(job), &result));
    workload_finish_round(job, sheaf_value_item(result, 0));
    sheaf_release(result);
}

typedef struct cost {
    double wall, cpu;
} cost;

static void add_cost(cost *total, void (*round)(workload *job), workload *job) {
    cost start = {seconds_on(CLOCK_MONOTONIC), seconds_on(CLOCK_PROCESS_CPUTIME_ID)};
    round(job);
    total->wall += seconds_on(CLOCK_MONOTONIC) - start.wall;
    total->cpu += seconds_on(CLOCK_PROCESS_CPUTIME_ID) - start.cpu;
}

static double report(const char *name, cost total, const sheaf_value *right) {
    double share = *(const float *)sheaf_value_elements(right);
    printf("%-12s %.1f ms a round (%.1f ms of CPU), test accuracy %.4f\n", name,
           1e3 * total.wall / ROUNDS, 1e3 * total.cpu / ROUNDS, share);
    return share;
}

int main(void) {
    workload job = workload_create();
    job.round = embed_round(job.stack);
    cost trained = {0}, imported = {0};
    for (int round = 0; round < ROUNDS; round++) {
        add_cost(&trained, train_round, &job);
        add_cost(&imported, imported_round, &job);
    }
    sheaf_value *metrics, *pair, *right;
    must(sheaf_training_evaluate(job.training, NULL, &metrics));
    must(sheaf_value_struct(
        2, NULL, (sheaf_value *[]){sheaf_value_item(job.model, 0), job.test_examples}, &pair));
    must(
        sheaf_future_wait(start_call(job.stack, embed_program(job.stack, accuracy), pair), &right));

    double gap = report("sheaf train:", trained, sheaf_value_field(metrics, "accuracy"));
    gap -= report("imported:", imported, right);
    bool met = report_at_most("imported time over sheaf train's", imported.wall / trained.wall, 2);
    met &= report_at_most("difference in test accuracy", fabs(gap), 0.005);
    return !met;
}
