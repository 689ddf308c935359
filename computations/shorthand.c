/* Makes types, strings and tuples in one call each. */
#include "computations/shorthand.h"

#include <string.h>

sheaf_type *sheaf_keep_type(sheaf_builder *builder, sheaf_status status, sheaf_type *const *type) {
    if (status)
        sheaf_builder_fail(builder, status);
    bool kept = !status && sheaf_builder_hold(builder, *type);
    sheaf_release(*type);
    return kept ? *type : NULL;
}

sheaf_type *sheaf_scalar_type(sheaf_builder *builder, sheaf_dtype dtype) {
    sheaf_type *scalar = NULL;
    return sheaf_keep_type(builder, sheaf_type_tensor(dtype, 0, NULL, &scalar), &scalar);
}

sheaf_type *sheaf_placed_type(sheaf_builder *builder, const sheaf_type *member,
                              sheaf_placement placement) {
    sheaf_type *placed = NULL;
    return member
               ? sheaf_keep_type(builder, sheaf_type_federated(member, placement, &placed), &placed)
               : NULL;
}

sheaf_type *sheaf_sequence_type(sheaf_builder *builder, const sheaf_type *element) {
    sheaf_type *sequence = NULL;
    return sheaf_keep_type(builder, sheaf_type_sequence(element, &sequence), &sequence);
}

sheaf_node *sheaf_build_string(sheaf_builder *builder, const char *text) {
    SHEAF_SCOPED sheaf_value *string = NULL;
    sheaf_status status =
        sheaf_value_tensor(SHEAF_STR, 0, NULL, &(sheaf_string){text, strlen(text)}, &string);
    return status ? sheaf_builder_fail(builder, status) : sheaf_build_literal(builder, string);
}

sheaf_type *sheaf_tuple_type(sheaf_builder *builder, size_t count,
                             const sheaf_type *const *fields) {
    if (sheaf_builder_status(builder))
        return NULL;
    sheaf_type *tuple = NULL;
    return sheaf_keep_type(
        builder, sheaf_type_struct_with(count, NULL, (sheaf_type *const *)fields, &tuple), &tuple);
}

sheaf_node *sheaf_build_tuple(sheaf_builder *builder, size_t count, sheaf_node *const *fields) {
    return sheaf_build_struct(builder, count, NULL, fields);
}

sheaf_node *sheaf_open_pair(sheaf_builder *builder, const sheaf_type *first,
                            const sheaf_type *second) {
    const sheaf_type *fields[] = {first, second};
    return sheaf_build_parameter(builder, sheaf_tuple_type(builder, 2, fields));
}

void sheaf_build_pair_parameter(sheaf_builder *builder, const sheaf_type *first,
                                const sheaf_type *second, sheaf_node **pair) {
    sheaf_node *both = sheaf_open_pair(builder, first, second);
    pair[0] = sheaf_build_item(builder, both, 0);
    pair[1] = sheaf_build_item(builder, both, 1);
}
