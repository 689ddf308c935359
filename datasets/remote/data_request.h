/* An order asks another process for examples, and says all that it takes to make them from that
 * process's files. It is the JSON in the URI `examples:ORDER#PART`, where PART is one of:
 *
 *     train/INDEX, test/INDEX   <id=int64, examples=ROW*>; `=ID` may follow, to give another id
 *     train/check, test/check   an int32, if the data is there
 *     survey                    a str: what the training data shows of the encoding, as JSON
 *     description               a str: the members, with their names, sizes and labels, as JSON
 *
 * `DIGEST:` before a PART makes it fail unless the data has that digest. */
#ifndef SHEAF_DATASETS_REMOTE_DATA_REQUEST_H
#define SHEAF_DATASETS_REMOTE_DATA_REQUEST_H

#include "datasets/federated_dataset.h"

/* The URI up to its `#`. `encoding` is left out unless it is whole. */
SHEAF_MUST_USE sheaf_status sheaf_data_request_write(const sheaf_data_config *config,
                                                     const sheaf_dataset_options *options,
                                                     const sheaf_encoding *encoding, char **out);

/* The order in the `path` of such a URI, and its PART. */
sheaf_string sheaf_data_request_split(const char *path, const char **part);

/* What follows the `DIGEST:` of `part`, which goes to `digest`; or all of it, if it has none. */
const char *sheaf_data_request_past_digest(const char *part, uint64_t *digest);

/* The scheme's sheaf_describer. */
SHEAF_MUST_USE sheaf_status sheaf_approval_record(const char *path, json_t **out);

/* Carry out an order, with the files beneath `root`. They block. `digest` gets the corpus's. */
SHEAF_MUST_USE sheaf_status sheaf_data_request_open(sheaf_string text, const char *root,
                                                    uint64_t *digest,
                                                    sheaf_federated_dataset **out);
SHEAF_MUST_USE sheaf_status sheaf_data_request_survey(sheaf_string text, const char *root,
                                                      sheaf_value **out);

/* Replaces each half of a sheaf_federated_dataset_digest by a pseudorandom function of it, so that
 * it shows whether the rows have changed, and nothing of what they are. Makes the key if there is
 * none. */
SHEAF_MUST_USE sheaf_status sheaf_key_digest(const sheaf_federated_dataset *dataset,
                                             uint64_t *digest);

#endif
