/*
 * Kafka Connect's wrapper, {"schema": ..., "payload": ...}.
 */
#ifndef EVENT_INGEST_CONNECT_H
#define EVENT_INGEST_CONNECT_H

#include "decode/members.h"

typedef struct Connect Connect;

/* For documents that are walked into the tree below root, whose unit is given for lack of one. */
extern Connect *connect_create(Member *root, Unit without_schema);

/* Says that something else has set the tree's units. */
extern void connect_forget_schema(Connect *connect);

/*
 * Sets the value's unit and scale if name is that of a logical type.  Returns the name of the
 * schema's parameter that holds the scale, or NULL.
 */
extern const char *connect_find_unit(Bytes name, Value *value);

/*
 * As json_walk, but if the document is a wrapper then the tree is filled from its payload, with the
 * units that its schema gives.  Returns whether it was one.
 */
extern bool connect_walk(Connect *connect, Bytes bytes, size_t start, const char *what);

#endif
