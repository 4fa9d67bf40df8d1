/*
 * Reading ranges of partitions, each in offset order.
 */
#ifndef EVENT_INGEST_KAFKA_READER_H
#define EVENT_INGEST_KAFKA_READER_H

#include "base/message.h"
#include "kafka/client.h"

#define KAFKA_NO_END PG_INT64_MAX

typedef struct KafkaRange
{
	const char *topic;
	int32 partition;
	int64 next;	  /* the reader moves this over what it has delivered and the holes after that */
	int64 end;	  /* exclusive */
	bool damaged; /* a sampling reader has ended it at corrupt data */
} KafkaRange;

typedef struct KafkaReader KafkaReader;

/*
 * A client serves one reader in its life.  The reader lives in the current memory context, which
 * must not outlive the client's, and keeps using the ranges.
 */
extern KafkaReader *kafka_reader_start(KafkaClient *client, KafkaRange *ranges, int count);

/* The same, for messages that one can do without: corrupt data ends a range and raises nothing. */
extern KafkaReader *kafka_reader_start_sampling(KafkaClient *client, KafkaRange *ranges, int count);

/* Delivers no more of this range. */
extern void kafka_reader_end_range(KafkaReader *reader, int index);

/*
 * Takes a message that has arrived, and gives the index of its range; -1 if there is none.  The
 * caller must release it.  Neither blocks nor raises: after a fault it delivers nothing more, so
 * that what came before can be used before kafka_reader_check raises it.
 */
extern int kafka_reader_poll(KafkaReader *reader, Message *message);
extern void kafka_reader_check(KafkaReader *reader);
extern void kafka_message_release(Message *message);

/* Waits for the next message, which lasts until the next call; -1 when every range has ended. */
extern int kafka_reader_next(KafkaReader *reader, Message *message);

/* Tells the client's group where the ranges resume.  It may fail unnoticed. */
extern void kafka_mirror_offsets(KafkaClient *client, const KafkaRange *ranges, int count,
								 int wait_ms);

#endif
