/*
 * A rollup is an ordinary stream that upserts into a table of its own, with two views over that.
 */
#ifndef EVENT_INGEST_ROLLUP_H
#define EVENT_INGEST_ROLLUP_H

#include "catalog/streams.h"

/*
 * Makes the relations of a stream that is yet to be stored, from its name, owner, settings and
 * rollup_query, and fills in its query and rollup_schema.
 */
extern void rollup_create(Stream *draft);

/* Raises unless the stream is a rollup of this query, however it is spelled. */
extern void rollup_check_same_query(const Stream *stream, const char *query);

/* The rest keep a rollup's relations in step with its stream, and ignore other streams. */
extern void rollup_alter(const Stream *before, const Stream *after);
extern void rollup_check_seek(const Stream *stream, const char *to, bool all_partitions);
extern void rollup_empty(const Stream *stream);
extern void rollup_drop(const Stream *stream);

#endif
