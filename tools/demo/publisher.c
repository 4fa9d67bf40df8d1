/*
 * The demo's Kafka: publisher TOPIC [BROKERS]
 *
 * Makes the topic, prints the brokers' address and publishes each line of its input until that
 * ends. Without BROKERS it is the broker too, through librdkafka's mock cluster. With them, it
 * deletes its topic again at the end.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#define PARTITIONS 8
#define TIMEOUT_MS 15000

static char error_text[512];

static _Noreturn void
fail(const char *action, const char *cause)
{
	fprintf(stderr, "cannot %s: %s\n", action, cause);
	exit(EXIT_FAILURE);
}

static void
set(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	if (rd_kafka_conf_set(conf, name, value, error_text, sizeof(error_text)) != RD_KAFKA_CONF_OK)
		fail("configure the producer", error_text);
}

static rd_kafka_t *
open_producer(const char *brokers)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *producer;

	if (brokers)
		set(conf, "bootstrap.servers", brokers);
	else
		set(conf, "test.mock.num.brokers", "1");
	set(conf, "enable.idempotence", "true");
	/* The mock cluster keeps only 5 MB a partition, and serves one batch a fetch. */
	set(conf, "compression.type", "lz4");
	set(conf, "linger.ms", "50");
	set(conf, "log_level", "2");

	producer = rd_kafka_new(RD_KAFKA_PRODUCER, conf, error_text, sizeof(error_text));
	if (!producer)
		fail("start the producer", error_text);
	return producer;
}

/* Waits for the answer to a request to create or delete one topic. */
static void
await_answer(rd_kafka_queue_t *answers, const char *action)
{
	rd_kafka_event_t *answer = rd_kafka_queue_poll(answers, TIMEOUT_MS);
	const rd_kafka_topic_result_t **results;
	size_t count;

	if (!answer)
		fail(action, "the brokers do not answer");
	if (rd_kafka_event_error(answer))
		fail(action, rd_kafka_event_error_string(answer));
	results = rd_kafka_event_type(answer) == RD_KAFKA_EVENT_CREATETOPICS_RESULT
				  ? rd_kafka_CreateTopics_result_topics(answer, &count)
				  : rd_kafka_DeleteTopics_result_topics(answer, &count);
	if (rd_kafka_topic_result_error(results[0]))
		fail(action, rd_kafka_topic_result_error_string(results[0]));
	rd_kafka_event_destroy(answer);
}

static void
publish_input(rd_kafka_t *producer, const char *name)
{
	rd_kafka_topic_t *topic = rd_kafka_topic_new(producer, name, NULL);
	char line[4096];

	for (int partition = 0; fgets(line, sizeof(line), stdin);
		 partition = (partition + 1) % PARTITIONS)
	{
		if (rd_kafka_produce(topic, partition, RD_KAFKA_MSG_F_COPY | RD_KAFKA_MSG_F_BLOCK, line,
							 strcspn(line, "\n"), NULL, 0, NULL) != 0)
			fail("publish", rd_kafka_err2str(rd_kafka_last_error()));
	}
}

int
main(int argc, char **argv)
{
	const char *topic;
	const char *brokers;
	rd_kafka_t *producer;
	rd_kafka_queue_t *answers;

	if (argc < 2)
		fail("start", "usage: publisher TOPIC [BROKERS]");
	topic = argv[1];
	brokers = argv[2];
	producer = open_producer(brokers);
	answers = rd_kafka_queue_new(producer);

	if (brokers)
	{
		rd_kafka_NewTopic_t *new_topic = rd_kafka_NewTopic_new(topic, PARTITIONS, -1, NULL, 0);

		rd_kafka_CreateTopics(producer, &new_topic, 1, NULL, answers);
		await_answer(answers, "create the topic");
		puts(brokers);
	}
	else
	{
		rd_kafka_mock_cluster_t *mock = rd_kafka_handle_mock_cluster(producer);

		rd_kafka_mock_topic_create(mock, topic, PARTITIONS, 1);
		puts(rd_kafka_mock_cluster_bootstraps(mock));
	}
	fflush(stdout);

	publish_input(producer, topic);

	if (brokers)
	{
		rd_kafka_DeleteTopic_t *old_topic = rd_kafka_DeleteTopic_new(topic);

		/* A message still on its way could make the broker create the topic anew. */
		rd_kafka_flush(producer, TIMEOUT_MS);
		rd_kafka_DeleteTopics(producer, &old_topic, 1, NULL, answers);
		await_answer(answers, "delete the topic");
	}
	/* The mock cluster's threads are still running, so skip the libraries' exit handlers. */
	_Exit(EXIT_SUCCESS);
}
