/* The idle connections of one PostgreSQL database. They belong to the plug-in's thread. */
#ifndef SHEAF_PLUGINS_POSTGRES_POOL_H
#define SHEAF_PLUGINS_POSTGRES_POOL_H

#include <libpq-fe.h>

#include "event_thread.h"

typedef struct postgres_pool postgres_pool;

/* NULL if there is no memory. */
postgres_pool *postgres_pool_create(void);

/* On any thread. The pool closes its connections and frees itself on `thread`. */
void postgres_pool_destroy(postgres_pool *self, event_thread *thread);

/* Takes a connection that is in no transaction. */
void postgres_pool_put(postgres_pool *self, uv_loop_t *loop, PGconn *connection);

/* NULL if there is none. The server may have closed it meanwhile. */
PGconn *postgres_pool_take(postgres_pool *self);

#endif
