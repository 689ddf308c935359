/* The description that a site gives of its clients:
 *
 *     {"train": {"batch": TYPE, "digest": N, "members": [{"id", "name", "examples", "labels"}]},
 *      "test": the same, if there is one}
 *
 * A member's "name" stays at its site unless the job needs it, and so does a label that few of its
 * rows have. Under differential privacy, all its "examples" and "labels" do. */
#include "datasets/json_builder.h"
#include "datasets/remote/sites.h"
#include "sheaf/notation.h"

/* A few rows could be told from the total by subtraction, so the next rarest label goes too. */
static void withhold_rare(size_t *counts, size_t classes) {
    size_t withheld = 0, *rarest = NULL;
    for (size_t *count = counts; count < counts + classes; count++)
        if (*count < SHEAF_LEAST_ROWS_TOLD) {
            withheld += *count;
            *count = 0;
        } else if (!rarest || *count < *rarest) {
            rarest = count;
        }
    if (rarest && withheld && withheld < SHEAF_LEAST_ROWS_TOLD)
        *rarest = 0;
}

static sheaf_status count_member(const sheaf_clients *population, size_t index, json_t **member) {
    size_t classes = population->classes, examples = 0;
    size_t *counts = sheaf_allocate(classes, sizeof *counts);
    if (!counts)
        return sheaf_no_memory();
    sheaf_status status = sheaf_clients_measure(population, index, &examples, counts);
    withhold_rare(counts, classes);
    json_t *labels = json_array();
    for (size_t i = 0; i < classes; i++)
        if (counts[i])
            labels =
                sheaf_json_append(labels, json_pack("[II]", (json_int_t)i, (json_int_t)counts[i]));
    sheaf_free(counts);
    *member = sheaf_json_put(*member, "examples", json_integer((json_int_t)examples));
    *member = sheaf_json_put(*member, "labels", labels);
    return status;
}

static sheaf_status describe_part(const sheaf_federated_dataset *dataset,
                                  const sheaf_clients *population, const char *key, uint32_t digest,
                                  json_t **document) {
    char *batch;
    if (!population)
        return SHEAF_OK;
    SHEAF_TRY(sheaf_type_to_text(population->batch_type, &batch));
    json_t *part = json_pack("{sssI}", "batch", batch, "digest", (json_int_t)digest),
           *members = json_array();
    sheaf_release(batch);
    sheaf_status status = SHEAF_OK;
    for (size_t i = 0; i < population->count && !status; i++) {
        json_t *member =
            json_pack("{sIss?}", "id", (json_int_t)sheaf_clients_id(population, i), "name",
                      dataset->needs_names ? sheaf_clients_name(population, i) : NULL);
        status = dataset->is_private ? SHEAF_OK : count_member(population, i, &member);
        members = sheaf_json_append(members, member);
    }
    *document = sheaf_json_put(*document, key, sheaf_json_put(part, "members", members));
    return status;
}

sheaf_status sheaf_federated_dataset_describe(const sheaf_federated_dataset *dataset,
                                              uint64_t digest, sheaf_value **out) {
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
