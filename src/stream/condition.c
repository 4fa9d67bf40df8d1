/*
 * A stream is as well off as the worst of its lanes.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "base/settings.h"
#include "catalog/locks.h"
#include "stream/condition.h"

/* A slot is free only some time after its process has gone. */
#define STARVING_AFTER_MS 500

static void
set_condition(Condition *condition, StreamState state, int sqlstate, const char *reason)
{
	condition->state = state;
	reason_set(&condition->reason, sqlstate, reason, NULL);
}

static void
note_starving(Condition *condition, TimestampTz since)
{
	if (since != 0 && TimestampDifferenceExceeds(since, GetCurrentTimestamp(), STARVING_AFTER_MS))
		set_condition(
			condition, STREAM_RETRYING, ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
			"there is no free background worker slot. Raise max_worker_processes, or use fewer workers.");
}

/* Of equals, one that skip_event can act on, or else one that has something to say. */
static bool
is_worse(const Lane *lane, const Condition *condition)
{
	if (lane->state != condition->state)
		return lane->state > condition->state;
	return condition->reason.stuck_on.topic[0] == '\0' &&
		   (lane->reason.stuck_on.topic[0] != '\0' || condition->reason.text[0] == '\0');
}

static void
read_lanes(Condition *condition, const SharedStream *shared)
{
	const Lane *lanes = registry_lanes(shared);

	condition->drained = true;
	for (const Lane *lane = lanes; lane < lanes + shared->lane_count; lane++)
	{
		if (is_worse(lane, condition))
		{
			condition->state = lane->state;
			condition->reason = lane->reason;
		}
		condition->drained &= lane->drained;
		if (lane->open_transaction.topic[0] != '\0')
			condition->open_transaction = lane->open_transaction;
	}
	for (const Lane *lane = lanes; lane < lanes + shared->lane_count; lane++)
		note_starving(condition, lane->starving_since);
}

static const char *
why_nothing_runs(void)
{
	if (RecoveryInProgress())
		return "this server is a standby. The stream runs here once it is promoted.";
	if (registry == NULL)
		return "event_ingest is not preloaded. Add it to shared_preload_libraries and restart the server.";
	if (!setting_enabled)
		return "event_ingest.enabled is off. Turn it on and reload the configuration.";
	return NULL;
}

/* Its workers can commit nothing more, though they may not have noticed yet. */
static bool
is_abandoned(const Stream *stream)
{
	return stream->draining && !locks_is_attended(stream);
}

Condition *
condition_of(const Stream *stream)
{
	Condition *condition = palloc0(sizeof(Condition));
	const char *obstacle = why_nothing_runs();
	const SharedStream *shared;

	if (stream->failure != NULL)
		*condition = (Condition) {STREAM_FAILED, *stream->failure};
	else if (stream->started && obstacle != NULL)
		set_condition(condition, STREAM_STOPPED, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
					  obstacle);
	else if (stream->started && !is_abandoned(stream))
	{
		registry_lock(LW_SHARED);
		shared = registry_find_current(&stream->key, stream->generation);
		if (shared != NULL)
			read_lanes(condition, shared);
		else
		{
			condition->state = STREAM_STARTING;
			note_starving(condition, registry->probes_starving_since);
		}
		registry_unlock();
	}
	return condition;
}

TimestampTz
condition_caught_up_with(const Stream *stream, int lane, TimestampTz time)
{
	const SharedStream *shared;
	TimestampTz least = DT_NOEND;

	if (registry == NULL)
		return stream->caught_up_to;
	registry_lock(LW_SHARED);
	shared = registry_find_current(&stream->key, stream->generation);
	for (int i = 0; shared != NULL && i < shared->lane_count; i++)
		least = Min(least, Max(registry_lanes(shared)[i].caught_up_to, i == lane ? time : 0));
	registry_unlock();
	return shared == NULL || least == 0 ? stream->caught_up_to : Max(least, stream->caught_up_to);
}

TimestampTz
condition_caught_up_to(const Stream *stream)
{
	return condition_caught_up_with(stream, -1, 0);
}
