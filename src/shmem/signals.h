/*
 * Telling the launcher and the workers what a transaction has done, once it has ended.  Without
 * the preload these do nothing.
 */
#ifndef EVENT_INGEST_SIGNALS_H
#define EVENT_INGEST_SIGNALS_H

#include "shmem/registry.h"

/* On commit the stream's workers exit, and the launcher looks at its database again. */
extern void signals_restart_on_commit(const StreamKey *key);

/* The same for every stream in this database. */
extern void signals_restart_all_on_commit(void);

/* On commit new workers replace those of that database and owner.  InvalidOid stands for any. */
extern void signals_reconnect_on_commit(Oid database, Oid owner);

/* However the transaction ends, the launcher then looks at the database. */
extern void signals_probe_afterwards(Oid database);

/* Makes the workers of a database leave now, and stay away until the transaction ends. */
extern void signals_evict(Oid database);

/* Makes the stream's workers look for news, and try again without waiting out a back-off. */
extern void signals_poke(const StreamKey *key);
extern void signals_poke_on_commit(const StreamKey *key);

#endif
