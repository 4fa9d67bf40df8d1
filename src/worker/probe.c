/*
 * A process can read only one database, so the launcher sends a probe to each.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"

#include "catalog/streams.h"
#include "stream/session.h"
#include "worker/launcher.h"

static void
publish(List *streams)
{
	SharedStream *shared = NULL;
	ListCell *cell;

	/* Making room may fail, so it comes before anything is changed. */
	foreach (cell, streams)
		if (registry_find(&((Stream *) lfirst(cell))->key) == NULL)
			(void) registry_add(&((Stream *) lfirst(cell))->key);

	while ((shared = registry_next(shared)) != NULL)
		if (shared->key.database == MyDatabaseId)
		{
			shared->dropped = true;
			shared->wanted = false;
		}
	foreach (cell, streams)
	{
		const Stream *stream = lfirst(cell);

		shared = registry_find(&stream->key);
		namestrcpy(&shared->name, stream->name);
		shared->owner = stream->owner;
		shared->generation = stream->generation;
		shared->workers = stream->workers;
		shared->wanted = stream->started && stream->failure == NULL;
		shared->dropped = false;
	}
}

void
event_ingest_probe_main(Datum arg)
{
	ProbeOrder order;
	List *streams = NIL;

	memcpy(&order, MyBgworkerEntry->bgw_extra, sizeof(order));
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();

	/* The database's owner chooses its settings, and this is a superuser's process. */
	SetConfigOption("search_path", "", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET, PGC_S_OVERRIDE);
	BackgroundWorkerInitializeConnectionByOid(order.database, InvalidOid,
											  BGWORKER_BYPASS_ALLOWCONN);

	/* There are few probes, so one must not wait for long. */
	StartTransactionCommand();
	session_be_patient(false);
	if (OidIsValid(catalog_identity()))
		streams = streams_all();
	registry_lock(LW_EXCLUSIVE);
	publish(streams);
	registry->probed[order.slot] = order.database;
	registry_wake_launcher();
	registry_unlock();
	CommitTransactionCommand();
	proc_exit(0);
}
