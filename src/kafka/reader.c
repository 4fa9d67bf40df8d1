/*
 * The consumer.  It joins no group and never seeks: to read from elsewhere, open a new client.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "base/errors.h"
#include "base/options.h"
#include "kafka/handle.h"
#include "kafka/reader.h"

/* Long enough for the largest message over a slow link, and for a broker to restart. */
#define FETCH_TIMEOUT_MS 60000

struct KafkaReader
{
	KafkaClient *client;
	KafkaRange *ranges;
	rd_kafka_topic_t **topics; /* of each range */
	int count;
	int unfinished;
	bool sampling;
	int recent; /* the range of the last message, and most likely of the next */
	int64 messages_since_nudge;
	int64 bytes_since_nudge;
	rd_kafka_message_t *fault;
	rd_kafka_message_t *lent; /* by kafka_reader_next */
	MemoryContextCallback on_reset;
};

static void
release_held_messages(void *arg)
{
	KafkaReader *reader = arg;

	if (reader->fault != NULL)
		rd_kafka_message_destroy(reader->fault);
	if (reader->lent != NULL)
		rd_kafka_message_destroy(reader->lent);
}

KafkaReader *
kafka_reader_start(KafkaClient *client, KafkaRange *ranges, int count)
{
	KafkaReader *reader = palloc0(sizeof(KafkaReader));

	reader->client = client;
	reader->ranges = ranges;
	reader->count = count;
	reader->topics = palloc0(count * sizeof(rd_kafka_topic_t *));
	reader->on_reset.func = release_held_messages;
	reader->on_reset.arg = reader;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &reader->on_reset);

	for (int i = 0; i < count; i++)
	{
		const KafkaRange *range = &ranges[i];
		rd_kafka_topic_t *topic;

		if (range->next >= range->end)
			continue;
		topic = reader->topics[i] = kafka_client_topic(client, range->topic);
		if (rd_kafka_consume_start_queue(topic, range->partition, range->next, client->messages) !=
			0)
			kafka_client_raise(client, rd_kafka_last_error(), range->topic);
		rd_kafka_topic_partition_list_add(client->started, range->topic, range->partition)->opaque =
			topic;
		reader->unfinished++;
	}
	return reader;
}

KafkaReader *
kafka_reader_start_sampling(KafkaClient *client, KafkaRange *ranges, int count)
{
	KafkaReader *reader = kafka_reader_start(client, ranges, count);

	reader->sampling = true;
	return reader;
}

static int
find_range(KafkaReader *reader, const rd_kafka_message_t *fetched)
{
	for (int tried = 0; tried < reader->count; tried++)
	{
		if (reader->topics[reader->recent] == fetched->rkt &&
			reader->ranges[reader->recent].partition == fetched->partition)
			return reader->recent;
		reader->recent = (reader->recent + 1) % reader->count;
	}
	return -1;
}

static void
advance(KafkaReader *reader, KafkaRange *range, int64 next)
{
	rd_kafka_topic_partition_list_t *finished;

	if (next <= range->next || range->next >= range->end)
		return;
	range->next = Min(next, range->end);
	if (range->next < range->end)
		return;

	reader->unfinished--;
	finished = rd_kafka_topic_partition_list_new(1);
	rd_kafka_topic_partition_list_add(finished, range->topic, range->partition);
	rd_kafka_pause_partitions(reader->client->handle, finished);
	rd_kafka_topic_partition_list_destroy(finished);
}

void
kafka_reader_end_range(KafkaReader *reader, int index)
{
	advance(reader, &reader->ranges[index], reader->ranges[index].end);
}

/* librdkafka would carry on after these, and the loss would look like a hole. */
static bool
is_damage(rd_kafka_resp_err_t error)
{
	return error == RD_KAFKA_RESP_ERR__BAD_MSG || error == RD_KAFKA_RESP_ERR_INVALID_MSG ||
		   error == RD_KAFKA_RESP_ERR__BAD_COMPRESSION ||
		   error == RD_KAFKA_RESP_ERR__NOT_IMPLEMENTED;
}

/*
 * Before 2.2, a fetcher that found the queue full sleeps for up to a second however soon the queue
 * is drained.  Setting the credentials is the one call that wakes it.
 */
static void
nudge_fetchers(KafkaReader *reader)
{
	List *properties = reader->client->server->properties;
	const char *user = options_find(properties, "sasl.username");
	const char *password = options_find(properties, "sasl.password");

	reader->messages_since_nudge = reader->bytes_since_nudge = 0;
	if (!kafka_has_queue_backoff())
		(void) rd_kafka_sasl_set_credentials(reader->client->handle, user ? user : "",
											 password ? password : "");
}

static void
count_taken(KafkaReader *reader, const rd_kafka_message_t *fetched)
{
	reader->bytes_since_nudge += (int64) fetched->len;
	if (++reader->messages_since_nudge >= KAFKA_QUEUE_MESSAGES / 8 ||
		reader->bytes_since_nudge >= KAFKA_QUEUE_KILOBYTES * 1024 / 8)
		nudge_fetchers(reader);
}

static List *
read_headers(void *origin)
{
	rd_kafka_headers_t *headers;
	List *result = NIL;
	const char *name;
	const void *value;
	size_t size;

	if (rd_kafka_message_headers(origin, &headers) != RD_KAFKA_RESP_ERR_NO_ERROR)
		return NIL;
	for (size_t i = 0; !rd_kafka_header_get_all(headers, i, &name, &value, &size); i++)
	{
		MessageHeader *header = palloc(sizeof(MessageHeader));

		*header = (MessageHeader) {name, {value, size}};
		result = lappend(result, header);
	}
	return result;
}

