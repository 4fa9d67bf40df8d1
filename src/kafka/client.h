/*
 * A connection to a cluster.  It closes with the memory context that it was opened in, and no call
 * on it blocks without heeding interrupts.
 */
#ifndef EVENT_INGEST_KAFKA_CLIENT_H
#define EVENT_INGEST_KAFKA_CLIENT_H

#include "kafka/server.h"

typedef struct KafkaClient KafkaClient;

typedef enum KafkaPurpose
{
	KAFKA_READ,	  /* reads committed messages in bulk */
	KAFKA_FOLLOW, /* likewise, and counts disturbances */
	KAFKA_PEEK,	  /* reads a few of them */
	KAFKA_WATCH,  /* reads none, and sees offsets up to the high watermark */
} KafkaPurpose;

/*
 * group_id is needed only to mirror offsets.  Returns before anything is connected.  If the
 * server's options are unusable, KAFKA_FOLLOW leaks a little as it raises, so open another client
 * first.
 */
extern KafkaClient *kafka_client_open(const KafkaServer *server, KafkaPurpose purpose,
									  const char *group_id);

/*
 * Sleeps until the client may have news, the latch is set or the time is up.  Poll until there is
 * nothing left before calling it: only what arrives afterwards ends the sleep.
 */
extern void kafka_client_wait(KafkaClient *client, long timeout_ms);

/*
 * Grows whenever a follower connects, asks where a partition is, or fetches after a silence.
 * librdkafka carries on at the old offsets in a topic that was replaced, but only after one of
 * these.
 */
extern uint32 kafka_client_disturbances(const KafkaClient *client);

#endif
