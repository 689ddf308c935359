/* A data request asks another process for examples, and says how to make them from that process's
 * files. It is the JSON in the URI `examples:REQUEST#PART`, where PART is one of:
 *
 *     train/INDEX, test/INDEX   <id=int64, examples=ROW*>; `=ID` may follow, to give another id
 *     train/check, test/check   an int32, if the data is there
 *     survey                    a str: what the training data shows of the encoding, as JSON
 *     description               a str: the clients, with their names, sizes and labels, as JSON
 *
 * `DIGEST:` before a PART makes it fail unless the data has that digest. */
#ifndef SHEAF_DATASETS_REMOTE_DATA_REQUEST_H
#define SHEAF_DATASETS_REMOTE_DATA_REQUEST_H

#include "datasets/federated_dataset.h"

/* The URI up to its `#`. `encoding` is left out unless it is whole. */
SHEAF_MUST_USE sheaf_status sheaf_data_request_write(const sheaf_data_config *config,
                                                     const sheaf_dataset_options *options,
                                                     const sheaf_encoding *encoding, char **out);

/* The request in the `path` of such a URI, and its PART. */
sheaf_string sheaf_data_request_split(const char *path, const char **part);

/* What follows the `DIGEST:` of `part`, which goes to `digest`; or all of it, if it has none. */
const char *sheaf_data_request_past_digest(const char *part, uint64_t *digest);

/* The scheme's sheaf_describer. */
SHEAF_MUST_USE sheaf_status sheaf_approval_record(const char *path, json_t **out);

/* The worker's side. These two read the files beneath `root`, and block. */
SHEAF_MUST_USE sheaf_status sheaf_data_request_open(sheaf_string text, const char *root,
                                                    sheaf_federated_dataset **out);
SHEAF_MUST_USE sheaf_status sheaf_data_request_survey(sheaf_string text, const char *root,
                                                      sheaf_value **out);

/* Any PART but the survey, from the data set that the request opened. It blocks, unless the part is
 * in memory. */
SHEAF_MUST_USE sheaf_status sheaf_serve_part(const sheaf_federated_dataset *dataset,
                                             const char *part, sheaf_value **out);
bool sheaf_part_is_in_memory(const sheaf_federated_dataset *dataset, const char *part);

/* The PART "description". */
SHEAF_MUST_USE sheaf_status sheaf_describe_clients(const sheaf_federated_dataset *dataset,
                                                   sheaf_value **out);

/* Replaces each half of `dataset->digest` by a keyed hash of it, which shows whether the rows have
 * changed, but nothing of what they are. Creates the site's key if there is none. */
SHEAF_MUST_USE sheaf_status sheaf_key_digest(sheaf_federated_dataset *dataset);

#endif
