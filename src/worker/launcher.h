/*
 * The background processes.
 */
#ifndef EVENT_INGEST_LAUNCHER_H
#define EVENT_INGEST_LAUNCHER_H

/* Of each one's backend_type. */
#define PROCESS_TYPE_PREFIX "event_ingest "

/* In the postmaster. */
extern void launcher_register(void);

/* One for the cluster, which starts the others. */
extern PGDLLEXPORT void event_ingest_launcher_main(Datum arg);

/* Short-lived: copies one database's streams to the registry.  Its argument is a ProbeOrder. */
extern PGDLLEXPORT void event_ingest_probe_main(Datum arg);

/* One for each lane.  Its argument is an Assignment. */
extern PGDLLEXPORT void event_ingest_worker_main(Datum arg);

typedef struct ProbeOrder
{
	Oid database;
	int slot; /* in the registry's probed */
} ProbeOrder;

#endif
