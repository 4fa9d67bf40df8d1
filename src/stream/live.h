/*
 * The batch of new messages.  Settling it advances the offsets.
 */
#ifndef EVENT_INGEST_LIVE_H
#define EVENT_INGEST_LIVE_H

#include "kafka/reader.h"
#include "stream/rejects.h"

/* One partition of a worker. */
typedef struct Feed
{
	Position position; /* as committed */
	int64 end;		   /* as last surveyed */
	int pending;	   /* its messages in the batch that are not done */
	Advance advance;   /* in the slice that is being settled */
} Feed;

typedef struct Live
{
	Batch batch;
	RejectWindow window;
	int64 commits;

	/* While it is attached to a reader. */
	KafkaReader *reader;
	int feed_count;
	Feed *feeds;
	KafkaRange *ranges; /* of each feed */

	int capacity;
	int *feed_of; /* each message */
	TimestampTz *fetched_at;
	int64 bytes;
} Live;

/* It lasts as long as the current memory context. */
extern Live *live_create(const Stream *stream);

/* Starts reading the feeds, in the current memory context.  Detach before that is reset. */
extern void live_attach(Live *live, KafkaClient *client, Feed *feeds, int count);
extern void live_detach(Live *live);

/* Drops the messages that are done, and adds those that have arrived until the batch is full. */
extern void live_collect(Live *live);

extern bool live_is_full(const Live *live);

/* Whether there are messages to commit, or offsets to move over holes. */
extern bool live_has_work(const Live *live);

#endif
