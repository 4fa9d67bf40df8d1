/*
 * When a broken pipeline shows before its rejections have been committed, none of them is.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "base/errors.h"
#include "stream/rejects.h"
#include "stream/source_table.h"

static int
admit_until_rejection(Batch *batch, const Slice *slice)
{
	const Rejection *rejection = decoded_rejection(slice->decoded, slice->from);
	int end = slice->from;

	if (rejection != NULL)
	{
		batch->blame = (Blame) {true, slice->from, rejection->sqlstate};
		ereport(
			ERROR, errcode(ERRCODE_STREAM_NEEDS_DECISION), errmsg_internal("%s", rejection->cause),
			errhint(
				"on_error is 'stop': correct the cause or skip the event, then call start_stream."));
	}
	while (end < slice->to && decoded_rejection(slice->decoded, end) == NULL)
		end++;
	return end;
}

void
rejects_keep_holding(Batch *batch)
{
	const RejectWindow *window = batch->window;

	batch->blame = (Blame) {true, batch->done, window->held_sqlstate};
	ereport(
		ERROR, errcode(ERRCODE_DATA_EXCEPTION),
		errmsg("too many events are rejected: more than %g%% of %d in a row",
			   batch->stream->max_reject_ratio * 100, REJECT_WINDOW),
		errdetail_internal("The first: %s", window->held_cause),
		errhint(
			"Correct the topic table or the SQL, or raise max_reject_ratio with alter_stream."));
}

static void
hold(Batch *batch, const Slice *slice, const int64 *numbers, int count)
{
	RejectWindow *window = batch->window;
	const Rejection *first = decoded_rejection(slice->decoded, slice->from);

	window->held_count = Min(count, REJECT_WINDOW);
	for (int i = 0; i < window->held_count; i++)
		window->held[i] = (int) (numbers[i] - window->next_number);
	strlcpy(window->held_cause, first->cause,
			pg_mbcliplen(first->cause, (int) strlen(first->cause), sizeof(window->held_cause) - 1) +
				1);
	window->held_sqlstate = first->sqlstate;
	rejects_keep_holding(batch);
}

static int
admit_within_ratio(Batch *batch, const Slice *slice)
{
	const RejectWindow *window = batch->window;
	int allowed = (int) (batch->stream->max_reject_ratio * REJECT_WINDOW + 1e-6);
	int horizon = Min(slice->decoded->to, slice->to + REJECT_WINDOW);
	int64 *numbers = palloc((window->count + slice->decoded->rejected) * sizeof(int64));
	int count = window->count;

	memcpy(numbers, window->rejected, count * sizeof(int64));
	for (int i = slice->from; i < horizon; i++)
	{
		int oldest = count - allowed;
		int end;

		if (decoded_rejection(slice->decoded, i) == NULL)
			continue;
		numbers[count++] = window->next_number + i - slice->from;
		if (oldest < 0 || numbers[count - 1] - numbers[oldest] >= REJECT_WINDOW)
			continue;

		oldest = Max(oldest, window->count);
		end = slice->from + (int) (numbers[oldest] - window->next_number);
		if (end == slice->from)
			hold(batch, slice, &numbers[oldest], count - oldest);
		return Min(end, slice->to);
	}
	return slice->to;
}

int
rejects_admit(Batch *batch, const Slice *slice, const TopicTable *table)
{
	const Stream *stream = batch->stream;

	if (batch->window == NULL || slice->decoded->rejected == 0)
		return slice->to;
	if (stream->on_error ? strcmp(stream->on_error, "stop") == 0
						 : source_table_needs_order(stream, table))
		return admit_until_rejection(batch, slice);
	return admit_within_ratio(batch, slice);
}

void
rejects_record(Batch *batch, const Slice *slice)
{
	RejectWindow *window = batch->window;
	int64 next_number;
	int kept = 0;

	if (window == NULL)
		return;
	next_number = window->next_number + slice->to - slice->from;
	for (int i = 0; i < window->count; i++)
		if (window->rejected[i] >= next_number - REJECT_WINDOW)
			window->rejected[kept++] = window->rejected[i];
	for (int i = Max(slice->from, slice->to - REJECT_WINDOW); i < slice->to; i++)
		if (decoded_rejection(slice->decoded, i) != NULL)
			window->rejected[kept++] = window->next_number + i - slice->from;
	window->count = kept;
	window->next_number = next_number;
}

int
rejects_pick_held(Batch *batch)
{
	RejectWindow *window = batch->window;

	if (window == NULL || window->held_count == 0)
		return -1;
	return batch->done + window->held[window->rechecks++ % window->held_count];
}

void
rejects_forgive(Batch *batch)
{
	batch->window->count = batch->window->held_count = 0;
}
