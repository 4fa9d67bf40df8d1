/*
 * Statistics, in rings that are indexed by the clock.  A slot says which second or minute it
 * holds, so nothing has to expire it.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "shmem/statistics.h"

#define BATCHES_KEPT 200
#define RATE_SECONDS 10
#define LATENCY_MINUTES 6 /* five whole ones and the present one */

typedef struct Second
{
	int64 second;
	int64 events;
} Second;

typedef struct Minute
{
	TimestampTz minute;
	Histogram stages[LATENCY_STAGES];
} Minute;

typedef struct Statistics
{
	int64 batch_count;
	BatchRecord batches[BATCHES_KEPT];
	Second seconds[RATE_SECONDS];
	Minute minutes[LATENCY_MINUTES];
	TimestampTz busy_since; /* when events came again, after RATE_SECONDS without any */
	TimestampTz last_arrival;
	TimestampTz oldest_published;
	Verdicts verdicts;
} Statistics;

static const char *const stage_names[LATENCY_STAGES] = {
	"upstream", "broker", "buffer", "process", "commit", "total", "end_to_end"};

static Verdicts
append_verdicts(Verdicts earlier, uint32 rejects, int64 events)
{
	int added = (int) Min(events, RECENT_EVENTS);
	int count = Min(pg_leftmost_one_pos32(earlier | 1) + added, RECENT_EVENTS);
	uint32 lead = 1U << count;

	return (Verdicts) (lead | ((((uint32) earlier << added) | rejects) & (lead - 1)));
}

static void
record_arrivals(Statistics *statistics, const BatchRecord *batch, const Arrivals *arrivals)
{
	int64 second_number = batch->committed_at / USECS_PER_SEC;
	int64 minute_number = batch->committed_at / USECS_PER_MINUTE;
	Second *second = &statistics->seconds[second_number % RATE_SECONDS];
	Minute *minute = &statistics->minutes[minute_number % LATENCY_MINUTES];

	if (second->second != second_number)
		*second = (Second) {second_number, 0};
	second->events += batch->events;

	if (minute->minute != minute_number * USECS_PER_MINUTE)
	{
		memset(minute, 0, sizeof(Minute));
		minute->minute = minute_number * USECS_PER_MINUTE;
	}
	for (int stage = 0; stage < LATENCY_STAGES; stage++)
		histogram_merge(&minute->stages[stage], &arrivals->stages[stage]);

	if (batch->committed_at - statistics->last_arrival > RATE_SECONDS * USECS_PER_SEC)
		statistics->busy_since = arrivals->first_fetched_at;
	statistics->last_arrival = batch->committed_at;
	statistics->oldest_published = Min(statistics->oldest_published,
									   batch->committed_at - arrivals->stages[LATENCY_TOTAL].max);
	statistics->verdicts = append_verdicts(statistics->verdicts, arrivals->rejects, batch->events);
}

void
statistics_record(const StreamKey *key, const BatchRecord *batch, const Arrivals *arrivals)
{
	SharedStream *stream;
	Statistics *statistics;

	registry_lock(LW_EXCLUSIVE);
	stream = registry_find(key);
	statistics = registry_address(stream->statistics);
	statistics->batches[statistics->batch_count++ % BATCHES_KEPT] = *batch;
	if (arrivals != NULL)
		record_arrivals(statistics, batch, arrivals);
	registry_unlock();
}

void
statistics_prepare(SharedStream *stream)
{
	if (DsaPointerIsValid(stream->statistics))
		return;
	stream->statistics = registry_allocate(sizeof(Statistics));
	((Statistics *) registry_address(stream->statistics))->oldest_published = DT_NOEND;
}

void
statistics_recall(const StreamKey *key, Verdicts verdicts)
{
	Statistics *statistics;

	registry_lock(LW_EXCLUSIVE);
	statistics = registry_address(registry_find(key)->statistics);
	if (statistics->verdicts == VERDICTS_UNKNOWN)
		statistics->verdicts = verdicts;
	registry_unlock();
}

