/*
 * The search for a bad event.  After a failure that may be an event's fault, what comes before the
 * suspect is committed, or the first half if there is no suspect, until one message fails alone.
 * Its dead letter is committed with the slice that follows it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "base/errors.h"
#include "stream/crashes.h"
#include "stream/isolate.h"
#include "stream/rejects.h"
#include "stream/verdict.h"

#define TURN_MS 1000 /* the worker has other things to do */
#define LEAST_LIMIT_AFTER_CULPRIT 16

typedef struct Search
{
	Batch *batch;
	Decoded *decoded;

	/* While failing_end is above the batch's done, something before it has failed. */
	int failing_end;
	int suspect; /* or -1 */
	int sqlstate;
	int accused; /* has failed alone, and no excuse was found; or -1 */
	int largest_success;
} Search;

static int
first_not_rejected(const Search *search)
{
	int first = search->batch->done;

	while (decoded_rejection(search->decoded, first) != NULL)
		first++;
	return first;
}

static bool
is_searching(const Search *search)
{
	return search->failing_end > search->batch->done;
}

static bool
turn_is_over(const Batch *batch)
{
	return TimestampDifferenceExceeds(batch->started_at, GetCurrentTimestamp(), TURN_MS);
}

static int
choose_end(const Search *search)
{
	const Batch *batch = search->batch;
	int first = first_not_rejected(search);
	int size = crashes_call_for_care(batch->kind) ? 1 : batch->pace.limit;

	/* Rejections in a row are held back for as long as they may turn out to be too many. */
	if (first - batch->done > REJECT_WINDOW ||
		(first > batch->done && batch->window == NULL && turn_is_over(batch)))
		return first;
	if (is_searching(search))
		size =
			search->suspect >= first ? search->suspect - first : (search->failing_end - first) / 2;
	return Min(first + Max(size, 1), batch->count);
}

static void
end_search(Search *search)
{
	*search = (Search) {search->batch, search->decoded, .suspect = -1, .accused = -1};
}

static void
lower_ceiling(Pace *pace, int size)
{
	pace->ceiling = Max(size, 1);
	pace->limit = Min(pace->limit, pace->ceiling);
}

static void
note_success(Search *search, const Slice *slice)
{
	Pace *pace = &search->batch->pace;
	int most = search->batch->stream->max_batch_events;
	int size = slice->to - slice->from;

	pace->since_culprit += size;
	search->accused = -1;
	search->batch->least_full = 0;
	if (search->failing_end == 0)
	{
		if (size >= pace->ceiling)
			pace->ceiling = Min(pace->ceiling + pace->ceiling / 8 + 1, most);
		pace->limit = Min(2 * pace->limit, pace->ceiling);
		return;
	}

	search->largest_success = Max(search->largest_success, size);
	if (is_searching(search))
		return;

	/* Each part went through, so they fail only together, and it will happen again. */
	lower_ceiling(pace, search->largest_success);
	if (search->sqlstate == ERRCODE_CARDINALITY_VIOLATION)
		pace->crowded_at = slice->committed_at;
	end_search(search);
}

static void
give_up(Search *search, const Attempt *attempt)
{
	Batch *batch = search->batch;
	const Slice *slice = &attempt->slice;
	int sqlstate = attempt->error->sqlerrcode;

	if (batch->stream->workers > 1 && attempt->phase == PHASE_SQL &&
		(sqlstate == ERRCODE_T_R_DEADLOCK_DETECTED ||
		 (sqlstate == ERRCODE_LOCK_NOT_AVAILABLE && attempt->saw_event)))
		attempt_take_turns(batch->stream);

	/* A large batch that fails late leaves many dead rows each time. */
	if (attempt->phase != PHASE_ADMIT && sqlstate != ERRCODE_STREAM_BEING_CHANGED)
		batch->pace.limit = 1;
	if (slice->to - slice->from > 1 &&
		(sqlstate == ERRCODE_QUERY_CANCELED || sqlstate == ERRCODE_OUT_OF_MEMORY ||
		 sqlstate == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED))
		lower_ceiling(&batch->pace, (slice->to - slice->from) / 2);

	attempt_blame_events(batch, attempt, sqlstate);
	ReThrowError(attempt->error);
}

/* This comes between the two failures, or trouble that ended just now would leave no excuse. */
static void
accuse(Search *search, const Attempt *attempt, int message)
{
	const Attempt *obstacle = verdict_acquit(search->batch, attempt, message);

	if (obstacle != NULL)
		give_up(search, obstacle);
	search->accused = message;
}

static void
convict(Search *search, const Attempt *attempt)
{
	Pace *pace = &search->batch->pace;

	decoded_reject(search->decoded, search->accused, attempt->error);

	/* What precedes a bad event in its slice is done twice, so expect the next at this distance. */
	pace->limit = (int) Min(Max(2 * pace->since_culprit, LEAST_LIMIT_AFTER_CULPRIT), pace->ceiling);
	pace->since_culprit = 0;
	end_search(search);
}

static void
note_failure(Search *search, const Attempt *attempt)
{
	int first = first_not_rejected(search);
	bool alone = attempt->slice.to == first + 1;
	bool suspect_misled = attempt->slice.to == search->suspect;

	if (!verdict_may_be_an_event(attempt))
		give_up(search, attempt);
	if (alone && search->accused == first)
	{
		convict(search, attempt);
		return;
	}
	if (alone)
		accuse(search, attempt, first);
	search->suspect = suspect_misled ? -1 : attempt->suspect;
	search->failing_end = search->suspect >= 0 ? search->suspect + 1 : attempt->slice.to;
	search->sqlstate = attempt->error->sqlerrcode;
}

/* Finding too many rejections again would take thousands of transactions, so one stands for all. */
static void
recheck_held(Search *search)
{
	Batch *batch = search->batch;
	int message = rejects_pick_held(batch);
	const Attempt *trial;
	bool undecodable;

	if (message < 0)
		return;
	trial = verdict_try(batch, message, &undecodable);
	if (trial->error != NULL && !verdict_may_be_an_event(trial))
		give_up(search, trial);
	if (trial->error != NULL || undecodable)
		rejects_keep_holding(batch);
	rejects_forgive(batch);
}

void
isolate_run(Batch *batch)
{
	Search search = {batch, decoded_create(), .suspect = -1, .accused = -1};

	batch->started_at = GetCurrentTimestamp();
	recheck_held(&search);
	for (;;)
	{
		Attempt attempt = {{batch->done, choose_end(&search), search.decoded}};

		CHECK_FOR_INTERRUPTS();
		attempt_run(batch, &attempt);
		if (attempt.error != NULL)
		{
			note_failure(&search, &attempt);
			continue;
		}
		note_success(&search, &attempt.slice);
		if (batch->done == batch->count || (!is_searching(&search) && turn_is_over(batch)))
			return;
	}
}
