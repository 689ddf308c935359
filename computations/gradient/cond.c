/* A cond's gradient is another cond, whose branches give a gradient for every tensor that either of
 * the first one's reads. */
#include "computations/gradient/pullback.h"

static pullback pull_back(sweep *self, sheaf_node *branch, sheaf_node *const *gradients) {
    pullback made = {0};
    sweep inner = {self->builder, .outer = self};
    sheaf_build_parameter(self->builder, NULL);
    sheaf_node *result = sheaf_build_inlined(self->builder, branch, NULL);
    sheaf_pullback_close(&inner, sheaf_pullback_sweep(&inner, result, gradients, &made), &made);
    return made;
}

static sheaf_node *gradient_branch(const sweep *self, const pullback *branch, size_t count,
                                   sheaf_node *const *targets) {
    sheaf_builder *builder = self->builder;
    sheaf_node **gradients = sheaf_builder_allocate(builder, count, sizeof *gradients);
    if (!gradients)
        return NULL;
    sheaf_build_parameter(builder, NULL);
    sheaf_pullback_add(self, branch, sheaf_build_inlined(builder, branch->function, NULL),
                       gradients);
    for (size_t i = 0; i < count; i++)
        gradients[i] = sheaf_gradient_conformed(builder, gradients[i], targets[i]);
    return sheaf_build_lambda(builder, sheaf_build_struct(builder, count, NULL, gradients));
}

void sheaf_sweep_cond(sweep *self, sheaf_node *cond) {
    sheaf_node **gradients = sheaf_sweep_leaves(self, cond);
    if (!gradients)
        return;
    for (size_t i = 0; i < cond->type->leaf_count; i++)
        gradients[i] = sheaf_record_of(self, gradients[i])->gradient;
    pullback yes = pull_back(self, cond->operands[1], gradients);
    pullback no = pull_back(self, cond->operands[2], gradients);
    sheaf_node **targets =
        sheaf_builder_allocate(self->builder, yes.count + no.count, sizeof *targets);
    if (!sheaf_sweep_catch_up(self))
        return;
    size_t count =
        sheaf_pullback_targets(self, &no, sheaf_pullback_targets(self, &yes, 0, targets), targets);
    sheaf_node *if_yes = gradient_branch(self, &yes, count, targets);
    sheaf_node *if_no = gradient_branch(self, &no, count, targets);
    sheaf_node *shares = SHEAF_APPLY(self->builder, "cond", cond->operands[0], if_yes, if_no);
    sheaf_pullback_deliver(self, count, targets, shares);
}
