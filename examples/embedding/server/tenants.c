/* Who may call, what each may use, and which data each may read. */
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "server.h"

static const tenant known[TENANT_COUNT] = {
    {"acme", "ACME_TOKEN", 16 << 20, .share = 200},
    {"globex", "GLOBEX_TOKEN", 4 << 20, .share = 100},
};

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

sheaf_status tenants_create(server *self) {
    for (size_t i = 0; i < TENANT_COUNT; i++) {
        const char *token = getenv(known[i].token_variable);
        if (!token || !*token || is_token_of(&known[(i + 1) % TENANT_COUNT], token))
            return sheaf_fail(SHEAF_INVALID, "set %s to a secret of that tenant's own",
                              known[i].token_variable);
        if (!(self->tenants[i] = sheaf_object_create(sizeof(tenant), NULL)))
            return sheaf_fail(SHEAF_NO_MEMORY, "out of memory");
        *self->tenants[i] = known[i];
        self->tenants[i]->server = self;
    }
    return SHEAF_OK;
}

tenant *tenant_find(const server *self, const char *authorization) {
    static const char scheme[] = "Bearer ";
    if (strncasecmp(authorization, scheme, strlen(scheme)) != 0)
        return NULL;
    for (size_t i = 0; i < TENANT_COUNT; i++)
        if (is_token_of(self->tenants[i], authorization + strlen(scheme)))
            return self->tenants[i];
    return NULL;
}

/* Every URI is checked against `schemes`, whichever argument or program it came from. */
sheaf_status tenant_context(const tenant *owner, bool is_request, sheaf_context **out) {
    sheaf_context_options options = {
        .size = sizeof options,
        .state = owner,
        .timeout_milliseconds = is_request ? (uint64_t)owner->server->timeout_milliseconds : 0,
        .memory_budget = owner->memory_budget,
        .share = is_request ? owner->share : owner->share / 10,
        .scheme_count = 1,
        .schemes = &owner->name,
    };
    return sheaf_context_create(&options, out);
}
