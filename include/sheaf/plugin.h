/* Plug-ins: shared libraries that a stack file names, and that add data backends, executors and
 * tensor ops. See docs/plugins.md. */
#ifndef SHEAF_PLUGIN_H
#define SHEAF_PLUGIN_H

#include "sheaf/extension.h"
#include "sheaf/library.h"
#include "sheaf/stack.h"

/* Loads the plug-ins that `config` names, which may be NULL, and skips those that the runtime has
 * already. This runs their code, so call it only for a config that you trust as you do your own
 * program. Nothing else loads one. It blocks. Unless `ops` is NULL, it gets the ops of them all,
 * to read programs with; that is NULL if they have none. */
SHEAF_API SHEAF_MUST_USE sheaf_status sheaf_runtime_load_plugins(sheaf_runtime *runtime,
                                                                 const sheaf_stack_config *config,
                                                                 sheaf_library **ops);

/* Only Sheaf makes one. It is borrowed until the plug-in's function returns. */
typedef struct sheaf_plugin_setup {
    sheaf_runtime *runtime;
    const char *entry;  /* the plug-in's entry in the stack file, as a JSON object */
    const char *folder; /* that paths in the entry are relative to */

    /* The plug-in may set these, even if it fails. Sheaf takes them. */
    void *state; /* an object, which sheaf_runtime_destroy releases once its threads have ended */
    sheaf_library *ops;
} sheaf_plugin_setup;

/* A plug-in defines this function under the name `sheaf_plugin_open`, and it is called once for
 * each entry. It adds its backends and executors with sheaf/extension.h. A scheme that is in use
 * is refused. */
typedef sheaf_status sheaf_plugin_function(sheaf_plugin_setup *setup);

#endif
