/*
 * Messages are collected outside any transaction, and stay in librdkafka's buffers until they are
 * committed.  A batch that fails is kept, and filled up for the next try.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/memutils.h"

#include "stream/live.h"
#include "stream/positions.h"

#define FIRST_CAPACITY 1024
#define MESSAGES_PER_CLOCK_READING 256

/* No event is later than its message, nor a message later than its arrival. */
static TimestampTz
publication_time(const Live *live, int message)
{
	TimestampTz timestamp = live->batch.messages[message].timestamp;

	return timestamp == MESSAGE_NO_TIMESTAMP ? live->fetched_at[message]
											 : Min(timestamp, live->fetched_at[message]);
}

static TimestampTz
event_time(const Live *live, const Decoded *decoded, int message)
{
	TimestampTz published = publication_time(live, message);

	if (decoded_rejection(decoded, message) != NULL)
		return DT_NOBEGIN;
	if (decoded->event_times == NULL)
		return published;
	return Min(decoded->event_times[message - decoded->from], published);
}

static void
settle(Batch *batch, const Slice *slice)
{
	Live *live = (Live *) batch;
	Advance *moved = palloc(live->feed_count * sizeof(Advance));
	int moved_count = 0;

	for (Feed *feed = live->feeds; feed < live->feeds + live->feed_count; feed++)
		feed->advance = (Advance) {&feed->position, feed->position.next, feed->end,
								   feed->position.fingerprint, feed->position.event_time};

	/* Backwards, so that each feed's last message is met first. */
	for (int i = slice->to - 1; i >= slice->from; i--)
	{
		Advance *advance = &live->feeds[live->feed_of[i]].advance;
		TimestampTz time = event_time(live, slice->decoded, i);

		advance->event_time = Max(advance->event_time, time);
		if (advance->events++ > 0)
			continue;
		advance->next = batch->messages[i].offset + 1;
		advance->fingerprint = positions_fingerprint(&batch->messages[i]);
	}
	for (int i = slice->from; i < slice->to; i++)
		if (decoded_rejection(slice->decoded, i) != NULL)
			dead_letters_add(batch->stream, &live->feeds[live->feed_of[i]].position,
							 &batch->messages[i], decoded_rejection(slice->decoded, i));

	for (int i = 0; i < live->feed_count; i++)
	{
		Feed *feed = &live->feeds[i];

		/* With nothing left behind, it can pass the holes that the reader has passed. */
		if (feed->advance.events == feed->pending)
			feed->advance.next = live->ranges[i].next;
		feed->advance.end = Max(feed->end, live->ranges[i].next);
		if (feed->advance.next != feed->position.next)
			moved[moved_count++] = feed->advance;
	}
	offsets_advance(batch->stream, moved, moved_count, slice->rows_written);
}

/* By the producer's own clock, which may be ahead of ours.  Negative if the event has no time. */
static int64
upstream_delay(const Live *live, const Decoded *decoded, int message)
{
	TimestampTz published = live->batch.messages[message].timestamp;
	TimestampTz happened = decoded->event_times[message - decoded->from];
	int64 delay;

	if (TIMESTAMP_NOT_FINITE(happened) || decoded_rejection(decoded, message) != NULL)
		return -1;
	if (published == MESSAGE_NO_TIMESTAMP)
		published = live->fetched_at[message];
	if (happened >= published)
		return 0;
	return pg_sub_s64_overflow(published, happened, &delay) ? HISTOGRAM_MOST
															: Min(delay, HISTOGRAM_MOST);
}

static const Arrivals *
measure(const Live *live, const Slice *slice)
{
	static Arrivals arrivals;
	Histogram *stages = arrivals.stages;
	TimestampTz started_at = live->batch.started_at;

	memset(&arrivals, 0, sizeof(arrivals));
	if (slice->from == slice->to)
		return &arrivals;
	arrivals.first_fetched_at = live->fetched_at[slice->from];
	for (int i = Max(slice->from, slice->to - RECENT_EVENTS); i < slice->to; i++)
		arrivals.rejects = (arrivals.rejects << 1) | (decoded_rejection(slice->decoded, i) != NULL);

	histogram_add(&stages[LATENCY_PROCESS], slice->ran_at - started_at, slice->to - slice->from);
	histogram_add(&stages[LATENCY_COMMIT], slice->committed_at - slice->ran_at,
				  slice->to - slice->from);
	for (int i = slice->from; i < slice->to; i++)
	{
		TimestampTz published = publication_time(live, i);
		int64 total = slice->committed_at - published;
		int64 upstream = slice->decoded->event_times ? upstream_delay(live, slice->decoded, i) : -1;

		histogram_add(&stages[LATENCY_BROKER], live->fetched_at[i] - published, 1);
		histogram_add(&stages[LATENCY_BUFFER], started_at - live->fetched_at[i], 1);
		histogram_add(&stages[LATENCY_TOTAL], total, 1);
		if (upstream < 0)
			continue;
		histogram_add(&stages[LATENCY_UPSTREAM], upstream, 1);
		histogram_add(&stages[LATENCY_END_TO_END], upstream + total, 1);
	}
	return &arrivals;
}

