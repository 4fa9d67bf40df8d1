/*
 * Chores write only when there is something new to record, so an idle stream uses no transaction
 * ids.  Progress is published last: whoever waits for it then finds the rest in place.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "storage/ipc.h"

#include "catalog/history.h"
#include "catalog/locks.h"
#include "catalog/progress.h"
#include "stream/condition.h"
#include "stream/crashes.h"
#include "stream/session.h"
#include "stream/sla.h"
#include "stream/watermark.h"
#include "worker/chores.h"
#include "worker/lane.h"

/* A mirrored offset may go astray unnoticed, and Kafka forgets those that are not renewed. */
#define MIRROR_INTERVAL (10 * USECS_PER_SEC)

/* The longest that a worker which is leaving waits for Kafka to take its last offsets. */
#define LAST_MIRROR_MS 500

typedef struct Recorded
{
	TimestampTz caught_up_to;
	bool drained;
	int64 commits; /* of the live batch, when caught_up_to last moved */
	int64 saved_commits;
	TimestampTz saved_at; /* the statistics; 0 if they may hold what an earlier worker left */
	int64 mirrored_commits;
	TimestampTz mirrored_at;
	bool announcing; /* in a transaction that has not committed */
} Recorded;

static Recorded recorded;

bool
chores_are_urgent(const Intake *intake)
{
	return intake->horizon.caught_up_to != recorded.caught_up_to ||
		   intake->horizon.drained != recorded.drained;
}

static void
record_progress(const Intake *intake)
{
	const Stream *stream = intake->stream;
	TimestampTz before = condition_caught_up_to(stream);
	TimestampTz after =
		condition_caught_up_with(stream, intake->lane, intake->horizon.caught_up_to);

	/* A breach that ends now, after a long batch, would otherwise go unrecorded. */
	if (before != after)
		sla_record(stream, before);
	sla_record(stream, after);
	if (intake->live->commits != recorded.commits)
		progress_raise_caught_up_to(stream, after);
	watermark_raise(stream, false);
}

/* An error is recorded once for as long as its first sentence stays the same. */
static void
announce(const Stream *stream, StreamState state, const Reason *reason)
{
	uint32 mark = 1;

	if (state == STREAM_RETRYING)
	{
		const char *end = strstr(reason->text, ". ");

		mark = 2 | hash_bytes((const unsigned char *) reason->text,
							  (int) (end ? (size_t) (end - reason->text) : strlen(reason->text)));
	}
	else if (state != STREAM_RUNNING)
		return;
	if (lane_swap_announced(mark) == mark)
		return;
	recorded.announcing = true;
	history_announce(stream, state, state == STREAM_RETRYING ? reason : NULL);
}

static void
mirror_offsets(const Intake *intake, TimestampTz now)
{
	if (intake->live->commits == recorded.mirrored_commits &&
		now - recorded.mirrored_at < MIRROR_INTERVAL)
		return;
	intake_mirror_offsets(intake, 0);
	recorded.mirrored_commits = intake->live->commits;
	recorded.mirrored_at = now;
}

/* Or Kafka's tools would show a lag for as long as the stream is stopped. */
static void
mirror_last_offsets(int status, Datum arg)
{
	const Intake *intake = (const Intake *) DatumGetPointer(arg);

	if (intake->live->commits > 0)
		intake_mirror_offsets(intake, LAST_MIRROR_MS);
}

void
chores_begin(const Intake *intake)
{
	before_shmem_exit(mirror_last_offsets, PointerGetDatum(intake));
}

void
chores_run(const Intake *intake)
{
	const Stream *stream = intake->stream;
	const Horizon *horizon = &intake->horizon;
	int64 commits = intake->live->commits;
	bool first = recorded.saved_at == 0;
	TimestampTz now = GetCurrentTimestamp();
	const Condition *condition;

	mirror_offsets(intake, now);
	session_begin(stream);
	locks_fence(stream);
	if (first)
		statistics_recall(&stream->key, progress_verdicts(stream));
	record_progress(intake);
	if (first || commits != recorded.saved_commits)
		progress_save_statistics(stream, recorded.saved_at);

	/* What was announced in a transaction that failed has to be announced again. */
	if (recorded.announcing)
		(void) lane_swap_announced(0);

	/* The process that had the lane could not record what it died of. */
	if (first && lane_inherited_trouble() != NULL)
		announce(stream, STREAM_RETRYING, lane_inherited_trouble());
	condition = condition_of(stream);
	announce(stream, condition->state, &condition->reason);
	session_commit();

	recorded.announcing = false;
	if (first || commits != recorded.saved_commits)
		recorded.saved_at = now;
	recorded.saved_commits = commits;
	if (horizon->caught_up_to != recorded.caught_up_to)
	{
		recorded.commits = commits;
		crashes_note_caught_up();
	}
	recorded.caught_up_to = horizon->caught_up_to;
	recorded.drained = horizon->drained;
	lane_publish_progress(horizon);
}
