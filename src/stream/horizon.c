/*
 * All that was published before a survey began is below the high watermarks that it found.  Those
 * include open transactions, so the worker is not caught up until these have ended.
 */
#include "postgres.h"

#include "stream/horizon.h"
#include "stream/positions.h"
#include "stream/watermark.h"

#define MAX_CHECKPOINTS 64

typedef struct Checkpoint
{
	TimestampTz asked_at;
	int64 high_watermarks[FLEXIBLE_ARRAY_MEMBER]; /* of each feed */
} Checkpoint;

static void
drop_checkpoint(Horizon *horizon, int index)
{
	pfree(list_nth(horizon->checkpoints, index));
	horizon->checkpoints = list_delete_nth_cell(horizon->checkpoints, index);
}

static TimestampTz
checkpoint_time(const Horizon *horizon, int index)
{
	return ((const Checkpoint *) list_nth(horizon->checkpoints, index))->asked_at;
}

/* Staleness is overstated by the gap between two checkpoints, so the gaps are kept even. */
static int
most_dispensable(const Horizon *horizon)
{
	int64 least_gap = PG_INT64_MAX;
	int choice = 1;

	for (int i = 1; i < list_length(horizon->checkpoints) - 1; i++)
	{
		int64 gap = checkpoint_time(horizon, i + 1) - checkpoint_time(horizon, i - 1);

		if (gap < least_gap)
		{
			least_gap = gap;
			choice = i;
		}
	}
	return choice;
}

void
horizon_add_survey(Horizon *horizon, Live *live, const Survey *survey)
{
	Checkpoint *checkpoint = palloc(sizeof(Checkpoint) + live->feed_count * sizeof(int64));

	checkpoint->asked_at = survey->asked_at;
	horizon->open_transaction.topic[0] = '\0';
	for (int i = 0; i < live->feed_count; i++)
	{
		Feed *feed = &live->feeds[i];
		const PartitionBounds *bounds =
			positions_bounds(survey, feed->position.topic, feed->position.partition);

		feed->end = Min(bounds->end, live->ranges[i].end);
		checkpoint->high_watermarks[i] = bounds->high_watermark;
		if (feed->position.next == bounds->end && bounds->end < bounds->high_watermark)
		{
			horizon->open_transaction = (EventAddress) {"", bounds->partition, bounds->end};
			strlcpy(horizon->open_transaction.topic, bounds->topic,
					sizeof(horizon->open_transaction.topic));
		}
	}

	if (list_length(horizon->checkpoints) == MAX_CHECKPOINTS)
		drop_checkpoint(horizon, most_dispensable(horizon));
	horizon->checkpoints = lappend(horizon->checkpoints, checkpoint);
	horizon->surveyed_at = survey->asked_at;
	horizon->revision++;
	watermark_note_survey(survey);
}

static bool
is_reached(const Checkpoint *checkpoint, const Live *live)
{
	for (int i = 0; i < live->feed_count; i++)
		if (live->feeds[i].position.next < checkpoint->high_watermarks[i])
			return false;
	return true;
}

void
horizon_update(Horizon *horizon, const Live *live)
{
	bool drained = true;

	while (horizon->checkpoints != NIL && is_reached(linitial(horizon->checkpoints), live))
	{
		horizon->caught_up_to = checkpoint_time(horizon, 0);
		drop_checkpoint(horizon, 0);
	}
	for (int i = 0; i < live->feed_count; i++)
		drained &= live->feeds[i].position.next >= live->ranges[i].end;
	horizon->drained = drained;
}
