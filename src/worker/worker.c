/*
 * The start of a stream's worker.  It connects as the stream's owner, for a superuser's process
 * that lowered itself could be raised again by the stream's SQL.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "access/xact.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "catalog/locks.h"
#include "stream/change.h"
#include "stream/crashes.h"
#include "stream/session.h"
#include "worker/lane.h"
#include "worker/launcher.h"
#include "worker/tasks.h"

/* Each batch needs again what the last one freed, and faulting it back in costs as much as a join.
 */
static void
keep_freed_memory(void)
{
#ifdef __GLIBC__
	(void) mallopt(M_MMAP_THRESHOLD, 32 * 1024 * 1024);
	(void) mallopt(M_TRIM_THRESHOLD, 128 * 1024 * 1024);
#endif
}

/*
 * The same SQL runs again and again, so what it looks up is cached.  Taking it to be on disk makes
 * a hundred events hash a table of ten thousand rows.  A value that somebody has set takes
 * precedence.
 */
static void
expect_cached_pages(void)
{
	SetConfigOption("random_page_cost", "1.1", PGC_USERSET, PGC_S_DYNAMIC_DEFAULT);
}

/* NULL unless the catalog bears the assignment out. */
static const Stream *
load_stream(const Assignment *assignment)
{
	const Stream *stream = NULL;

	StartTransactionCommand();
	XactIsoLevel = XACT_READ_COMMITTED;
	MemoryContextSwitchTo(TopMemoryContext);
	if (catalog_identity() == assignment->key.catalog)
		stream = streams_load(assignment->key.id);
	CommitTransactionCommand();
	MemoryContextSwitchTo(TopMemoryContext);

	if (stream == NULL || stream->generation != assignment->generation || !stream->started ||
		stream->failure != NULL || stream->owner != GetSessionUserId())
		return NULL;
	return stream;
}

/* The call of run_stream may have been cancelled, or the server restarted. */
static void
stop_if_abandoned(const Stream *stream)
{
	bool abandoned;

	session_begin(stream);
	session_be_patient(true);
	abandoned = !locks_is_attended(stream);
	if (abandoned)
	{
		const Stream *locked = change_begin(stream);

		if (locked != NULL && locked->generation == stream->generation)
			change_stop(locked);
	}
	session_commit();
	if (abandoned)
		proc_exit(0);
}

void
event_ingest_worker_main(Datum arg)
{
	Assignment assignment;
	const Stream *stream;
	const Reason *crashed;

	memcpy(&assignment, MyBgworkerEntry->bgw_extra, sizeof(assignment));
	pqsignal(SIGTERM, die);
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	BackgroundWorkerUnblockSignals();
	if (!lane_take(&assignment))
		proc_exit(0);

	BackgroundWorkerInitializeConnectionByOid(assignment.key.database, assignment.owner,
											  COMPAT_BYPASS_LOGIN);
	stream = load_stream(&assignment);
	if (stream == NULL)
	{
		lane_renounce();
		proc_exit(0);
	}
	SetConfigOption("application_name", psprintf("event_ingest %s", stream->name), PGC_USERSET,
					PGC_S_OVERRIDE);
	if (stream->draining)
		stop_if_abandoned(stream);
	crashed = crashes_open(stream, assignment.lane);
	if (crashed != NULL)
		tasks_fail(stream, crashed);

	keep_freed_memory();
	expect_cached_pages();
	decoder_defer_fetches();
	tasks_run(stream, assignment.lane);
}
