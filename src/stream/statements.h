/*
 * A stream's SQL: checking it in a management call, and running it in a worker.
 */
#ifndef EVENT_INGEST_STATEMENTS_H
#define EVENT_INGEST_STATEMENTS_H

#include "catalog/streams.h"

/*
 * Plans it as the present user, and raises if a stream cannot run it.  Returns the topic table
 * that it reads, or InvalidOid if only a function or a procedure can tell.
 */
extern Oid statements_check(const char *query);

/* Runs it over the batch that is bound, which has so many rows, and fires deferred triggers. */
extern void statements_run(const Stream *stream, int row_count);

#endif
