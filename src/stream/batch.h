/*
 * A batch: messages, and how to record that a slice of them has been dealt with.
 */
#ifndef EVENT_INGEST_BATCH_H
#define EVENT_INGEST_BATCH_H

#include "shmem/statistics.h"
#include "stream/decoded.h"

typedef enum BatchKind
{
	BATCH_LIVE,
	BATCH_REPLAY,
	BATCH_IDLE,
	BATCH_KINDS
} BatchKind;

/* The messages of one transaction. */
typedef struct Slice
{
	int from;
	int to; /* exclusive */
	Decoded *decoded;

	int64 rows_written;
	TimestampTz started_at;
	TimestampTz decoded_at;
	TimestampTz ran_at;
	TimestampTz committed_at;
} Slice;

/* How many messages to try at once.  It is carried from batch to batch. */
typedef struct Pace
{
	int limit;	 /* doubles with each success, up to the ceiling */
	int ceiling; /* a size that has been too much; it grows slowly */
	int64 since_culprit;
	TimestampTz crowded_at; /* when a statement last met a key twice */
} Pace;

/* What an error that is raised out of a batch has to do with its events. */
typedef struct Blame
{
	bool quotes_event;
	int message;  /* the one that the batch cannot get past, or -1 */
	int sqlstate; /* of that message's own error */
} Blame;

typedef struct Batch Batch;
struct Batch
{
	const Stream *stream;
	BatchKind kind;
	Message *messages;
	int count;
	int done;		/* the messages before this one are committed */
	int least_full; /* messages, whatever the options say, while a verdict needs later events */
	TimestampTz started_at;

	/* In the slice's transaction, behind the fence. */
	void (*settle)(Batch *batch, const Slice *slice);

	/* After it has committed.  May be NULL; may not raise; returns what to record of arrivals. */
	const Arrivals *(*committed)(Batch *batch, const Slice *slice);

	struct RejectWindow *window; /* NULL if there is no bound on rejections */
	Pace pace;
	Blame blame;
};

/* A batch with no messages yet. */
static inline Batch
batch_create(const Stream *stream, BatchKind kind, void (*settle)(Batch *, const Slice *))
{
	return (Batch) {.stream = stream,
					.kind = kind,
					.settle = settle,
					.pace = {stream->max_batch_events, stream->max_batch_events},
					.blame = {.message = -1}};
}

/* What a message counts towards max_batch_bytes. */
static inline size_t
batch_message_bytes(const Message *message)
{
	return message->key.len + message->value.len;
}

static inline EventAddress
batch_address(const Batch *batch, int message)
{
	EventAddress address = {"", batch->messages[message].partition,
							batch->messages[message].offset};

	strlcpy(address.topic, batch->messages[message].topic, sizeof(address.topic));
	return address;
}

#endif
