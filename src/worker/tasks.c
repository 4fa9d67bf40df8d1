/*
 * A worker is a few tasks that take turns, each with its own back-off, so that a dead letter that
 * cannot be replayed does not hold up new events, nor an absent broker the replays.
 *
 *   starting -> running     the intake has connected
 *   any      -> retrying    some task has failed, and not yet succeeded again
 *   retrying -> running     all have
 *   any      -> failed      a task raised NEEDS_DECISION; this is kept in the catalog
 *
 * On SUPERSEDED the process exits, and the launcher starts another if the stream wants one.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "utils/guc.h"
#include "utils/memutils.h"

#include "compat.h"
#include "base/errors.h"
#include "catalog/locks.h"
#include "catalog/progress.h"
#include "stream/change.h"
#include "stream/crashes.h"
#include "stream/isolate.h"
#include "stream/replay.h"
#include "stream/session.h"
#include "stream/source_table.h"
#include "stream/watermark.h"
#include "worker/chores.h"
#include "worker/lane.h"
#include "worker/tasks.h"
#include "worker/trouble.h"

#define ROUTINE_INTERVAL USECS_PER_SEC
#define ADVICE_LASTS (5 * USECS_PER_MINUTE)
#define NEVER DT_NOEND

/* In the order in which they run, and in which their troubles make the reason. */
typedef enum TaskName
{
	TASK_INTAKE,
	TASK_SOURCE,
	TASK_CHORES,
	TASK_LIVE,
	TASK_REPLAY,
	TASK_IDLE,
	TASK_COUNT
} TaskName;

typedef struct Task
{
	TimestampTz (*run)(void); /* returns when it is due again */
	Batch *batch;			  /* or NULL */
	TimestampTz due;
	int failures;
	Reason reason;
} Task;

static const Stream *stream;
static Intake *intake;
static Task tasks[TASK_COUNT];
static MemoryContext task_context;
static TimestampTz poked_at;
static bool state_is_stale;

static TimestampTz
take_in(void)
{
	static int64 published_revision;

	intake_step(intake, poked_at);
	if (published_revision != intake->horizon.revision)
	{
		lane_publish_ends(intake->live);

		/* Before the chores vouch for a survey: the table may have named other topics by then. */
		if (tasks[TASK_SOURCE].failures == 0)
			tasks[TASK_SOURCE].due = 0;
	}
	state_is_stale |= published_revision == 0;
	published_revision = intake->horizon.revision;
	return intake_next_step(intake);
}

static TimestampTz
do_chores(void)
{
	chores_run(intake);
	return GetCurrentTimestamp() + ROUTINE_INTERVAL;
}

static TimestampTz
run_live_batch(void)
{
	Batch *batch = &intake->live->batch;

	/* If the batch gets stuck, the lag should show its events. */
	lane_publish_ends(intake->live);
	isolate_run(batch);
	if (batch->done < batch->count || stream->draining)
		return 0;
	return batch->started_at + stream->trigger_interval;
}

/* Batches do this too, but a new password or a dropped table should not wait for one. */
static TimestampTz
check_source(void)
{
	session_begin(stream);
	(void) source_table_follow(stream);
	session_commit();
	return GetCurrentTimestamp() + ROUTINE_INTERVAL;
}

static TimestampTz
run_replay(void)
{
	Batch *batch = tasks[TASK_REPLAY].batch;

	if (!replay_load(batch))
		return GetCurrentTimestamp() + ROUTINE_INTERVAL;
	isolate_run(batch);
	return 0;
}

static void
settle_idle_batch(Batch *batch, const Slice *slice)
{
	progress_add_rows(stream, slice->rows_written);
}

static TimestampTz
run_idle_batch(void)
{
	TimestampTz due = statistics_activity(&stream->key).last_arrival + stream->idle_interval;

	if (due > GetCurrentTimestamp())
		return due;
	session_begin(stream);
	locks_fence(stream);
	watermark_raise(stream, true);
	session_commit();
	isolate_run(tasks[TASK_IDLE].batch);
	return GetCurrentTimestamp() + stream->idle_interval;
}

