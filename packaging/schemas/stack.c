/* The schema of a stack file, from the executors that the command's runtime has. */
#include <string.h>

#include "executors/runtime/runtime.h"
#include "executors/stack.h"
#include "packaging/schemas/schemas.h"
#include "sheaf/remote.h"

static json_t *or_variable(json_t *schema) {
    return by_presence("$env", reference_to("variable"), schema);
}

static json_t *properties_of(const char *const *keys) {
    json_t *properties = pack("{}");
    for (; keys && *keys; keys++) {
        json_t *schema;
        if (!strcmp(*keys, "stack") || !strcmp(*keys, "clients"))
            schema = reference_to("stack");
        else if (!strcmp(*keys, "children"))
            schema = or_variable(pack("{so so}", "items", reference_to("stack"),
                                      "additionalProperties", reference_to("stack")));
        else
            schema = pack("{}");
        put(properties, *keys, schema);
    }
    return properties;
}

static json_t *schema_of_entry(sheaf_runtime *runtime) {
    json_t *names = pack("[]"), *cases = pack("[]");
    for (size_t i = 0;; i++) {
        SHEAF_SCOPED sheaf_executor_class *methods = sheaf_registry_at(&runtime->executors, i);
        if (!methods)
            break;
        json_t *properties = properties_of(methods->keys);
        put(properties, "executor", pack("{}"));
        append(names, pack("s", methods->name));
        bool is_known = methods->keys || !methods->configure;
        append(cases,
               when_kind("executor", methods->name,
                         is_known ? closed(properties) : pack("{so}", "properties", properties)));
    }
    /* A host or a plug-in may add executors, so the names are only suggestions. */
    json_t *name = or_variable(pack("{ss so}", "type", "string", "examples", names));
    json_t *object = pack("{ss s[s] s{sO} so}", "type", "object", "required", "executor",
                          "properties", "executor", name, "allOf", cases);
    return or_variable(pack("{s{ss} so so}", "if", "type", "string", "then", name, "else", object));
}

json_t *stack_schema(json_t *definitions) {
    sheaf_runtime *runtime;
    sheaf_runtime_options options = {.size = sizeof options, .threads = 1};
    check(sheaf_runtime_create(&options, &runtime));
    check(sheaf_runtime_add_remote(runtime));
    put(definitions, "entry", schema_of_entry(runtime));
    sheaf_runtime_destroy(runtime);
    put(definitions, "stack",
        or_variable(
            pack("{ss si so}", "type", "array", "minItems", 1, "items", reference_to("entry"))));
    put(definitions, "variable",
        closed(pack("{s{ss} s{ss}}", "$env", "type", "string", "as", "const", "string")));
    return closed(properties_of(sheaf_stack_file_keys));
}
