/*
 * The watermark moves in transactions of its own, after the batches that justify it, so that no
 * batch sees a value that depends on itself and workers do not queue on one row.
 *
 * Each worker surveys all the partitions and can read all their offsets, so any can raise it alone.
 * A time counts only if its event is older than the survey: otherwise another partition may have
 * got a backlog, with earlier events, that the survey did not see.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "catalog/offsets.h"
#include "catalog/progress.h"
#include "stream/condition.h"
#include "stream/watermark.h"

typedef struct PartitionTimes
{
	TimestampTz floor;		   /* the least among those with a backlog, or DT_NOEND */
	TimestampTz surveyed_peak; /* the greatest among those that have not passed the survey */
	TimestampTz peak;		   /* the greatest of all */
} PartitionTimes;

static Survey latest;

void
watermark_note_survey(const Survey *survey)
{
	static MemoryContext context;

	if (context == NULL)
		context = AllocSetContextCreate(TopMemoryContext, "watermark", ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(context);
	latest.count = 0; /* should the copy fail */
	latest = *kafka_survey_copy(survey, context);
}

static PartitionTimes
read_times(const Stream *stream)
{
	PartitionTimes times = {DT_NOEND, DT_NOBEGIN, DT_NOBEGIN};
	Positions positions = offsets_load(stream);

	for (int i = 0; i < latest.count; i++)
	{
		const PartitionBounds *bounds = &latest.partitions[i];
		const Position *position = offsets_find(&positions, bounds->topic, bounds->partition);

		/* It belongs to another shard. */
		if (position == NULL)
			continue;
		if (position->next < bounds->end)
			times.floor = Min(times.floor, position->event_time);
		if (position->next <= bounds->end)
			times.surveyed_peak = Max(times.surveyed_peak, position->event_time);
		times.peak = Max(times.peak, position->event_time);
	}
	return times;
}

/* A busy partition is always past the survey, so its time is kept until there has been another. */
static TimestampTz
confirmed_peak(const PartitionTimes *times)
{
	static TimestampTz confirmed = DT_NOBEGIN;
	static TimestampTz pending = DT_NOBEGIN;
	static TimestampTz pending_since = DT_NOBEGIN;

	if (latest.asked_at > pending_since)
	{
		confirmed = pending;
		pending = times->peak;
		pending_since = GetCurrentTimestamp();
	}
	return Max(confirmed, times->surveyed_peak);
}

void
watermark_raise(const Stream *stream, bool follow_clock)
{
	PartitionTimes times = read_times(stream);
	TimestampTz time = confirmed_peak(&times);

	if (times.floor != DT_NOEND)
		time = times.floor;
	else if (follow_clock)
		time = Max(time, condition_caught_up_to(stream));
	if (time != DT_NOBEGIN && IS_VALID_TIMESTAMP(time - stream->allowed_lateness))
		progress_raise_watermark(stream, time - stream->allowed_lateness);
}
