/*
 * Whether a stream keeps its promise, and the record of when it did not.
 */
#ifndef EVENT_INGEST_SLA_H
#define EVENT_INGEST_SLA_H

#include "catalog/streams.h"
#include "shmem/statistics.h"

#define MOSTLY_REJECTED "most of its last " CppAsString2(RECENT_EVENTS) " events were rejected"

typedef struct Standing
{
	TimestampTz at;
	TimestampTz caught_up_to; /* DT_NOBEGIN if the stream has never caught up */
	Activity activity;
	bool stale;
	bool rejecting; /* most of its last events */
	bool met;
} Standing;

/* As of now.  caught_up_to is what condition.h gives. */
extern Standing sla_standing(const Stream *stream, TimestampTz caught_up_to);

typedef struct Breach
{
	TimestampTz began_at;
	const char *cause;
} Breach;

/*
 * A stream that is stopped or stuck has nobody to write its history, so the view shows this in the
 * meantime.  NULL if there is none.
 */
extern const Breach *sla_present_breach(const Stream *stream);

/* Adds a breach or a recovery to the history, if it is news.  The caller has locked the stream. */
extern void sla_record(const Stream *stream, TimestampTz caught_up_to);

#endif
