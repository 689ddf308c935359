/* The layers that clients keep, in a file beside the model's: MODEL.personal.safetensors, whose
 * tensors are called ID/LAYER/TENSOR. The model's own file can then be passed on without them. An
 * id follows the order of the training data, which may change, so the metadata has each client's
 * name. */
#ifndef SHEAF_JOBS_TRAINING_PERSONAL_FILE_H
#define SHEAF_JOBS_TRAINING_PERSONAL_FILE_H

#include "datasets/population.h"
#include "jobs/training/client_states.h"
#include "serialization/file.h"

/* An object. */
typedef struct sheaf_personal_file {
    char *path;
    sheaf_value *tensors, *metadata;
} sheaf_personal_file;

/* Both take the model's own file. Only its owner may read what is written. */
SHEAF_MUST_USE sheaf_status sheaf_personal_file_write(sheaf_destination model,
                                                      const sheaf_client_states *client_states,
                                                      const sheaf_population *population);
SHEAF_MUST_USE sheaf_status sheaf_personal_file_read(const char *model_path,
                                                     sheaf_personal_file **out);

/* The id in the name of the tensor at `index`, and the LAYER/TENSOR after it; NULL if the name has
 * another form. */
const char *sheaf_personal_file_entry(const sheaf_personal_file *file, size_t index, size_t *id);

/* A client's LAYER/TENSOR, borrowed, which must have the type of `like`. */
SHEAF_MUST_USE sheaf_status sheaf_personal_file_tensor(const sheaf_personal_file *file, size_t id,
                                                       const char *tensor, const sheaf_value *like,
                                                       sheaf_value **out);

/* What the client of this id was called in training. False if it had no name. */
bool sheaf_personal_file_name(const sheaf_personal_file *file, size_t id, sheaf_string *out);

/* The id of a client that the file has, by its name, or if it had none by that id as text. */
SHEAF_MUST_USE sheaf_status sheaf_personal_file_find(const sheaf_personal_file *file,
                                                     const char *client, size_t *out);

#endif
