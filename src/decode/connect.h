/*
 * Kafka Connect's wrapper, {"schema": ..., "payload": ...}.
 */
#ifndef EVENT_INGEST_CONNECT_H
#define EVENT_INGEST_CONNECT_H

#include "decode/members.h"

typedef struct Connect Connect;

/* For documents that are walked into the tree below root. */
extern Connect *connect_create(Member *root);

/*
 * As json_walk, but if the document is a wrapper then the tree is filled from its payload, with the
 * units that its schema gives.  Returns whether it was one.
 */
extern bool connect_walk(Connect *connect, Bytes bytes, size_t start, const char *what);

#endif
