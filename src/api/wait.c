/*
 * The procedures that wait for a stream.  They commit before each sleep, so that they hold neither
 * a snapshot nor a lock meanwhile.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "api/call.h"
#include "catalog/dead_letters.h"
#include "catalog/locks.h"
#include "shmem/signals.h"
#include "stream/change.h"
#include "stream/condition.h"

#define LONGEST_NAP_MS 20
#define PROGRESS_INTERVAL_MS 1000

typedef struct Watch
{
	const char *name;
	int32 id;
	TimestampTz began_at;
	MemoryContext round;
	long nap_ms;

	/* As of this round. */
	const Stream *stream;
	const Condition *condition;
} Watch;

static void
look(Watch *watch)
{
	MemoryContextReset(watch->round);
	MemoryContextSwitchTo(watch->round);
	watch->stream = streams_load(watch->id);
	if (watch->stream == NULL)
		call_raise_no_stream(watch->name);
	watch->condition = condition_of(watch->stream);
}

static Watch
begin_watching(FunctionCallInfo fcinfo, const char *procedure, const char *name)
{
	Watch watch = {name};

	if (castNode(CallContext, fcinfo->context)->atomic)
		ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("%s cannot run inside a transaction block or a function", procedure),
				errhint("Commit first, and send the CALL by itself."));
	watch.id = call_stream(name, false)->key.id;
	SPI_connect_ext(SPI_OPT_NONATOMIC);
	watch.round = AllocSetContextCreate(CurrentMemoryContext, "watch", ALLOCSET_DEFAULT_SIZES);
	watch.began_at = GetCurrentTimestamp();
	look(&watch);
	return watch;
}

static void
nap_and_look(Watch *watch)
{
	SPI_commit();
	watch->nap_ms = Min(watch->nap_ms + 1, LONGEST_NAP_MS);
	(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, watch->nap_ms,
					 compat_wait_event("EventIngestStream"));
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	look(watch);
}

static void
check_is_active(const Watch *watch)
{
	const Condition *condition = watch->condition;

	if (condition->state == STREAM_STOPPED || condition->state == STREAM_FAILED)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" %s%s%s", watch->name,
					   condition->state == STREAM_FAILED ? "has failed" : "is stopped",
					   condition->reason.text[0] ? ": " : "", condition->reason.text),
				condition->reason.text[0] ? 0 : errhint("Start it with start_stream."));
}

static void
finish_watching(const Watch *watch)
{
	int64 waiting = dead_letters_count(watch->stream);

	if (waiting > 0)
		ereport(WARNING,
				errmsg_plural("stream \"%s\" has %lld dead letter",
							  "stream \"%s\" has %lld dead letters", waiting, watch->name,
							  (long long) waiting),
				errhint("See the view event_ingest.dead_letters."));
	SPI_finish();
}

static void
raise_timeout(const Watch *watch)
{
	const Condition *condition = watch->condition;

	ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED),
			errmsg("timed out waiting for stream \"%s\", which is %s%s%s", watch->name,
				   registry_state_name(condition->state), condition->reason.text[0] ? ": " : "",
				   condition->reason.text),
			condition->state == STREAM_RUNNING
				? errdetail("It has a backlog, or a Kafka transaction is still open.")
				: 0);
}

PG_FUNCTION_INFO_V1(event_ingest_wait_for);

Datum
event_ingest_wait_for(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	const Argument *timeout = call_find(arguments, "timeout");
	Watch watch = begin_watching(fcinfo, "wait_for", call_required_text(arguments, "name"));
	TimestampTz deadline = DT_NOEND;

	if (timeout != NULL)
		deadline = DatumGetTimestampTz(DirectFunctionCall2(
			timestamptz_pl_interval, TimestampTzGetDatum(watch.began_at), timeout->value));
	signals_poke(&watch.stream->key);
	for (;; nap_and_look(&watch))
	{
		check_is_active(&watch);
		if (condition_caught_up_to(watch.stream) >= watch.began_at &&
			!dead_letters_any_due(watch.stream, watch.began_at))
			break;
		if (GetCurrentTimestamp() >= deadline)
			raise_timeout(&watch);
	}
	finish_watching(&watch);
	PG_RETURN_VOID();
}

static void
begin_draining(Watch *watch)
{
	const Stream *stream = call_lock(watch->stream);

	call_check_can_run();
	if (stream->started && (!stream->draining || locks_is_attended(stream)))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" is not stopped", stream->name),
				errhint("Wait for it with wait_for, or stop it first."));
	locks_attend(stream);
	change_start(stream, true);
}

static void
report_progress(const Watch *watch, int64 events_before, bool done)
{
	OffsetTotals totals = offsets_totals(watch->stream);
	const char *reason = watch->condition->reason.text;

	if (done)
		ereport(NOTICE, errmsg("stream \"%s\": %lld events in %.1f s, done", watch->name,
							   (long long) (totals.events - events_before),
							   (double) (GetCurrentTimestamp() - watch->began_at) / USECS_PER_SEC));
	else
		ereport(NOTICE,
				errmsg("stream \"%s\": %lld events, about %lld to go", watch->name,
					   (long long) (totals.events - events_before), (long long) totals.lag),
				*reason ? errdetail("It is %s: %s", registry_state_name(watch->condition->state),
									reason)
						: 0);
}

PG_FUNCTION_INFO_V1(event_ingest_run_stream);

Datum
event_ingest_run_stream(PG_FUNCTION_ARGS)
{
	Watch watch =
		begin_watching(fcinfo, "run_stream", call_required_text(call_arguments(fcinfo), "name"));
	int64 events_before = offsets_totals(watch.stream).events;
	TimestampTz reported_at = watch.began_at;
	const Stream *locked;

	begin_draining(&watch);
	do
	{
		nap_and_look(&watch);
		check_is_active(&watch);
		if (!watch.stream->draining)
			ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("stream \"%s\" was started by another call, and runs on", watch.name));
		if (TimestampDifferenceExceeds(reported_at, GetCurrentTimestamp(), PROGRESS_INTERVAL_MS))
		{
			report_progress(&watch, events_before, false);
			reported_at = GetCurrentTimestamp();
		}
	} while (!watch.condition->drained || dead_letters_any_due(watch.stream, watch.began_at));

	locked = call_lock(watch.stream);
	if (locked->draining)
		change_stop(locked);
	SPI_commit();
	locks_stop_attending(locked);
	report_progress(&watch, events_before, true);
	finish_watching(&watch);
	PG_RETURN_VOID();
}
