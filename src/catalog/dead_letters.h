/*
 * Messages that a stream has rejected.
 */
#ifndef EVENT_INGEST_DEAD_LETTERS_H
#define EVENT_INGEST_DEAD_LETTERS_H

#include "utils/array.h"

#include "base/message.h"
#include "catalog/offsets.h"

typedef struct Rejection
{
	int sqlstate;
	const char *cause;
} Rejection;

/* The version of a dead letter that was read: changing it claims it, unless someone else has. */
typedef struct Claim
{
	int64 id;
	TransactionId version;
	int32 attempts;
	Bytes value;
} Claim;

extern void dead_letters_add(const Stream *stream, const Position *position, const Message *message,
							 const Rejection *rejection);

/* Fills the arrays with the dead letters that are due, up to the stream's batch limits or most. */
extern int dead_letters_read_due(const Stream *stream, int most, Message *messages, Claim *claims);

/*
 * Deletes the dead letters that went through, and records why the others, which have a rejection,
 * did not.  Raises a serialization failure if one that went through was edited or deleted
 * meanwhile.
 */
extern void dead_letters_settle(const Stream *stream, const Claim *claims,
								Rejection *const *rejections, int count);

/* ids is a bigint[], or NULL for all.  Returns how many there were. */
extern int64 dead_letters_make_due(const Stream *stream, ArrayType *ids);

/* Records why the event's replay is given up.  Returns false unless it is a dead letter that is
 * due. */
extern bool dead_letters_call_off(const Stream *stream, const EventAddress *event,
								  const Rejection *rejection);

extern int64 dead_letters_count(const Stream *stream);
extern bool dead_letters_any_due(const Stream *stream, TimestampTz time);

/* Deletes those that the stream will read again from the position. */
extern int64 dead_letters_delete_from(const Stream *stream, const Position *position);

/* For the view.  Each returns whether there was such a dead letter in the stream. */
extern bool dead_letters_edit(const Stream *stream, int64 id, Argument value);
extern bool dead_letters_delete(const Stream *stream, int64 id);

/* The MessageHeaders in a value of the column headers. */
extern List *dead_letters_headers(void *array);

#endif
