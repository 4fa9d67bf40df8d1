/*
 * Debezium's change events.
 */
#ifndef EVENT_INGEST_DEBEZIUM_H
#define EVENT_INGEST_DEBEZIUM_H

#include "decode/decoder.h"
#include "decode/members.h"

typedef struct Debezium
{
	Member *event;
	Member *op;
	Member *before;
	Member *after;
	Member *row; /* the root that the changed row is walked from */
} Debezium;

/* For events that are walked into the tree below event. */
extern Debezium *debezium_create(Member *event);

/* After such a walk: fills the row's tree and returns the event's operation, or rejects. */
extern char debezium_read_row(Debezium *debezium);

/* Whether the operation removes rows, so that its own row may lack any value. */
static inline bool
debezium_removes(char operation)
{
	return operation == 'd' || operation == OPERATION_TRUNCATE;
}

/* Whether a field stands in for a large value that an update left as it was. */
extern bool debezium_is_placeholder(const Value *field);

#endif
