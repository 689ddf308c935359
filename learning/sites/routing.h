/* A job's sites are the children of a composing executor that have their names. */
#ifndef SHEAF_LEARNING_SITES_ROUTING_H
#define SHEAF_LEARNING_SITES_ROUTING_H

#include "learning/data/sites.h"
#include "sheaf/executor.h"

/* On a stack that has no children, every site reads beneath the one data root.
 * `context`, which may be NULL, ends the asking. */
SHEAF_MUST_USE sheaf_status sheaf_sites_of(sheaf_executor *stack, const sheaf_context *context,
                                           sheaf_sites **out);

#endif
