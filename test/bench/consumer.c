/*
 * A bare consumer: consumer BROKERS TOPIC PARTITIONS COUNT [delays]
 *
 * Fetches COUNT messages and discards them, as cheaply as librdkafka allows. With "delays" it takes
 * each as it comes instead, and at the end prints the milliseconds from its timestamp to then.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <librdkafka/rdkafka.h>

#define BATCH_SIZE 1000
#define SILENCE_MS 60000

static char error_text[512];

static _Noreturn void
fail(const char *cause)
{
	fprintf(stderr, "consumer: %s\n", cause);
	exit(EXIT_FAILURE);
}

static rd_kafka_queue_t *
open_queue(const char *brokers, const char *topic, long partitions)
{
	const char *settings[][2] = {{"bootstrap.servers", brokers},
								 {"fetch.wait.max.ms", "100"},
								 {"socket.nagle.disable", "true"},
								 {"enable.auto.commit", "false"},
								 {"enable.auto.offset.store", "false"}};
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_t *consumer;
	rd_kafka_topic_t *handle;
	rd_kafka_queue_t *queue;

	for (size_t i = 0; i < sizeof(settings) / sizeof(settings[0]); i++)
		if (rd_kafka_conf_set(conf, settings[i][0], settings[i][1], error_text, sizeof(error_text)))
			fail(error_text);
	consumer = rd_kafka_new(RD_KAFKA_CONSUMER, conf, error_text, sizeof(error_text));
	if (!consumer)
		fail(error_text);

	handle = rd_kafka_topic_new(consumer, topic, NULL);
	queue = rd_kafka_queue_new(consumer);
	for (int partition = 0; partition < partitions; partition++)
		if (rd_kafka_consume_start_queue(handle, partition, 0, queue) != 0)
			fail(rd_kafka_err2str(rd_kafka_last_error()));
	return queue;
}

static double
delay_ms(const rd_kafka_message_t *message)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (double) (now.tv_sec * 1000 - rd_kafka_message_timestamp(message, NULL)) +
		   (double) now.tv_nsec / 1e6;
}

int
main(int argc, char **argv)
{
	rd_kafka_queue_t *queue;
	long count;
	double *delays;

	if (argc < 5)
		fail("usage: consumer BROKERS TOPIC PARTITIONS COUNT [delays]");
	queue = open_queue(argv[1], argv[2], strtol(argv[3], NULL, 10));
	count = strtol(argv[4], NULL, 10);
	delays = argc > 5 ? calloc(count, sizeof(double)) : NULL;

	for (long seen = 0; seen < count;)
	{
		rd_kafka_message_t *batch[BATCH_SIZE];
		long wanted = count - seen < BATCH_SIZE ? count - seen : BATCH_SIZE;
		ssize_t got = rd_kafka_consume_batch_queue(queue, SILENCE_MS, batch, delays ? 1 : wanted);

		if (got <= 0)
			fail("no message came");
		for (ssize_t i = 0; i < got; i++, seen++)
		{
			if (batch[i]->err)
				fail(rd_kafka_message_errstr(batch[i]));
			if (delays)
				delays[seen] = delay_ms(batch[i]);
			rd_kafka_message_destroy(batch[i]);
		}
	}

	for (long i = 0; delays && i < count; i++)
		printf("%.3f\n", delays[i]);
	fflush(stdout);
	/* librdkafka's threads are still running, so skip the libraries' exit handlers. */
	_Exit(EXIT_SUCCESS);
}