void
tasks_fail(const Stream *failing, const Reason *reason)
{
	const Stream *locked;

	session_begin(failing);
	session_be_patient(true);
	locked = change_begin(failing);
	if (locked != NULL && locked->generation == failing->generation)
	{
		ereport(WARNING, errmsg("stream \"%s\" has failed: %s", failing->name, reason->text));
		change_fail(locked, reason);
	}
	session_commit();
	proc_exit(0);
}

static void
wait_out_change(void)
{
	pgstat_report_activity(STATE_IDLE, "waiting for a transaction that is changing the stream");
	session_begin(stream);
	session_be_patient(true);
	locks_wait_out_change(stream);
	session_commit();
}

static void
note_failure(Task *task, const ErrorData *error)
{
	int previous_sqlstate = task->failures > 0 ? task->reason.sqlstate : 0;

	if (error->sqlerrcode == ERRCODE_STREAM_SUPERSEDED)
		proc_exit(0);
	if (error->sqlerrcode == ERRCODE_STREAM_BEING_CHANGED)
	{
		wait_out_change();
		return;
	}
	trouble_describe(&task->reason, error, task->batch);
	if (error->sqlerrcode == ERRCODE_STREAM_NEEDS_DECISION)
		tasks_fail(stream, &task->reason);
	if (task->reason.sqlstate != previous_sqlstate)
		ereport(WARNING, errmsg("stream \"%s\" is retrying: %s", stream->name, task->reason.text));

	/* Having got somewhere, it has met a new obstacle. */
	if (task->batch != NULL && task->batch->done > 0)
		task->failures = 0;
	task->failures = Min(task->failures + 1, PG_INT16_MAX);
	task->due = GetCurrentTimestamp() + trouble_delay(task->failures);
	state_is_stale = true;
}

static void
note_success(Task *task)
{
	state_is_stale |= task->failures > 0;
	task->failures = 0;
}

static void
perform(Task *task)
{
	ErrorData *volatile error = NULL;

	MemoryContextSwitchTo(task_context);
	if (task->batch != NULL)
		task->batch->blame = (Blame) {.message = -1};
	PG_TRY();
	{
		task->due = task->run();
	}
	PG_CATCH();
	{
		error = error_recover(task_context);
	}
	PG_END_TRY();

	crashes_note_rest();
	if (error != NULL && task == &tasks[TASK_INTAKE])
		intake_disconnect(intake);
	if (error != NULL)
		note_failure(task, error);
	else
		note_success(task);
	MemoryContextReset(task_context);
}

static const Reason *
advice(void)
{
	static Reason reason;

	if (GetCurrentTimestamp() - intake->live->batch.pace.crowded_at > ADVICE_LASTS)
		return NULL;
	if (reason.text[0] == '\0')
		reason_set(&reason, ERRCODE_CARDINALITY_VIOLATION,
				   "batches are kept small because the SQL fails when it meets a key twice. "
				   "Set latest_by to the key's columns with alter_stream.",
				   NULL);
	return &reason;
}

static const Reason *
first_trouble(void)
{
	for (const Task *task = tasks; task < tasks + TASK_COUNT; task++)
		if (task->failures > 0)
			return &task->reason;
	return NULL;
}

static void
publish_state(void)
{
	static const Reason *published_advice;
	const Reason *trouble = first_trouble();

	if (!state_is_stale && advice() == published_advice)
		return;
	published_advice = advice();
	if (trouble != NULL)
		lane_publish_state(STREAM_RETRYING, trouble);
	else
		lane_publish_state(intake->client ? STREAM_RUNNING : STREAM_STARTING, published_advice);
	if (tasks[TASK_CHORES].failures == 0)
		tasks[TASK_CHORES].due = 0;
	state_is_stale = false;
}

