/*
 * The launcher keeps a worker in each lane of each stream that the registry wants, and has probes
 * keep the registry true.  All that it must remember is there, so it can be restarted at any time.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "base/settings.h"
#include "worker/lane.h"
#include "worker/launcher.h"
#include "worker/trouble.h"

#define RESTART_SECONDS 1
#define LONGEST_SLEEP USECS_PER_MINUTE
#define SLOT_RETRY_INTERVAL (100 * 1000)

/* If a process has not taken its lane by then, it never will.  A second one would do no harm. */
#define TIME_TO_ARRIVE (2 * USECS_PER_SEC)

/* What is left of a database whose DROP was interrupted; not every 15.x has a name for it. */
#define INVALID_DATABASE_CONNECTION_LIMIT (-2)

/* A database that is being probed, or has to be. */
typedef struct Errand
{
	Oid database;
	bool again; /* it has changed since its probe began */
	int failures;
	TimestampTz due;
	int slot;
	BackgroundWorkerHandle *probe; /* NULL unless it is being probed */
} Errand;

static List *errands;
static TimestampTz wake_at;

static BackgroundWorker
describe_process(const char *role)
{
	BackgroundWorker process = {
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "event_ingest",
	};

	snprintf(process.bgw_function_name, BGW_MAXLEN, "event_ingest_%s_main", role);
	snprintf(process.bgw_type, BGW_MAXLEN, PROCESS_TYPE_PREFIX "%s", role);
	strlcpy(process.bgw_name, process.bgw_type, BGW_MAXLEN);
	return process;
}

void
launcher_register(void)
{
	BackgroundWorker launcher = describe_process("launcher");

	launcher.bgw_restart_time = RESTART_SECONDS;
	RegisterBackgroundWorker(&launcher);
}

static void
wake_by(TimestampTz time)
{
	wake_at = Min(wake_at, time);
}

/* Those that can have streams that run. */
static List *
list_databases(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *databases = NIL;
	Relation table;
	TableScanDesc scan;
	HeapTuple tuple;

	StartTransactionCommand();
	table = table_open(DatabaseRelationId, AccessShareLock);
	scan = table_beginscan_catalog(table, 0, NULL);
	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
		MemoryContext scanning = MemoryContextSwitchTo(caller);

		if (database->datconnlimit != INVALID_DATABASE_CONNECTION_LIMIT &&
			(database->datallowconn || !database->datistemplate))
			databases = lappend_oid(databases, database->oid);
		MemoryContextSwitchTo(scanning);
	}
	table_endscan(scan);
	table_close(table, AccessShareLock);
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	return databases;
}

static void
add_errand(Oid database)
{
	Errand *errand;
	ListCell *cell;

	foreach (cell, errands)
	{
		errand = lfirst(cell);
		if (errand->database == database)
		{
			errand->again = true;
			errand->failures = 0;
			errand->due = 0;
			return;
		}
	}
	errand = palloc0(sizeof(Errand));
	errand->database = database;
	errands = lappend(errands, errand);
}

static void
forget_missing_databases(List *databases)
{
	SharedStream *stream = NULL;
	ListCell *cell;

	foreach (cell, errands)
	{
		Errand *errand = lfirst(cell);

		if (errand->probe == NULL && !list_member_oid(databases, errand->database))
		{
			errands = foreach_delete_current(errands, cell);
			pfree(errand);
		}
	}
	registry_lock(LW_EXCLUSIVE);
	while ((stream = registry_next(stream)) != NULL)
		stream->dropped |= !list_member_oid(databases, stream->key.database);
	registry_unlock();
}

static void
take_changes(bool everything)
{
	Oid changed[MAX_CHANGED_DATABASES];
	int count;
	List *databases;
	ListCell *cell;

	registry_lock(LW_EXCLUSIVE);
	count = registry->changed_count;
	memcpy(changed, registry->changed, sizeof(changed));
	registry->changed_count = 0;
	registry->informed &= count == 0 && !everything;
	registry_unlock();
	if (count == 0 && !everything && errands == NIL)
		return;

	databases = list_databases();
	if (everything || count > MAX_CHANGED_DATABASES)
		foreach (cell, databases)
			add_errand(lfirst_oid(cell));
	else
		for (int i = 0; i < count; i++)
			add_errand(changed[i]);
	forget_missing_databases(databases);
	list_free(databases);
}

/* Returns the slots that are still taken. */
static bits32
reap_probes(TimestampTz now)
{
	bits32 taken = 0;
	ListCell *cell;

	foreach (cell, errands)
	{
		Errand *errand = lfirst(cell);
		pid_t pid;

		if (errand->probe == NULL)
			continue;
		if (GetBackgroundWorkerPid(errand->probe, &pid) != BGWH_STOPPED)
		{
			taken |= 1U << errand->slot;
			continue;
		}
		pfree(errand->probe);
		errand->probe = NULL;
		if (registry->probed[errand->slot] != errand->database)
			errand->due = now + trouble_delay(++errand->failures);
		else if (!errand->again)
		{
			errands = foreach_delete_current(errands, cell);
			pfree(errand);
		}
	}
	return taken;
}

