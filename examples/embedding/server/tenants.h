/* Who may call, what each may use, and which data each may read. */
#ifndef TENANTS_H
#define TENANTS_H

#include <sheaf/sheaf.h>

typedef struct tenant tenant;

/* Checks that each tenant has a token, and leaves `runtime` with no way to data but a tenant's to
 * its own shards: `sqlite:TENANT/FILE#TABLE`. */
sheaf_status tenants_install(sheaf_runtime *runtime);

/* The tenant whose bearer token is in an Authorization header, or NULL. */
const tenant *tenant_find(const char *authorization);

/* The context of one call, which carries the tenant down to the backend. */
sheaf_status tenant_context(const tenant *owner, uint64_t timeout_milliseconds,
                            sheaf_context **out);

/* Whether that call asked for data that is not its tenant's. */
bool tenant_trespassed(const sheaf_context *context);

#endif