static TimestampTz
due_time(TaskName name)
{
	const Task *task = &tasks[name];

	if (name == TASK_LIVE && !live_has_work(intake->live))
		return NEVER;
	if (task->failures == 0 && ((name == TASK_LIVE && live_is_full(intake->live)) ||
								(name == TASK_CHORES && chores_are_urgent(intake))))
		return 0;
	return task->due;
}

static void
heed_signals(void)
{
	TimestampTz last_poke = lane_poked_at();

	/* With no batch under way there is nothing to cancel, and nothing to report about leaving. */
	if (ProcDiePending)
		proc_exit(0);
	QueryCancelPending = false;
	CHECK_FOR_INTERRUPTS();
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}

	for (TaskName name = 0; name < TASK_COUNT && last_poke != poked_at; name++)
		if (tasks[name].due != NEVER && (tasks[name].failures > 0 || name == TASK_REPLAY))
			tasks[name].due = 0;
	poked_at = last_poke;
}

static void
sleep_until_due(void)
{
	const Reason *trouble = first_trouble();
	TimestampTz due = NEVER;
	long timeout;

	for (TaskName name = 0; name < TASK_COUNT; name++)
		due = Min(due, due_time(name));
	timeout = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), due);
	if (timeout == 0)
		return;

	pgstat_report_activity(STATE_IDLE, trouble ? "waiting to retry"
									   : live_has_work(intake->live)
										   ? "waiting for trigger_interval"
										   : "waiting for events");
	if (intake->client != NULL)
		kafka_client_wait(intake->client, timeout);
	else
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, timeout,
						 compat_wait_event("EventIngestRetry"));
		ResetLatch(MyLatch);
	}
}

/* An event that the last process died on stays in the reason, for skip_event, until it is passed.
 */
static void
inherit_trouble(const Reason *trouble)
{
	intake->live->batch.pace.limit = 1;
	if (trouble->stuck_on.topic[0] == '\0')
		return;
	tasks[TASK_LIVE].failures = 1;
	tasks[TASK_LIVE].reason = *trouble;
}

static void
set_up_tasks(int lane)
{
	static Batch idle;
	bool idles = lane == 0 && stream->idle_interval != NO_INTERVAL && !stream->draining;

	intake = intake_create(stream, lane);
	idle = batch_create(stream, BATCH_IDLE, settle_idle_batch);
	chores_begin(intake);
	tasks[TASK_INTAKE] = (Task) {take_in};
	tasks[TASK_SOURCE] = (Task) {check_source};
	tasks[TASK_CHORES] = (Task) {do_chores};
	tasks[TASK_LIVE] = (Task) {run_live_batch, &intake->live->batch};
	tasks[TASK_REPLAY] = (Task) {run_replay, replay_create(stream), lane == 0 ? 0 : NEVER};
	tasks[TASK_IDLE] = (Task) {run_idle_batch, &idle,
							   idles ? GetCurrentTimestamp() + stream->idle_interval : NEVER};
	if (lane_inherited_trouble() != NULL)
		inherit_trouble(lane_inherited_trouble());
	task_context = AllocSetContextCreate(CurrentMemoryContext, "task", ALLOCSET_DEFAULT_SIZES);
}

void
tasks_run(const Stream *to_run, int lane)
{
	stream = to_run;
	set_up_tasks(lane);
	for (;;)
	{
		bool ran_live_batch = false;

		heed_signals();
		for (TaskName name = 0; name < TASK_COUNT; name++)
		{
			Task *task = &tasks[name];

			/* The intake looks for news at every wake-up. */
			if ((name == TASK_INTAKE && task->failures == 0) ||
				due_time(name) <= GetCurrentTimestamp())
			{
				perform(task);
				ran_live_batch |= name == TASK_LIVE;
			}
			else if (name == TASK_LIVE && !live_has_work(intake->live) &&
					 intake->horizon.caught_up_to != 0)
				note_success(task);
			publish_state();
		}

		/* Or autovacuum would never hear of what the stream writes. */
		(void) pgstat_report_stat(false);
		if (!ran_live_batch)
			sleep_until_due();
	}
}
