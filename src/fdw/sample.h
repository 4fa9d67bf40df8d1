/*
 * Some of a topic's messages, to learn its table from.
 */
#ifndef EVENT_INGEST_SAMPLE_H
#define EVENT_INGEST_SAMPLE_H

#include "base/message.h"
#include "kafka/server.h"

typedef struct Sample
{
	int count;
	Message *messages; /* by partition and offset */
} Sample;

/*
 * Up to size messages: all, if the topic has no more.  They, and the connections that they came by,
 * last as long as the current memory context.
 */
extern Sample sample_take(const KafkaServer *server, char *topic, int size);

#endif
