/*
 * Part of a batch as rows.  It outlasts transactions, so that the attempts to find a bad event
 * among them decode nothing twice.  All indexes of messages are into the batch.
 */
#ifndef EVENT_INGEST_DECODED_H
#define EVENT_INGEST_DECODED_H

#include "catalog/dead_letters.h"
#include "decode/decoder.h"

typedef struct Decoded
{
	MemoryContext context;
	uint64 table_version;
	int from;
	int to; /* exclusive; equal to from while it is empty */
	Rows *rows;
	Rejection **rejections; /* of each message, or NULL */
	int rejected;
	TimestampTz *event_times; /* of each message, or DT_NOBEGIN; NULL if the table has none */
	List *unmatched;		  /* UnmatchedColumns */
	int64 objects_seen;
} Decoded;

/* An empty one, in the current memory context. */
extern Decoded *decoded_create(void);

/*
 * Makes it cover the message at from, in a transaction that has followed the source table.
 * Returns how far towards to a slice may go: a truncate can only be its first message.
 */
extern int decoded_cover(Decoded *decoded, const Stream *stream, Oid table, const Message *messages,
						 int from, int to);

extern void decoded_reject(Decoded *decoded, int message, const ErrorData *error);

/* NULL too for a message that is not covered. */
static inline Rejection *
decoded_rejection(const Decoded *decoded, int message)
{
	if (decoded->rejected == 0 || message < decoded->from || message >= decoded->to)
		return NULL;
	return decoded->rejections[message - decoded->from];
}

static inline int
decoded_message_of_row(const Decoded *decoded, int row)
{
	return decoded->from + decoded->rows->message_index[row];
}

/* The indexes of the rows of those messages that are not rejected. */
extern int *decoded_rows_between(const Decoded *decoded, int from, int to, int *count);

#endif
