/*
 * Streams' definitions, and whether they are started.
 */
#ifndef EVENT_INGEST_STREAMS_H
#define EVENT_INGEST_STREAMS_H

#include "catalog/query.h"
#include "shmem/registry.h"

#define NO_INTERVAL (-1)

/* Intervals are in microseconds. */
typedef struct Stream
{
	StreamKey key;
	char *name;
	Oid owner;
	int64 generation;

	char *query;
	char *source;
	char *start_from;
	int workers;
	char *shard;
	int shard_remainder;
	int shard_count;
	int64 trigger_interval;
	int max_batch_events;
	int64 max_batch_bytes;
	int64 batch_timeout;
	List *latest_by; /* column names */
	int64 idle_interval;
	char *on_error; /* NULL for the default */
	double max_reject_ratio;
	List *retry_after; /* Intervals */
	bool skip_lost_data;
	int64 allowed_lateness;
	int64 sla;
	char *search_path;
	char *time_zone;
	char *group_id;
	char *group_server; /* whose owner has allowed that group, or NULL */
	char *rollup_query; /* from which query was generated; NULL unless it is a rollup */
	char *rollup_schema;

	bool started;
	bool draining;	 /* by run_stream */
	Reason *failure; /* NULL unless it has failed */

	TimestampTz caught_up_to; /* as last saved, or DT_NOBEGIN */
} Stream;

/* NULL if there is none.  Raises if an option is out of its range. */
extern Stream *streams_find(const char *name);
extern Stream *streams_load(int32 id);
extern List *streams_all(void);

extern bool streams_may_manage(const Stream *stream);
extern bool streams_may_watch(const Stream *stream);

extern void streams_raise_duplicate(const char *name) __attribute__((noreturn));

/* These write, and leave permissions and locks to the caller. */
extern int32 streams_insert(const char *name, Oid owner, const char *query);
extern void streams_set(const Stream *stream, const char *column, Argument value);
extern void streams_reset(const Stream *stream, const char *column);
extern void streams_delete(const Stream *stream);
extern void streams_mark_started(const Stream *stream, bool draining);
extern void streams_mark_stopped(const Stream *stream);
extern void streams_mark_failed(const Stream *stream, const Reason *reason);

#endif
