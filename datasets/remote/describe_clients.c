/* Writes the description that a site gives of its clients:
 *
 *     {"train": {"batch": TYPE, "digest": N, "members": [{"id", "name", "examples", "labels"}]},
 *      "test": the same, if there is one}
 *
 * A member's "name" stays at its site unless the job needs it, and so does a label that few of its
 * rows have. Under differential privacy, all its "examples" and "labels" do. */
#include "datasets/json_builder.h"
#include "datasets/remote/data_request.h"
#include "sheaf/notation.h"

/* A small count could be recovered from the total by subtraction, so the next rarest label goes
 * too. */
static void withhold_rare(size_t *counts, size_t classes) {
    size_t withheld = 0, *rarest = NULL;
    for (size_t *count = counts; count < counts + classes; count++)
        if (*count < SHEAF_LEAST_ROWS_REPORTED) {
            withheld += *count;
            *count = 0;
        } else if (!rarest || *count < *rarest) {
            rarest = count;
        }
    if (rarest && withheld && withheld < SHEAF_LEAST_ROWS_REPORTED)
        *rarest = 0;
}

static sheaf_status count_member(const sheaf_clients *clients, size_t index, json_t **member) {
    size_t classes = clients->classes, examples = 0;
    SHEAF_SCOPED_MEMORY size_t *counts = sheaf_allocate(classes, sizeof *counts);
    if (!counts)
        return sheaf_no_memory();
    sheaf_status status = sheaf_clients_measure(clients, index, &examples, counts);
    withhold_rare(counts, classes);
    json_t *labels = json_array();
    for (size_t i = 0; i < classes; i++)
        if (counts[i])
            labels =
                sheaf_json_append(labels, json_pack("[II]", (json_int_t)i, (json_int_t)counts[i]));
    *member = sheaf_json_put(*member, "examples", json_integer((json_int_t)examples));
    *member = sheaf_json_put(*member, "labels", labels);
    return status;
}

static sheaf_status describe_part(const sheaf_federated_dataset *dataset,
                                  const sheaf_clients *clients, const char *key, uint32_t digest,
                                  json_t **document) {
    SHEAF_SCOPED char *batch = NULL;
    if (!clients)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_type_to_text(clients->batch_type, &batch));
    json_t *part = json_pack("{sssI}", "batch", batch, "digest", (json_int_t)digest),
           *members = json_array();
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < clients->count && !status; i++) {
        json_t *member =
            json_pack("{sIss?}", "id", (json_int_t)sheaf_clients_id(clients, i), "name",
                      dataset->needs_names ? sheaf_clients_name(clients, i) : NULL);
        status = dataset->is_private ? SHEAF_OK : count_member(clients, i, &member);
        members = sheaf_json_append(members, member);
    }
    *document = sheaf_json_put(*document, key, sheaf_json_put(part, "members", members));
    return status;
}

sheaf_status sheaf_describe_clients(const sheaf_federated_dataset *dataset, sheaf_value **out) {
    uint64_t digest = dataset->digest;
    json_t *document = json_object();
    sheaf_status status =
        describe_part(dataset, dataset->train, "train", (uint32_t)(digest >> 32), &document);
    if (!status)
        status = describe_part(dataset, dataset->test, "test", (uint32_t)digest, &document);
    if (!status)
        return sheaf_json_to_str(document, out);
    json_decref(document);
    return status;
}
