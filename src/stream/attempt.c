/*
 * An attempt decodes, runs the SQL, and only then locks the stream to settle the slice.  It is a
 * top-level transaction: savepoints would overflow the cache of subtransactions, and would let
 * SET CONSTRAINTS blame one event for another.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "utils/timeout.h"

#include "base/errors.h"
#include "catalog/locks.h"
#include "stream/attempt.h"
#include "stream/crashes.h"
#include "stream/latest.h"
#include "stream/oversight.h"
#include "stream/rejects.h"
#include "stream/session.h"
#include "stream/source_table.h"
#include "stream/statements.h"
#include "stream/unmatched.h"

#define TURNS_LAST USECS_PER_MINUTE

/* PL/pgSQL can swallow a cancel, so it is repeated, and in the end the worker is replaced. */
#define CANCEL_EVERY_MS 100
#define CANCELS_BEFORE_EXIT 20

static TimeoutId deadline = MAX_TIMEOUTS;
static volatile sig_atomic_t cancels_sent;
static Binding binding;

/* While an attempt is under way. */
static Batch *running_batch;
static Attempt *running;
static ErrorData *lock_timeout;

static bool
was_cancelled(void)
{
	return cancels_sent > 0 || lock_timeout != NULL;
}

/*
 * The SQL never asked for our short lock_timeout, so a handler for OTHERS must not take it for a
 * bad event and go on.  Such a handler lets a cancel through.
 */
static void
watch_for_lock_timeout(void *arg)
{
	if (lock_timeout != NULL || (lock_timeout = session_copy_lock_timeout()) == NULL)
		return;
	QueryCancelPending = true;
	InterruptPending = true;
}

static void
handle_deadline(void)
{
	if (++cancels_sent > CANCELS_BEFORE_EXIT)
		ProcDiePending = true;
	QueryCancelPending = true;
	InterruptPending = true;
	SetLatch(MyLatch);
}

static void
arm_deadline(const Stream *stream)
{
	if (deadline == MAX_TIMEOUTS)
		deadline = RegisterTimeout(USER_TIMEOUT, handle_deadline);
	enable_timeout_every(deadline, GetCurrentTimestamp() + stream->batch_timeout, CANCEL_EVERY_MS);
}

static void
disarm_deadline(void)
{
	if (deadline != MAX_TIMEOUTS)
		disable_timeout(deadline, false);
	if (was_cancelled())
		QueryCancelPending = false;
}

void
attempt_take_turns(const Stream *stream)
{
	registry_lock(LW_EXCLUSIVE);
	registry_find(&stream->key)->take_turns_until = GetCurrentTimestamp() + TURNS_LAST;
	registry_unlock();
}

static void
wait_for_turn(const Stream *stream)
{
	TimestampTz until;

	registry_lock(LW_SHARED);
	until = registry_find(&stream->key)->take_turns_until;
	registry_unlock();
	if (until < GetCurrentTransactionStartTimestamp())
		return;
	session_be_patient(true);
	locks_take_turn(stream);
	session_be_patient(false);
}

static void
run_sql(const Batch *batch, Attempt *attempt, Oid table)
{
	const Stream *stream = batch->stream;
	Slice *slice = &attempt->slice;
	Relation in_use;

	binding.table = table;
	binding.rows = slice->decoded->rows;
	binding.visible = decoded_rows_between(slice->decoded, slice->from, slice->to, &binding.count);
	if (stream->latest_by != NIL)
		latest_apply(&binding, stream->latest_by);
	if (binding.count == 0 && !attempt->trial && batch->kind != BATCH_IDLE)
		return;

	/* While it is open the SQL cannot alter it, and then read the rows as other types. */
	in_use = table_open(table, NoLock);
	source_bind(&binding);
	oversight_begin();
	statements_run(stream, binding.count);
	slice->rows_written = oversight_end();
	source_bind(NULL);
	table_close(in_use, NoLock);
	if (binding.count > 0 && !binding.scanned)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the stream's SQL did not read topic table %s", stream->source),
				errdetail("The events of the batch would have been lost."),
				errhint("Make it read the table in every batch, or change it with alter_stream."));
}