static TimestampTz
message_time(const rd_kafka_message_t *fetched)
{
	int64 ms = rd_kafka_message_timestamp(fetched, NULL);

	/* Its microseconds must fit from either epoch. */
	if (ms < 0 || ms >= END_TIMESTAMP / 1000)
		return MESSAGE_NO_TIMESTAMP;
	return (ms - POSTGRES_EPOCH_UNIX_MS) * 1000;
}

int
kafka_reader_poll(KafkaReader *reader, Message *message)
{
	rd_kafka_message_t *fetched;

	while (reader->fault == NULL &&
		   (fetched = rd_kafka_consume_queue(reader->client->messages, 0)) != NULL)
	{
		int index = find_range(reader, fetched);
		KafkaRange *range = index < 0 ? NULL : &reader->ranges[index];
		bool wanted;

		if (reader->sampling && range != NULL && is_damage(fetched->err))
		{
			range->damaged |= range->next < range->end;
			kafka_reader_end_range(reader, index);
		}
		else if (fetched->err && fetched->err != RD_KAFKA_RESP_ERR__PARTITION_EOF)
		{
			reader->fault = fetched;
			break;
		}
		count_taken(reader, fetched);
		wanted = range != NULL && !fetched->err && fetched->offset >= range->next &&
				 fetched->offset < range->end;

		/* A partition's end is news too: markers and aborted messages leave holes before it. */
		if (range != NULL)
			advance(reader, range, fetched->err ? fetched->offset : fetched->offset + 1);
		if (wanted)
		{
			*message = (Message) {.topic = range->topic,
								  .partition = range->partition,
								  .offset = fetched->offset,
								  .timestamp = message_time(fetched),
								  .key = {fetched->key, fetched->key_len},
								  .value = {fetched->payload, fetched->len},
								  .read_headers = read_headers,
								  .origin = fetched};
			return index;
		}
		rd_kafka_message_destroy(fetched);
	}
	return -1;
}

void
kafka_message_release(Message *message)
{
	rd_kafka_message_destroy(message->origin);
}

void
kafka_reader_check(KafkaReader *reader)
{
	const rd_kafka_message_t *fault = reader->fault;
	const KafkaRange *range;
	int index;

	if (fault == NULL)
		return;
	index = find_range(reader, fault);
	if (index < 0)
		kafka_client_raise(reader->client, fault->err, NULL);
	range = &reader->ranges[index];

	if (is_damage(fault->err))
		ereport(
			ERROR, errcode(ERRCODE_STREAM_NEEDS_DECISION),
			errmsg(
				"the broker sent corrupt data for topic \"%s\", partition %d, at or after offset %lld",
				range->topic, range->partition, (long long) range->next),
			errdetail_internal("%s", rd_kafka_message_errstr(fault)),
			errhint(
				"Repair the partition, or move past the damage with seek_stream; then call start_stream."));
	if (fault->err == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET ||
		fault->err == RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE)
		ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
				errmsg("topic \"%s\", partition %d no longer has offset %lld", range->topic,
					   range->partition, (long long) range->next),
				errdetail("Retention removed it during the read, or the topic was replaced."));
	kafka_client_raise(reader->client, fault->err, range->topic);
}

static void
check_wait(KafkaReader *reader, TimestampTz since)
{
	KafkaClient *client = reader->client;

	/* A topic's deletion is reported to the client, not among its messages. */
	rd_kafka_poll(client->handle, 0);
	if (client->last_error == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION ||
		client->last_error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART)
		kafka_client_raise(client, RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC,
						   client->topics->cnt == 1 ? client->topics->elems[0].topic : NULL);
	if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(), FETCH_TIMEOUT_MS))
		kafka_client_raise(client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL);
}

int
kafka_reader_next(KafkaReader *reader, Message *message)
{
	TimestampTz waiting_since = 0;

	if (reader->lent != NULL)
		rd_kafka_message_destroy(reader->lent);
	reader->lent = NULL;

	while (reader->unfinished > 0)
	{
		int index = kafka_reader_poll(reader, message);

		if (index >= 0)
		{
			reader->lent = message->origin;
			return index;
		}
		if (reader->unfinished == 0)
			break;
		kafka_reader_check(reader);
		if (waiting_since == 0)
		{
			/* A range that ends takes its queued messages with it, uncounted. */
			nudge_fetchers(reader);
			waiting_since = GetCurrentTimestamp();
		}
		check_wait(reader, waiting_since);
		kafka_client_wait(reader->client, 100);
		CHECK_FOR_INTERRUPTS();
	}
	return -1;
}

void
kafka_mirror_offsets(KafkaClient *client, const KafkaRange *ranges, int count, int wait_ms)
{
	rd_kafka_topic_partition_list_t *offsets = rd_kafka_topic_partition_list_new(count);
	rd_kafka_queue_t *answer = rd_kafka_queue_new(client->handle);

	for (int i = 0; i < count; i++)
		rd_kafka_topic_partition_list_add(offsets, ranges[i].topic, ranges[i].partition)->offset =
			ranges[i].next;
	if (count > 0 && !rd_kafka_commit_queue(client->handle, offsets, answer, NULL, NULL))
		rd_kafka_event_destroy(rd_kafka_queue_poll(answer, wait_ms));
	rd_kafka_queue_destroy(answer);
	rd_kafka_topic_partition_list_destroy(offsets);
}
