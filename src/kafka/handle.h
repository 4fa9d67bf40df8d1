/*
 * The inside of a client, for the files of this folder only.
 */
#ifndef EVENT_INGEST_KAFKA_HANDLE_H
#define EVENT_INGEST_KAFKA_HANDLE_H

#include <librdkafka/rdkafka.h>

#include "datatype/timestamp.h"
#include "port/atomics.h"

#include "kafka/client.h"

#define KAFKA_TIMEOUT_MS 10000
#define POSTGRES_EPOCH_UNIX_MS                                                                     \
	((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY * 1000)

/* The prefetch queue stops filling at either of these. */
#define KAFKA_QUEUE_MESSAGES 50000
#define KAFKA_QUEUE_KILOBYTES 32768

/* Allocated with malloc, since threads may hold it for longer than its memory context lives. */
struct KafkaClient
{
	pg_atomic_uint32 references;
	pg_atomic_uint32 disturbances;
	pg_atomic_uint32 certificate_fault; /* why OpenSSL last refused a broker's: an X509_V_ERR */
	rd_kafka_t *handle;
	rd_kafka_queue_t *messages;
	rd_kafka_topic_partition_list_t *topics;  /* each entry's opaque is its rd_kafka_topic_t */
	rd_kafka_topic_partition_list_t *started; /* likewise, for the partitions being fetched */
	int wake_pipe[2];

	/* The rest is for the main thread. */
	const KafkaServer *server;
	rd_kafka_resp_err_t last_error;
	char last_error_text[512];
	bool all_brokers_down;
	bool has_answered; /* some broker has, at some time */
};

/* Whether a fetcher that found the queue full can be told how soon to look again. */
static inline bool
kafka_has_queue_backoff(void)
{
	return rd_kafka_version() >= 0x02020000;
}

/* Runs work on a detached thread with signals blocked.  It must call nothing of PostgreSQL's. */
extern bool kafka_thread_start(void *(*work)(void *), void *arg);

/* These three may be called on any thread. */
extern void kafka_client_retain(KafkaClient *client);
extern void kafka_client_release(KafkaClient *client);
extern void kafka_client_wake(KafkaClient *client);

/* The client's handle for a topic, which lasts as long as the client. */
extern rd_kafka_topic_t *kafka_client_topic(KafkaClient *client, const char *name);

/* Raises if a request made then has timed out, or if there is no point in waiting for that. */
extern void kafka_client_check_silence(KafkaClient *client, TimestampTz since);

/* Some broker has answered, though others may have failed already, and will not say so again. */
extern void kafka_client_note_answer(KafkaClient *client);

/* After all have answered: what went wrong before explains no later failure. */
extern void kafka_client_forget_failures(KafkaClient *client);

/* Raises the error, or what the client has heard of its cause.  topic may be NULL. */
extern void kafka_client_raise(KafkaClient *client, rd_kafka_resp_err_t error, const char *topic);

#endif