static void
transact(Batch *batch, Attempt *attempt)
{
	const Stream *stream = batch->stream;
	Slice *slice = &attempt->slice;
	const TopicTable *table;

	session_begin(stream);
	pgstat_report_activity(STATE_RUNNING, stream->query);
	wait_for_turn(stream);
	table = source_table_follow(stream);
	crashes_note_attempt(batch, slice);
	arm_deadline(stream);

	attempt->phase = PHASE_DECODE;
	slice->started_at = GetCurrentTimestamp();
	slice->to = decoded_cover(slice->decoded, stream, table->relid, batch->messages, slice->from,
							  slice->to);
	slice->decoded_at = GetCurrentTimestamp();

	attempt->phase = PHASE_ADMIT;
	if (!attempt->trial)
		slice->to = rejects_admit(batch, slice, table);

	attempt->phase = PHASE_SQL;
	run_sql(batch, attempt, table->relid);
	slice->ran_at = GetCurrentTimestamp();

	/* SQL that has swallowed a cancel has left some of its work undone. */
	disarm_deadline();
	if (was_cancelled())
		ereport(ERROR, errcode(ERRCODE_QUERY_CANCELED), errmsg("the batch was cancelled"));
	if (attempt->trial)
	{
		session_roll_back();
		return;
	}

	attempt->phase = PHASE_SETTLE;
	locks_fence(stream);
	unmatched_report(stream, slice->decoded);
	batch->settle(batch, slice);
	session_commit();
	slice->committed_at = GetCurrentTimestamp();
}

bool
attempt_blame_deadline(ErrorData *error)
{
	if (cancels_sent == 0)
		return false;
	error->sqlerrcode = ERRCODE_QUERY_CANCELED;
	error->message = pstrdup("a batch took longer than batch_timeout");
	error->detail = NULL;
	error->hint = pstrdup("Make the SQL faster, or raise the option with alter_stream.");
	return true;
}

void
attempt_blame_events(Batch *batch, const Attempt *attempt, int sqlstate)
{
	const Slice *slice = &attempt->slice;
	bool touched_event =
		attempt->phase == PHASE_DECODE || (attempt->phase == PHASE_SQL && attempt->saw_event);

	if (touched_event)
		batch->blame = (Blame) {true, -1, sqlstate};
	if ((touched_event || attempt->phase == PHASE_FETCH) && slice->from == batch->done &&
		slice->to == batch->done + 1)
		batch->blame.message = batch->done;
}

const Batch *
attempt_cut_short(int sqlstate)
{
	if (running == NULL)
		return NULL;
	running->saw_event = binding.handed_out;
	attempt_blame_events(running_batch, running, sqlstate);
	return running_batch;
}

static void
note_failure(Attempt *attempt)
{
	attempt->saw_event = binding.handed_out;
	if (binding.current_row >= 0)
		attempt->suspect = decoded_message_of_row(attempt->slice.decoded, binding.current_row);
	(void) attempt_blame_deadline(attempt->error);
	cancels_sent = 0;
}

static void
record_commit(Batch *batch, const Slice *slice)
{
	const Arrivals *arrivals = batch->committed ? batch->committed(batch, slice) : NULL;
	BatchRecord record = {.pid = MyProcPid,
						  .committed_at = slice->committed_at,
						  .events = slice->to - slice->from,
						  .rows_written = slice->rows_written,
						  .decode_us = slice->decoded_at - slice->started_at,
						  .query_us = slice->ran_at - slice->decoded_at,
						  .commit_us = slice->committed_at - slice->ran_at};

	batch->done = slice->to;
	rejects_record(batch, slice);
	crashes_note_commit(batch, slice);
	for (int i = slice->from; i < slice->to; i++)
	{
		record.bytes += (int64) batch_message_bytes(&batch->messages[i]);
		record.rejected += decoded_rejection(slice->decoded, i) != NULL;
	}
	if (record.events > 0 || batch->kind == BATCH_IDLE)
		statistics_record(&batch->stream->key, &record, arrivals);
}

static void
fetch_schemas(Attempt *attempt)
{
	attempt->phase = PHASE_FETCH;
	pgstat_report_activity(STATE_IDLE, "waiting for the schema registry");
	decoder_fetch_deferred();
	attempt->phase = PHASE_BEGIN;
}

static void
try_once(Batch *batch, Attempt *attempt)
{
	ErrorContextCallback watcher = {error_context_stack, watch_for_lock_timeout};
	MemoryContext caller = CurrentMemoryContext;

	binding = (Binding) {.current_row = -1};
	cancels_sent = 0;
	lock_timeout = NULL;
	running_batch = batch;
	running = attempt;
	PG_TRY();
	{
		*attempt = (Attempt) {attempt->slice, attempt->trial, .suspect = -1};
		if (decoder_has_deferred())
			fetch_schemas(attempt);
		error_context_stack = &watcher;
		transact(batch, attempt);
	}
	PG_CATCH();
	{
		disarm_deadline();
		(void) oversight_end();
		source_bind(NULL);
		attempt->error = error_recover(caller);
		if (lock_timeout != NULL)
			attempt->error = lock_timeout;
	}
	PG_END_TRY();
	running = NULL;
}

void
attempt_run(Batch *batch, Attempt *attempt)
{
	do
		try_once(batch, attempt);
	while (decoder_has_deferred());

	if (attempt->error != NULL)
		note_failure(attempt);
	else if (!attempt->trial)
		record_commit(batch, &attempt->slice);
}
