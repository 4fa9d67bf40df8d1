/*
 * The watermark moves in transactions of its own, after the batches that justify it, so that no
 * batch sees a value that depends on itself and workers do not queue on one row.
 */
#include "postgres.h"

#include "catalog/progress.h"
#include "stream/condition.h"
#include "stream/watermark.h"

/* A lane whose survey is this much older than another's may have a backlog that it has not seen. */
#define STALE_AFTER (250 * 1000)

static LaneTimes
combine_lanes(const SharedStream *shared)
{
	const Lane *lanes = registry_lanes(shared);
	LaneTimes times = {DT_NOEND, DT_NOBEGIN};
	TimestampTz newest = 0;

	for (int i = 0; i < shared->lane_count; i++)
		newest = Max(newest, lanes[i].surveyed_at);
	for (const Lane *lane = lanes; lane < lanes + shared->lane_count; lane++)
	{
		if (lane->surveyed_at == 0)
			return (LaneTimes) {DT_NOBEGIN, DT_NOBEGIN};
		times.floor = Min(times.floor, lane->times.floor);
		times.peak = Max(times.peak, lane->times.peak);
		if (lane->end_count > 0 && newest - lane->surveyed_at > STALE_AFTER)
			times.floor = Min(times.floor, lane->times.peak);
	}
	return times;
}

void
watermark_raise(const Stream *stream, bool follow_clock)
{
	LaneTimes times;
	TimestampTz time;

	registry_lock(LW_SHARED);
	times = combine_lanes(registry_find(&stream->key));
	registry_unlock();

	time = times.floor != DT_NOEND ? times.floor : times.peak;
	if (follow_clock && times.floor == DT_NOEND)
		time = Max(time, condition_caught_up_to(stream));
	if (time != DT_NOBEGIN && IS_VALID_TIMESTAMP(time - stream->allowed_lateness))
		progress_raise_watermark(stream, time - stream->allowed_lateness);
}
