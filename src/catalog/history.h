/*
 * The record of what has happened to a stream.
 */
#ifndef EVENT_INGEST_HISTORY_H
#define EVENT_INGEST_HISTORY_H

#include "catalog/offsets.h"

/* public_detail is what pg_monitor sees instead of detail; NULL if detail quotes no event. */
extern void history_add(const Stream *stream, const char *kind, const char *detail,
						const char *public_detail);
extern bool history_has(const Stream *stream, const char *kind, const char *detail);

/* For what is noticed only later. */
extern void history_add_at(const Stream *stream, TimestampTz at, const char *kind,
						   const char *detail);

/* Of the newest entry, or DT_NOBEGIN. */
extern TimestampTz history_last_time(const Stream *stream);

/* Records that the offsets from the position up to end will never be read.  Never pruned. */
extern void history_add_skipped(const Stream *stream, const Position *position, int64 end,
								const char *why);

/* Records a change of state, and tells those who LISTEN.  reason may be NULL. */
extern void history_announce(const Stream *stream, StreamState state, const Reason *reason);

#endif
