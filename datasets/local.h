/* A corpus whose files this process reads. */
#ifndef SHEAF_DATASETS_LOCAL_H
#define SHEAF_DATASETS_LOCAL_H

#include "datasets/federated_dataset.h"

/* Fills in the populations, the encoding and the counts of `dataset`. */
SHEAF_MUST_USE sheaf_status sheaf_open_locally(const sheaf_data_spec *spec,
                                               const sheaf_dataset_options *options,
                                               const sheaf_encoding *known_encoding,
                                               sheaf_federated_dataset *dataset);

/* What the training data shows of the encoding, for a site to send: open columns stay open, and
 * have only the words that enough rows hold. */
SHEAF_MUST_USE sheaf_status sheaf_survey_locally(const sheaf_data_spec *spec,
                                                 const sheaf_dataset_options *options,
                                                 const sheaf_encoding *known_encoding,
                                                 sheaf_encoding **out);

/* Whether something that `known_encoding` lacks can be learned from the training data. A model that
 * was not trained here can do without that data, if the job declares all. */
bool sheaf_may_learn(const sheaf_data_spec *spec, const sheaf_encoding *known_encoding);

#endif
