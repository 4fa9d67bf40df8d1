/*
 * One message, free of Kafka's types.  It owns nothing: the bytes belong to whoever made it (the
 * consumer, a dead letter, an argument of decode()) and are not followed by a zero byte.
 */
#ifndef EVENT_INGEST_MESSAGE_H
#define EVENT_INGEST_MESSAGE_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* data is NULL for a null, which differs from an empty string. */
typedef struct Bytes
{
	const char *data;
	size_t len;
} Bytes;

typedef struct MessageHeader
{
	const char *name; /* meant to be UTF-8, but not checked */
	Bytes value;
} MessageHeader;

#define MESSAGE_NO_TIMESTAMP DT_NOBEGIN

typedef struct Message
{
	const char *topic; /* NULL in decode(), where partition and offset mean nothing either */
	int32 partition;
	int64 offset;
	TimestampTz timestamp; /* a valid time, or MESSAGE_NO_TIMESTAMP */
	Bytes key;
	Bytes value;

	/* Headers are parsed on demand, since few tables read them. */
	List *(*read_headers)(void *origin);
	void *origin;
} Message;

/* The MessageHeaders in order, repeats included, allocated in the current memory context. */
static inline List *
message_headers(const Message *message)
{
	return message->read_headers ? message->read_headers(message->origin) : NIL;
}

#endif
