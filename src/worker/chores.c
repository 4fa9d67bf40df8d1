/*
 * Chores write only when there is something new to record, so an idle stream uses no transaction
 * ids.  Progress is published last: whoever waits for it then finds the rest in place.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"

#include "catalog/history.h"
#include "catalog/locks.h"
#include "catalog/progress.h"
#include "stream/condition.h"
#include "stream/crashes.h"
#include "stream/session.h"
#include "stream/watermark.h"
#include "worker/chores.h"
#include "worker/lane.h"

/* A mirrored offset may go astray unnoticed, and Kafka forgets those that are not renewed. */
#define MIRROR_INTERVAL (10 * USECS_PER_SEC)

/* Until all its workers have asked the broker, a stream looks staler than it is. */
#define GRACE_AT_START (3 * USECS_PER_SEC)

typedef struct Recorded
{
	TimestampTz caught_up_to;
	bool drained;
	int64 commits; /* of the live batch, when caught_up_to last moved */
	TimestampTz latency_minute;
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
watch_sla(const Stream *stream, TimestampTz caught_up_to, TimestampTz now)
{
	int64 staleness = now - (caught_up_to == DT_NOBEGIN ? MyStartTimestamp : caught_up_to);
	bool breached = staleness > stream->sla;

	if ((breached || caught_up_to != DT_NOBEGIN) && progress_set_sla_breached(stream, breached))
		history_add(stream, breached ? "sla_breached" : "sla_recovered",
					psprintf("staleness is %.3f s, and sla is %.10g s",
							 (double) staleness / USECS_PER_SEC,
							 (double) stream->sla / USECS_PER_SEC),
					NULL);
}

static void
record_progress(const Intake *intake, TimestampTz now)
{
	const Stream *stream = intake->stream;
	bool had_events = intake->live->commits != recorded.commits;
	TimestampTz caught_up_to =
		condition_caught_up_with(stream, intake->lane, intake->horizon.caught_up_to);

	/* A breach that ends now, after a stop or a long batch, would otherwise go unrecorded. */
	if (had_events)
		watch_sla(stream, condition_caught_up_to(stream), now);
	if (had_events || now - MyStartTimestamp > GRACE_AT_START)
		watch_sla(stream, caught_up_to, now);
	if (had_events)
		progress_raise_caught_up_to(stream, caught_up_to);
	watermark_raise(stream, false);
}

/* An error is recorded once for as long as its first sentence stays the same. */
static void
announce(const Stream *stream)
{
	const Condition *condition = condition_of(stream);
	const Reason *reason = condition->state == STREAM_RETRYING ? &condition->reason : NULL;
	uint32 mark = 1;

	if (reason != NULL)
	{
		const char *end = strstr(reason->text, ". ");

		mark = 2 | hash_bytes((const unsigned char *) reason->text,
							  (int) (end ? (size_t) (end - reason->text) : strlen(reason->text)));
	}
	else if (condition->state != STREAM_RUNNING)
		return;
	recorded.announcing |= lane_swap_announced(mark) != mark;
	if (recorded.announcing)
		history_announce(stream, condition->state, reason);
}

static void
mirror_offsets(const Intake *intake, TimestampTz now)
{
	if (intake->live->commits == recorded.mirrored_commits &&
		now - recorded.mirrored_at < MIRROR_INTERVAL)
		return;
	intake_mirror_offsets(intake);
	recorded.mirrored_commits = intake->live->commits;
	recorded.mirrored_at = now;
}

void
chores_run(const Intake *intake)
{
	const Stream *stream = intake->stream;
	const Horizon *horizon = &intake->horizon;
	TimestampTz now = GetCurrentTimestamp();
	TimestampTz minute = now - now % USECS_PER_MINUTE;

	mirror_offsets(intake, now);
	session_begin(stream);
	locks_fence(stream);
	record_progress(intake, now);
	if (intake->lane == 0 && recorded.latency_minute != 0 && minute != recorded.latency_minute)
		progress_save_latency(stream, recorded.latency_minute);
	announce(stream);
	session_commit();

	recorded.announcing = false;
	if (horizon->caught_up_to != recorded.caught_up_to)
	{
		recorded.commits = intake->live->commits;
		crashes_note_progress(BATCH_LIVE, 0);
	}
	recorded.caught_up_to = horizon->caught_up_to;
	recorded.drained = horizon->drained;
	recorded.latency_minute = minute;
	lane_publish_progress(horizon);
}
