/*
 * A stream's topic table, which is found by name whenever it is needed.
 */
#ifndef EVENT_INGEST_SOURCE_TABLE_H
#define EVENT_INGEST_SOURCE_TABLE_H

#include "catalog/streams.h"
#include "fdw/topic_table.h"

/* Locks it, under the present search_path, and raises unless the stream's owner may read it. */
extern TopicTable *source_table_find(const Stream *stream);

/*
 * The same for a worker.  The result lasts as long as the process, for this raises SUPERSEDED once
 * the table has come to stand for other messages.
 */
extern const TopicTable *source_table_follow(const Stream *stream);

/* Changes whenever the table that is followed may have been altered or swapped. */
extern uint64 source_table_version(void);

/* Makes this process plan again all that reads the table, within functions too. */
extern void source_table_forget_plans(void);

/* Whether a bad event fails the stream, unless on_error says otherwise. */
extern bool source_table_needs_order(const Stream *stream, const TopicTable *table);

/* Whether the stream may write offsets to its group on the table's server. */
extern bool source_table_admits_group(const Stream *stream, const TopicTable *table);

#endif
