/*
 * How a stream is doing: the catalog and the registry, put together.
 */
#ifndef EVENT_INGEST_CONDITION_H
#define EVENT_INGEST_CONDITION_H

#include "catalog/streams.h"

typedef struct Condition
{
	StreamState state;
	Reason reason; /* its text is empty if there is nothing to say */
	bool drained;
	EventAddress open_transaction; /* of Kafka's, that holds the stream up */
} Condition;

extern Condition *condition_of(const Stream *stream);

/* DT_NOBEGIN if the stream has never caught up. */
extern TimestampTz condition_caught_up_to(const Stream *stream);

/* What that will be once the lane has published this time. */
extern TimestampTz condition_caught_up_with(const Stream *stream, int lane, TimestampTz time);

#endif
