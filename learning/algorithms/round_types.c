#include "learning/algorithms/round_types.h"

#include "datasets/clients.h"

const sheaf_type *sheaf_build_client_type(sheaf_builder *builder, const sheaf_type *batch) {
    sheaf_type *client = NULL;
    return sheaf_keep_type(builder, sheaf_client_type(batch, &client), &client);
}

const sheaf_type *sheaf_build_round_type(sheaf_builder *builder) {
    const sheaf_type *count = sheaf_scalar_type(builder, SHEAF_INT64);
    return sheaf_record_type(
        builder,
        (sheaf_named_type[]){
            {"number", count}, {"seed", count}, {"population", count}, {"cohort", count}, {0}});
}