/* Returns whether one is waiting for a background worker slot. */
static bool
start_probes(TimestampTz now)
{
	bits32 taken = reap_probes(now);
	ListCell *cell;

	foreach (cell, errands)
	{
		Errand *errand = lfirst(cell);
		ProbeOrder order = {errand->database, pg_rightmost_one_pos32(~taken)};
		BackgroundWorker probe = describe_process("probe");

		if (errand->probe != NULL || order.slot >= MAX_PROBES)
			continue;
		if (errand->due > now)
		{
			wake_by(errand->due);
			continue;
		}
		memcpy(probe.bgw_extra, &order, sizeof(order));
		probe.bgw_notify_pid = MyProcPid;
		registry->probed[order.slot] = InvalidOid;
		if (!RegisterDynamicBackgroundWorker(&probe, &errand->probe))
		{
			wake_by(now + SLOT_RETRY_INTERVAL);
			return true;
		}
		errand->slot = order.slot;
		errand->again = false;
		taken |= 1U << order.slot;
	}
	return false;
}

static bool
start_worker(const SharedStream *stream, int lane)
{
	Assignment assignment = {stream->key, stream->generation, lane, stream->owner};
	BackgroundWorker worker = describe_process("worker");

	snprintf(worker.bgw_name, BGW_MAXLEN, "event_ingest worker %d for %s", lane,
			 NameStr(stream->name));
	memcpy(worker.bgw_extra, &assignment, sizeof(assignment));
	worker.bgw_notify_pid = MyProcPid;
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

static void
fill_lanes(const SharedStream *stream, TimestampTz now, bool probes_first)
{
	for (int i = 0; i < stream->lane_count; i++)
	{
		Lane *lane = &registry_lanes(stream)[i];

		if (lane->pid != 0)
			continue;
		if (lane->launch_at > now)
			wake_by(lane->launch_at);
		else if (!probes_first && start_worker(stream, i))
		{
			lane->starving_since = 0;
			lane->launch_at = now + TIME_TO_ARRIVE;
			wake_by(lane->launch_at);
		}
		else
		{
			lane->starving_since = lane->starving_since ? lane->starving_since : now;
			wake_by(now + SLOT_RETRY_INTERVAL);
		}
	}
}

static void
tend_stream(SharedStream *stream, TimestampTz now, bool probes_first)
{
	bool wanted = stream->wanted && !stream->dropped && setting_enabled;
	bool current = stream->lane_count > 0 && stream->lanes_generation == stream->generation;

	/* The last of them to leave wakes us. */
	if (!(wanted && current) && registry_terminate_workers(stream))
		return;
	if (stream->dropped)
		registry_remove(stream);
	else if (wanted)
	{
		if (!current)
			registry_renew_lanes(stream);
		fill_lanes(stream, now, probes_first);
	}
}

static bool
awaits_first_tries(void)
{
	ListCell *cell;

	foreach (cell, errands)
		if (((const Errand *) lfirst(cell))->failures == 0)
			return true;
	return false;
}

static void
tend_all(TimestampTz now)
{
	bool probes_starve;

	registry_lock(LW_EXCLUSIVE);
	probes_starve = start_probes(now);
	if (!probes_starve || registry->probes_starving_since == 0)
		registry->probes_starving_since = probes_starve ? now : 0;
	registry->informed = probes_starve || !awaits_first_tries();
	for (SharedStream *stream = registry_next(NULL), *next; stream != NULL; stream = next)
	{
		next = registry_next(stream);
		tend_stream(stream, now, probes_starve);
	}
	registry_unlock();
}

static void
resign(int status, Datum arg)
{
	LWLockReleaseAll();
	registry_lock(LW_EXCLUSIVE);
	registry->launcher = NULL;
	registry_unlock();
}

void
event_ingest_launcher_main(Datum arg)
{
	pqsignal(SIGTERM, SignalHandlerForShutdownRequest);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	MemoryContextSwitchTo(TopMemoryContext);

	registry_lock(LW_EXCLUSIVE);
	before_shmem_exit(resign, 0);
	registry->launcher = MyLatch;
	registry_unlock();

	for (bool first = true; !ShutdownRequestPending; first = false)
	{
		TimestampTz now = GetCurrentTimestamp();

		wake_at = now + LONGEST_SLEEP;
		take_changes(first);
		tend_all(now);
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 TimestampDifferenceMilliseconds(now, wake_at),
						 compat_wait_event("EventIngestLauncher"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}
	}

	/* With 0 it would not be restarted. */
	proc_exit(1);
}