static const Arrivals *
committed(Batch *batch, const Slice *slice)
{
	Live *live = (Live *) batch;

	for (Feed *feed = live->feeds; feed < live->feeds + live->feed_count; feed++)
	{
		feed->position.next = feed->advance.next;
		feed->position.fingerprint = feed->advance.fingerprint;
		feed->position.event_time = feed->advance.event_time;
		feed->pending -= (int) feed->advance.events;
	}
	live->commits++;
	return measure(live, slice);
}

Live *
live_create(const Stream *stream)
{
	Live *live = palloc0(sizeof(Live));

	live->batch = batch_create(stream, BATCH_LIVE, settle);
	live->batch.committed = committed;
	live->batch.window = &live->window;
	live->capacity = FIRST_CAPACITY;
	live->batch.messages = palloc(live->capacity * sizeof(Message));
	live->feed_of = palloc(live->capacity * sizeof(int));
	live->fetched_at = palloc(live->capacity * sizeof(TimestampTz));
	return live;
}

void
live_attach(Live *live, KafkaClient *client, Feed *feeds, int count)
{
	live->ranges = palloc(count * sizeof(KafkaRange));
	for (int i = 0; i < count; i++)
	{
		const Position *position = &feeds[i].position;

		live->ranges[i] = (KafkaRange) {position->topic, position->partition, position->next,
										live->batch.stream->draining ? feeds[i].end : KAFKA_NO_END};
	}
	live->reader = kafka_reader_start(client, live->ranges, count);
	live->feeds = feeds;
	live->feed_count = count;
}

static void
drop_done(Live *live)
{
	Batch *batch = &live->batch;
	int done = batch->done;
	int left = batch->count - done;

	if (done == 0)
		return;
	for (int i = 0; i < done; i++)
	{
		live->bytes -= (int64) batch_message_bytes(&batch->messages[i]);
		kafka_message_release(&batch->messages[i]);
	}
	memmove(batch->messages, &batch->messages[done], left * sizeof(Message));
	memmove(live->feed_of, &live->feed_of[done], left * sizeof(int));
	memmove(live->fetched_at, &live->fetched_at[done], left * sizeof(TimestampTz));
	batch->count = left;
	batch->done = 0;
}

void
live_detach(Live *live)
{
	live->batch.done = live->batch.count;
	drop_done(live);
	live->window.held_count = 0;
	live->reader = NULL;
	live->feed_count = 0;
}

bool
live_is_full(const Live *live)
{
	const Stream *stream = live->batch.stream;

	return live->batch.count >= live->batch.least_full &&
		   (live->batch.count >= stream->max_batch_events ||
			live->bytes >= stream->max_batch_bytes);
}

static void
grow(Live *live)
{
	int capacity = Min(2 * live->capacity, live->batch.stream->max_batch_events);

	live->batch.messages = repalloc(live->batch.messages, capacity * sizeof(Message));
	live->feed_of = repalloc(live->feed_of, capacity * sizeof(int));
	live->fetched_at = repalloc(live->fetched_at, capacity * sizeof(TimestampTz));
	live->capacity = capacity;
}

void
live_collect(Live *live)
{
	Batch *batch = &live->batch;
	TimestampTz now = 0;

	drop_done(live);
	for (int taken = 0; !live_is_full(live); taken++)
	{
		int feed;

		if (batch->count == live->capacity)
			grow(live);
		feed = kafka_reader_poll(live->reader, &batch->messages[batch->count]);
		if (feed < 0)
			break;
		if (taken % MESSAGES_PER_CLOCK_READING == 0)
			now = GetCurrentTimestamp();
		live->feeds[feed].pending++;
		live->feed_of[batch->count] = feed;
		live->fetched_at[batch->count] = now;
		live->bytes += (int64) batch_message_bytes(&batch->messages[batch->count++]);
	}
}

bool
live_has_work(const Live *live)
{
	for (int i = 0; i < live->feed_count; i++)
		if (live->ranges[i].next != live->feeds[i].position.next)
			return true;
	return false;
}
