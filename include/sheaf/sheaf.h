/* All of libsheaf's API. Start with sheaf/base.h, whose conventions the rest follows.
 *
 * Training jobs are a library of their own: see sheaf/learning.h. */
#ifndef SHEAF_SHEAF_H
#define SHEAF_SHEAF_H

#include "sheaf/actor.h"
#include "sheaf/base.h"
#include "sheaf/computation.h"
#include "sheaf/context.h"
#include "sheaf/executor.h"
#include "sheaf/extension.h"
#include "sheaf/future.h"
#include "sheaf/inbox.h"
#include "sheaf/json.h"
#include "sheaf/library.h"
#include "sheaf/notation.h"
#include "sheaf/plugin.h"
#include "sheaf/runtime.h"
#include "sheaf/stack.h"
#include "sheaf/tracing.h"
#include "sheaf/type.h"
#include "sheaf/value.h"
#include "sheaf/wrapped.h"

#endif
