/* Binds a formula's names to its operands, and parses its body into the open builder. */
#include "serialization/notation/formula.h"

#include "computations/scope.h"
#include "serialization/notation/part.h"

/* Splits `names` in place at its commas. Returns whether there is one name for each operand. */
static bool bind_names(char *names, size_t count, sheaf_node *const *operands,
                       sheaf_definition *definitions) {
    char *rest, *name = strtok_r(names, ", ", &rest);
    size_t bound = 0;
    for (; name && bound < count; name = strtok_r(NULL, ", ", &rest), bound++)
        definitions[bound] = (sheaf_definition){.name = name, .node = operands[bound]};
    return !name && bound == count;
}

sheaf_node *sheaf_build_formula(sheaf_builder *builder, const char *formula, size_t count,
                                sheaf_node *const *operands) {
    size_t length = strcspn(formula, ":");
    char *names = sheaf_builder_allocate(builder, length + 1, 1);
    sheaf_definition *definitions = sheaf_builder_allocate(builder, count + 1, sizeof *definitions);
    if (!sheaf_builder_validate(builder, count, operands))
        return NULL;
    memcpy(names, formula, length);
    if (!formula[length] || !bind_names(names, count, operands, definitions))
        return SHEAF_REFUSE(builder, "the formula \"%s\" does not name %zu operands", formula,
                            count);

    const char *body = formula + length + 1;
    sheaf_part_source source = {.text = {body, strlen(body)}, .definitions = definitions};
    sheaf_node *result = NULL;
    /* After a type error the builder keeps its own message, which has no place in the formula. */
    return sheaf_builder_check(builder, sheaf_parse_part(builder, &source, &result)) ? result
                                                                                     : NULL;
}
