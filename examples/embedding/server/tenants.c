#include "tenants.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "../sqlite_backend.h"

#define TENANT_COUNT 2

struct tenant {
    const char *folder;
    const char *token_variable;
    size_t memory_budget; /* for each call */
    unsigned share;
};

static const tenant tenants[TENANT_COUNT] = {
    {"acme/", "ACME_TOKEN", 16 << 20, 200},
    {"globex/", "GLOBEX_TOKEN", 4 << 20, 100},
};

/* An object: the `state` of a call's context. */
typedef struct pass {
    const tenant *owner;
    atomic_bool trespassed;
} pass;

/* The check is here, where every URI must pass, whichever argument or program it came from. It
 * precedes any look at the disk, so it does not tell which of another's files exist. The prefix is
 * enough, since the SQLite backend follows neither `..` nor links. */
static sheaf_future *fetch_own_shard(void *unused, const sheaf_fetch *fetch) {
    (void)unused;
    pass *bearer = sheaf_context_state(fetch->context);
    const char *folder = bearer->owner->folder;
    if (!strncmp(fetch->path, folder, strlen(folder)))
        return sqlite_backend.fetch(sqlite_backend.user_data, fetch);
    bearer->trespassed = true;
    return sheaf_future_of(
        sheaf_fail(SHEAF_INVALID, "this tenant may read only sqlite:%s...", folder), NULL);
}

static const sheaf_backend_definition shards = {
    .size = sizeof shards, .scheme = "sqlite", .fetch = fetch_own_shard};

/* Takes as long for a near miss as for a wild guess. */
static bool is_token_of(const tenant *owner, const char *offered) {
    const char *token = getenv(owner->token_variable);
    if (!token || strlen(offered) != strlen(token))
        return false;
    volatile int difference = 0;
    for (size_t i = 0; token[i]; i++)
        difference |= token[i] ^ offered[i];
    return !difference;
}

sheaf_status tenants_install(sheaf_runtime *runtime) {
    for (size_t i = 0; i < TENANT_COUNT; i++) {
        const char *token = getenv(tenants[i].token_variable);
        if (!token || !*token || is_token_of(&tenants[(i + 1) % TENANT_COUNT], token))
            return sheaf_fail(SHEAF_INVALID, "set %s to a secret of that tenant's own",
                              tenants[i].token_variable);
    }
    return sheaf_runtime_add_backend(runtime, &shards);
}

const tenant *tenant_find(const char *authorization) {
    static const char scheme[] = "Bearer ";
    if (strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return NULL;
    for (size_t i = 0; i < TENANT_COUNT; i++)
        if (is_token_of(&tenants[i], authorization + strlen(scheme)))
            return &tenants[i];
    return NULL;
}

sheaf_status tenant_context(const tenant *owner, uint64_t timeout_milliseconds,
                            sheaf_context **out) {
    pass *bearer = sheaf_object_create(sizeof *bearer, NULL);
    if (!bearer)
        return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
    bearer->owner = owner;
    sheaf_context_options options = {
        .size = sizeof options,
        .state = bearer,
        .timeout_milliseconds = timeout_milliseconds,
        .memory_budget = owner->memory_budget,
        .share = owner->share,
        .scheme_count = 1, /* the built-in schemes know nothing of tenants */
        .schemes = &shards.scheme,
    };
    sheaf_status status = sheaf_context_create(&options, out);
    sheaf_release(bearer);
    return status;
}

bool tenant_trespassed(const sheaf_context *context) {
    const pass *bearer = sheaf_context_state(context);
    return bearer->trespassed;
}
