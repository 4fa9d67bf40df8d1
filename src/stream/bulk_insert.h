/*
 * Writing the rows of a plain INSERT a page at a time, as COPY does.
 */
#ifndef EVENT_INGEST_BULK_INSERT_H
#define EVENT_INGEST_BULK_INSERT_H

#include "executor/execdesc.h"

/*
 * For a top-level statement that has been started and not yet run; query is what it was planned
 * from.  Does nothing unless the result is sure to be the same.
 */
extern void bulk_insert_attach(QueryDesc *statement, const Query *query);

#endif
