/* Loads the plug-ins of a stack file. A runtime knows each by its entry and by the file's folder,
 * from which the entry's paths start. */
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "computations/library.h"
#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "serialization/file.h"
#include "serialization/json/text.h"
#include "sheaf/plugin.h"

enum {
    MOST_PLUGINS = 1024
};

/* An object. */
typedef struct plugin {
    void *state;
    sheaf_library *ops;
    atomic_bool is_open;
} plugin;

static void destroy_plugin(void *object) {
    plugin *self = object;
    sheaf_release(self->ops);
    sheaf_release(self->state);
}

/* A name without a slash is left to the system's loader, which also looks beside Sheaf itself. */
static sheaf_status locate(sheaf_json place, const char *file, char **out) {
    const char *name = "";
    SHEAF_TRY(sheaf_json_string(place, &name));
    if (!*name)
        return sheaf_json_expected(place, "the name or the path of a plug-in");
    if (strchr(name, '/'))
        return sheaf_file_resolve(file, name, out);
    if (sheaf_file_has_extension(name, ".so"))
        return sheaf_json_fail(place, "a file's path needs a slash, as in \"./%s\"", name);
    sheaf_text library = {0};
    sheaf_text_printf(&library, "libsheaf-%s-plugin.so", name);
    return sheaf_text_finish(&library, out);
}

/* The loader looks beside its caller, which under a sanitizer is not Sheaf. */
static void *open_library(const char *path) {
    const int mode = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    Dl_info own;
    char beside[PATH_MAX];
    if (strchr(path, '/') || !dladdr((void *)open_library, &own) || *own.dli_fname != '/')
        return dlopen(path, mode);
    int folder = (int)(strrchr(own.dli_fname, '/') - own.dli_fname);
    bool fits = snprintf(beside, sizeof beside, "%.*s/%s", folder, own.dli_fname, path) < PATH_MAX;
    return dlopen(fits && !access(beside, F_OK) ? beside : path, mode);
}

static sheaf_status cannot_open(sheaf_json place, const char *path, const char *cause) {
    if (strstr(cause, "symbol: sheaf_"))
        return sheaf_json_fail(place, "%s; link a static host with -rdynamic and --whole-archive",
                               cause);
    return sheaf_json_fail(place, "%s%s", cause,
                           strchr(path, '/') ? "" : "; Sheaf has \"sqlite\" and \"postgres\"");
}

/* It is never unloaded, since any value may outlive the runtime and point to its code. */
static sheaf_status find_function(sheaf_json place, const char *file, sheaf_plugin_function **out) {
    SHEAF_SCOPED char *path = NULL;
    sheaf_status status = locate(place, file, &path);
    if (!path)
        return status;
    void *library = open_library(path);
    if (!library)
        return cannot_open(place, path, dlerror());
    *out = (sheaf_plugin_function *)dlsym(library, "sheaf_plugin_open");
    dlclose(library);
    return *out ? SHEAF_OK : sheaf_json_fail(place, "%s does not export sheaf_plugin_open", path);
}

/* The runtime keeps even one that fails, since it may have added a backend by then. */
static sheaf_status load(sheaf_json place, const char *file, const char *name,
                         sheaf_plugin_setup setup, plugin **out) {
    sheaf_plugin_function *open = NULL;
    sheaf_status status = find_function(sheaf_json_required(place, "plugin"), file, &open);
    if (!open)
        return status;
    plugin *self = *out = sheaf_object_create(sizeof *self, destroy_plugin);
    if (!self)
        return sheaf_no_memory();
    SHEAF_TRY(sheaf_registry_put(&setup.runtime->plugins, name, self));
    status = open(&setup);
    self->state = setup.state;
    self->ops = setup.ops;
    self->is_open = !status;
    return sheaf_json_annotate(place, status);
}

/* The caller releases `out` even if this fails. */
static sheaf_status visit(sheaf_runtime *runtime, sheaf_json place, const char *file, bool may_load,
                          plugin **out) {
    SHEAF_TRY(sheaf_json_object(place, NULL));
    SHEAF_SCOPED char *path = sheaf_text_copy(file ? file : ".", file ? strlen(file) : 1);
    if (!path)
        return sheaf_no_memory();
    const char *folder = dirname(path);
    SHEAF_SCOPED char *name = NULL;
    sheaf_text text = {0};
    sheaf_text_put(&text, folder);
    sheaf_text_json(&text, place.value, 0);
    SHEAF_TRY(sheaf_text_finish(&text, &name));
    sheaf_plugin_setup setup = {runtime, .entry = name + strlen(folder), .folder = folder};
    sheaf_release(sheaf_registry_find(&runtime->plugins, "", sheaf_string_of(name), out));
    if (*out)
        return (*out)->is_open ? SHEAF_OK : sheaf_json_fail(place, "it has failed to load before");
    return may_load ? load(place, file, name, setup, out)
                    : sheaf_json_fail(place, "this program has not loaded it; a host that trusts "
                                             "the file does so with sheaf_runtime_load_plugins");
}

static sheaf_status visit_all(sheaf_runtime *runtime, const sheaf_stack_config *config,
                              bool may_load, sheaf_library **ops) {
    sheaf_json list = sheaf_stack_config_plugins(config);
    SHEAF_SCOPED sheaf_library *so_far = NULL;
    size_t count = 0;
    SHEAF_TRY(sheaf_json_array(list, 0, MOST_PLUGINS, &count));
    for (size_t i = 0; i < count; i++) {
        sheaf_json place = sheaf_json_item(list, i);
        SHEAF_SCOPED plugin *one = NULL;
        SHEAF_TRY(visit(runtime, place, sheaf_stack_config_path(config), may_load, &one));
        if (!ops || !one || !one->ops)
            continue;
        SHEAF_SCOPED sheaf_library *before = SHEAF_TAKE(so_far);
        SHEAF_TRY(sheaf_json_annotate(place, sheaf_library_join(before, one->ops, &so_far)));
    }
    if (ops)
        *ops = SHEAF_TAKE(so_far);
    return SHEAF_OK;
}

sheaf_status sheaf_runtime_load_plugins(sheaf_runtime *runtime, const sheaf_stack_config *config,
                                        sheaf_library **ops) {
    SHEAF_TRY(sheaf_stack_config_protect(config, runtime));
    if (pthread_equal(runtime->loader, pthread_self()))
        return sheaf_fail(SHEAF_INVALID, "a plug-in may not load others");
    pthread_mutex_lock(&runtime->loading);
    runtime->loader = pthread_self();
    sheaf_status status = visit_all(runtime, config, true, ops);
    runtime->loader = 0;
    pthread_mutex_unlock(&runtime->loading);
    return sheaf_redact(&runtime->redactions, SHEAF_EXCERPTS_TOO, status);
}

sheaf_status sheaf_expect_plugins(sheaf_runtime *runtime, const sheaf_stack_config *config) {
    return visit_all(runtime, config, false, NULL);
}
