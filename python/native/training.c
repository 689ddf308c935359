/* Jobs, their rounds, and predictions. */
#include "python/native/native.h"

#include "sheaf/output.h"

FUNCTION(load_job) {
    sheaf_library *ops;
    const char *path;
    PyObject *list;
    ARGUMENTS("O&yO", py_object, &ops, &path, &list);
    size_t count;
    const char **changes = py_pointers(list, true, &count);
    if (!changes)
        return NULL;
    sheaf_job *job;
    sheaf_status status = WITHOUT_GIL(sheaf_job_load_with(ops, path, count, changes, &job));
    sheaf_release(changes);
    return py_capsule(status, &job);
}

FUNCTION(parse_job) {
    sheaf_library *ops;
    const char *json;
    sheaf_job *job;
    ARGUMENTS("O&s", py_object, &ops, &json);
    return py_capsule(WITHOUT_GIL(sheaf_job_from_json(ops, json, strlen(json), &job)), &job);
}

FUNCTION(job_summary) {
    sheaf_job *job;
    char *text;
    ARGUMENTS("O&", py_object, &job);
    return py_text(sheaf_job_summary(job, &text), &text);
}

FUNCTION(job_rounds) {
    sheaf_job *job;
    ARGUMENTS("O&", py_object, &job);
    return PyLong_FromSize_t(sheaf_job_rounds(job));
}

FUNCTION(start_training) {
    sheaf_job *job;
    sheaf_executor *stack;
    sheaf_context *context;
    ARGUMENTS("O&O&O&", py_object, &job, py_object, &stack, py_object, &context);
    return py_future(sheaf_training_start(job, stack, context));
}

FUNCTION(rounds_left) {
    sheaf_training *training;
    ARGUMENTS("O&", py_object, &training);
    return PyLong_FromSize_t(sheaf_training_rounds_left(training));
}

FUNCTION(weights) {
    sheaf_training *training;
    sheaf_value *value;
    ARGUMENTS("O&", py_object, &training);
    return py_capsule(WITHOUT_GIL(sheaf_training_weights(training, &value)), &value);
}

FUNCTION(save) {
    sheaf_training *training;
    const char *path;
    ARGUMENTS("O&y", py_object, &training, &path);
    return py_none(WITHOUT_GIL(sheaf_training_save(training, path)));
}

FUNCTION(start_evaluation) {
    sheaf_training *training;
    sheaf_context *context;
    ARGUMENTS("O&O&", py_object, &training, py_object, &context);
    return py_future(sheaf_training_start_evaluation(training, context));
}

FUNCTION(open_output) {
    sheaf_training *training;
    sheaf_output_options options = {.size = sizeof options};
    int earlier;
    ARGUMENTS("O&yi", py_object, &training, &options.folder, &earlier);
    options.earlier = earlier;
    sheaf_output *output;
    return py_capsule(WITHOUT_GIL(sheaf_output_open(training, &options, &output)), &output);
}

FUNCTION(output_rounds) {
    sheaf_output *output;
    ARGUMENTS("O&", py_object, &output);
    return PyLong_FromSize_t(sheaf_output_rounds(output));
}

FUNCTION(next_round) {
    sheaf_output *output;
    sheaf_context *context;
    sheaf_value *line;
    ARGUMENTS("O&O&", py_object, &output, py_object, &context);
    return py_capsule(WITHOUT_GIL(sheaf_output_next(output, context, &line)), &line);
}

FUNCTION(finish_output) {
    sheaf_output *output;
    sheaf_context *context;
    ARGUMENTS("O&O&", py_object, &output, py_object, &context);
    return py_none(WITHOUT_GIL(sheaf_output_finish(output, context)));
}

FUNCTION(predictor) {
    sheaf_training *training;
    sheaf_predictor_options options = {.size = sizeof options};
    int probabilities;
    ARGUMENTS("O&pz", py_object, &training, &probabilities, &options.client);
    options.probabilities = probabilities;
    sheaf_predictor *made;
    return py_capsule(WITHOUT_GIL(sheaf_training_predictor(training, &options, &made)), &made);
}

FUNCTION(predict) {
    sheaf_predictor *model;
    sheaf_context *context;
    sheaf_value *rows;
    ARGUMENTS("O&O&O&", py_object, &model, py_object, &context, py_object, &rows);
    sheaf_future *future;
    (void)WITHOUT_GIL((future = sheaf_predictor_predict(model, context, rows), SHEAF_OK));
    return py_future(future);
}

PyMethodDef py_training_functions[] = {
    ROW(load_job),         ROW(parse_job),   ROW(job_summary),   ROW(job_rounds),
    ROW(start_training),   ROW(rounds_left), ROW(weights),       ROW(save),
    ROW(start_evaluation), ROW(open_output), ROW(output_rounds), ROW(next_round),
    ROW(finish_output),    ROW(predictor),   ROW(predict),       {0}};
