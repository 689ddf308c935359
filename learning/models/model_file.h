/* The safetensors files of a model and of its clients' personal layers: see docs/formats.md. */
#ifndef SHEAF_LEARNING_MODELS_MODEL_FILE_H
#define SHEAF_LEARNING_MODELS_MODEL_FILE_H

#include "serialization/file.h"
#include "sheaf/value.h"

/* The first bytes of a checkpoint, which is easily mistaken for a model file. */
#define SHEAF_CHECKPOINT_MAGIC "sheaf-checkpoint"

/* Gives a struct of tensors. `metadata` may be NULL; if not, the caller releases it even if this
 * fails. Errors name the file. */
SHEAF_MUST_USE sheaf_status sheaf_model_file_read(const char *path, sheaf_value **metadata,
                                                  sheaf_value **out);

/* Replaces the file all at once or not at all. `metadata` may be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_model_file_write(sheaf_destination file,
                                                   const sheaf_value *metadata,
                                                   const sheaf_value *tensors);

/* sheaf_model_file_read for a file's bytes, but `metadata` may not be NULL. */
SHEAF_MUST_USE sheaf_status sheaf_model_file_parse(const void *bytes, size_t size,
                                                   sheaf_value **metadata, sheaf_value **out);

#endif
