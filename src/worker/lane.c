/*
 * While a lane has a process, the launcher neither renews nor removes it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/ipc.h"

#include "stream/attempt.h"
#include "worker/lane.h"
#include "worker/trouble.h"

/* A process that ends by itself sooner than this is not started again at once. */
#define SHORT_LIFE_MS 1000

static Assignment mine;
static bool taken;
static Reason inherited_trouble;
static TimestampTz taken_at;
static Reason last_words;
static emit_log_hook_type previous_log_hook;

/* Returns with the registry locked. */
static Lane *
lock_lane(void)
{
	registry_lock(LW_EXCLUSIVE);
	return &registry_lanes(registry_find(&mine.key))[mine.lane];
}

/* Tasks log their errors as warnings, so an error that is logged as such ends the process. */
static void
remember_last_words(ErrorData *error)
{
	ErrorData cause = *error;

	if (error->elevel >= ERROR &&
		(attempt_blame_deadline(&cause) || error->sqlerrcode != ERRCODE_ADMIN_SHUTDOWN))
		trouble_describe(&last_words, &cause, attempt_cut_short(cause.sqlerrcode));
	if (previous_log_hook)
		previous_log_hook(error);
}

static void
vacate(int status, Datum arg)
{
	TimestampTz now = GetCurrentTimestamp();
	bool failed = last_words.text[0] != '\0';
	Lane *lane;

	LWLockReleaseAll();
	lane = lock_lane();
	lane->pid = 0;
	lane->latch = NULL;
	if (failed)
	{
		lane->state = STREAM_RETRYING;
		lane->reason = last_words;
	}
	else if (lane->state == STREAM_RUNNING)
		lane->state = STREAM_STARTING;

	if (failed || !TimestampDifferenceExceeds(taken_at, now, SHORT_LIFE_MS))
		lane->false_starts++;
	else
		lane->false_starts = 0;
	lane->launch_at = now + (lane->false_starts > 1 ? trouble_delay(lane->false_starts - 1) : 0);
	registry_wake_launcher();
	registry_unlock();
}

bool
lane_take(const Assignment *assignment)
{
	SharedStream *stream;

	registry_lock(LW_EXCLUSIVE);
	stream = registry_find_current(&assignment->key, assignment->generation);
	if (stream != NULL && stream->wanted && stream->generation == assignment->generation &&
		registry_lanes(stream)[assignment->lane].pid == 0)
	{
		Lane *lane = &registry_lanes(stream)[assignment->lane];

		statistics_prepare(stream);
		before_shmem_exit(vacate, 0);
		lane->pid = MyProcPid;
		lane->latch = MyLatch;
		if (lane->state == STREAM_RETRYING)
			inherited_trouble = lane->reason;
		mine = *assignment;
		taken = true;
	}
	registry_unlock();

	taken_at = GetCurrentTimestamp();
	previous_log_hook = emit_log_hook;
	emit_log_hook = remember_last_words;
	return taken;
}

const Reason *
lane_inherited_trouble(void)
{
	return inherited_trouble.text[0] != '\0' ? &inherited_trouble : NULL;
}

const Assignment *
lane_assignment(void)
{
	return taken ? &mine : NULL;
}

void
lane_renounce(void)
{
	SharedStream *stream;

	registry_lock(LW_EXCLUSIVE);
	stream = registry_find(&mine.key);
	if (stream->generation == mine.generation)
		stream->wanted = false;
	registry_note_change(mine.key.database);
	registry_unlock();
}

TimestampTz
lane_poked_at(void)
{
	TimestampTz poked_at;

	registry_lock(LW_SHARED);
	poked_at = registry_find(&mine.key)->poked_at;
	registry_unlock();
	return poked_at;
}

void
lane_publish_state(StreamState state, const Reason *reason)
{
	Lane *lane = lock_lane();

	lane->state = state;
	if (reason != NULL)
		lane->reason = *reason;
	else
		reason_set(&lane->reason, 0, "", NULL);
	if (state == STREAM_RUNNING)
		lane->false_starts = 0;
	registry_unlock();
}

void
lane_publish_ends(const Live *live)
{
	Lane *lane = lock_lane();
	PartitionEnd *ends;

	if (lane->end_count != live->feed_count)
	{
		dsa_pointer room = registry_allocate(live->feed_count * sizeof(PartitionEnd));

		registry_free(lane->ends);
		lane->ends = room;
		lane->end_count = live->feed_count;
	}
	ends = registry_address(lane->ends);
	for (int i = 0; i < live->feed_count; i++)
	{
		const Feed *feed = &live->feeds[i];

		ends[i] = (PartitionEnd) {registry_topic_hash(feed->position.topic),
								  feed->position.partition, Max(feed->end, live->ranges[i].next)};
	}
	registry_unlock();
}

void
lane_publish_progress(const Horizon *horizon)
{
	Lane *lane = lock_lane();

	lane->caught_up_to = Max(lane->caught_up_to, horizon->caught_up_to);
	lane->drained = horizon->drained;
	lane->open_transaction = horizon->open_transaction;
	registry_unlock();
}

uint32
lane_swap_announced(uint32 mark)
{
	SharedStream *stream;
	uint32 before;

	registry_lock(LW_EXCLUSIVE);
	stream = registry_find(&mine.key);
	before = stream->announced;
	stream->announced = mark;
	registry_unlock();
	return before;
}