/* Returns with the registry locked, unless there are no statistics. */
static const Statistics *
lock_statistics(const StreamKey *key)
{
	const SharedStream *stream;

	if (registry == NULL)
		return NULL;
	registry_lock(LW_SHARED);
	stream = registry_find(key);
	if (stream != NULL && DsaPointerIsValid(stream->statistics))
		return registry_address(stream->statistics);
	registry_unlock();
	return NULL;
}

Activity
statistics_activity(const StreamKey *key)
{
	const Statistics *statistics = lock_statistics(key);
	TimestampTz now = GetCurrentTimestamp();
	int64 first_second = now / USECS_PER_SEC - RATE_SECONDS + 1;
	Activity activity = {.oldest_published = DT_NOEND};
	int64 events = 0;
	int64 span;

	if (statistics == NULL)
		return activity;
	for (int i = 0; i < RATE_SECONDS; i++)
		if (statistics->seconds[i].second >= first_second)
			events += statistics->seconds[i].events;
	span = Max(now - Max(first_second * USECS_PER_SEC, statistics->busy_since), USECS_PER_SEC);

	activity.events_per_second = (double) events * USECS_PER_SEC / (double) span;
	activity.last_arrival = statistics->last_arrival;
	activity.oldest_published = statistics->oldest_published;
	activity.verdicts = statistics->verdicts;
	registry_unlock();
	return activity;
}

List *
statistics_batches(const StreamKey *key)
{
	const Statistics *statistics = lock_statistics(key);
	List *batches = NIL;

	if (statistics == NULL)
		return NIL;
	for (int64 i = Max(statistics->batch_count - BATCHES_KEPT, 0); i < statistics->batch_count; i++)
	{
		BatchRecord *copy = palloc(sizeof(BatchRecord));

		*copy = statistics->batches[i % BATCHES_KEPT];
		batches = lappend(batches, copy);
	}
	registry_unlock();
	return batches;
}

static List *
append_summaries(List *summaries, const Minute *minute)
{
	for (int stage = 0; stage < LATENCY_STAGES; stage++)
	{
		const Histogram *histogram = &minute->stages[stage];
		LatencySummary *summary;

		if (histogram->total == 0)
			continue;
		summary = palloc(sizeof(LatencySummary));
		*summary = (LatencySummary) {minute->minute,
									 stage_names[stage],
									 histogram->total,
									 histogram_percentile_ms(histogram, 0.50),
									 histogram_percentile_ms(histogram, 0.95),
									 histogram_percentile_ms(histogram, 0.99),
									 histogram_percentile_ms(histogram, 1)};
		summaries = lappend(summaries, summary);
	}
	return summaries;
}

List *
statistics_latency(const StreamKey *key)
{
	Minute *sum = palloc0(sizeof(Minute));
	const Statistics *statistics = lock_statistics(key);

	if (statistics == NULL)
		return NIL;
	sum->minute = GetCurrentTimestamp() - LATENCY_MINUTES * USECS_PER_MINUTE;
	for (int i = 0; i < LATENCY_MINUTES; i++)
		for (int stage = 0; stage < LATENCY_STAGES; stage++)
			if (statistics->minutes[i].minute > sum->minute)
				histogram_merge(&sum->stages[stage], &statistics->minutes[i].stages[stage]);
	registry_unlock();
	return append_summaries(NIL, sum);
}

List *
statistics_latency_by_minute(const StreamKey *key, TimestampTz since)
{
	const Statistics *statistics = lock_statistics(key);
	List *summaries = NIL;

	if (statistics == NULL)
		return NIL;
	for (int i = 0; i < LATENCY_MINUTES; i++)
		if (statistics->minutes[i].minute + USECS_PER_MINUTE > since)
			summaries = append_summaries(summaries, &statistics->minutes[i]);
	registry_unlock();
	return summaries;
}
