/*
 * Sampling.  A stream begins with a topic's oldest messages and goes on with the likes of its
 * newest, so half of a sample is the end of each partition and the rest is from their beginnings.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "fdw/sample.h"
#include "kafka/reader.h"
#include "kafka/survey.h"

#define MAX_HALF_BYTES ((Size) 32 * 1024 * 1024)

static Bytes
copy_bytes(Bytes bytes, Size *total)
{
	*total += bytes.len;
	if (bytes.data != NULL)
		bytes.data = memcpy(palloc(bytes.len), bytes.data, bytes.len);
	return bytes;
}

static List *
copied_headers(void *headers)
{
	return headers;
}

static Message
copy_message(Message message, Size *total)
{
	List *headers = message_headers(&message);
	ListCell *cell;

	foreach (cell, headers)
	{
		MessageHeader *header = lfirst(cell);

		*total += sizeof(MessageHeader) + strlen(header->name);
		*header = (MessageHeader) {pstrdup(header->name), copy_bytes(header->value, total)};
	}
	message.key = copy_bytes(message.key, total);
	message.value = copy_bytes(message.value, total);
	message.read_headers = copied_headers;
	message.origin = headers;
	return message;
}

static void
fill(Sample *sample, int size, KafkaReader *reader)
{
	Message message;
	Size bytes = 0;

	while (sample->count < size && bytes < MAX_HALF_BYTES &&
		   kafka_reader_next(reader, &message) >= 0)
	{
		CHECK_FOR_INTERRUPTS();
		sample->messages[sample->count++] = copy_message(message, &bytes);
	}
}

static int
compare_positions(const void *left, const void *right)
{
	const Message *a = left;
	const Message *b = right;

	if (a->partition != b->partition)
		return a->partition < b->partition ? -1 : 1;
	return (a->offset > b->offset) - (a->offset < b->offset);
}

Sample
sample_take(const KafkaServer *server, char *topic, int size)
{
	TopicSet topics = {list_make1(topic)};
	KafkaClient *client = kafka_client_open(server, KAFKA_READ, NULL);
	Survey *survey = kafka_survey(client, NULL, &topics, SURVEY_NO_TIME);
	KafkaRange *newest = palloc(survey->count * sizeof(KafkaRange));
	KafkaRange *older = palloc(survey->count * sizeof(KafkaRange));
	Sample sample = {0, palloc(size * sizeof(Message))};
	bool has_older = false;

	for (int i = 0; i < survey->count; i++)
	{
		const PartitionBounds *bounds = &survey->partitions[i];
		int64 middle = Max(bounds->end - Max(size / 2 / survey->count, 1), bounds->earliest);

		newest[i] = (KafkaRange) {topic, bounds->partition, middle, bounds->end};
		older[i] = (KafkaRange) {topic, bounds->partition, bounds->earliest, middle};
		has_older |= bounds->earliest < middle;
	}
	fill(&sample, size, kafka_reader_start(client, newest, survey->count));
	if (has_older)
	{
		/* Its own survey connects it, or says why it cannot. */
		client = kafka_client_open(server, KAFKA_READ, NULL);
		(void) kafka_survey(client, NULL, &topics, SURVEY_NO_TIME);
		fill(&sample, size, kafka_reader_start(client, older, survey->count));
	}
	qsort(sample.messages, sample.count, sizeof(Message), compare_positions);
	return sample;
}
