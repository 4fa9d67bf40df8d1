/*
 * Where a stream is in each partition.
 */
#ifndef EVENT_INGEST_OFFSETS_H
#define EVENT_INGEST_OFFSETS_H

#include "catalog/streams.h"

#define NO_FINGERPRINT (-1)

/* A checksum of one message, by which to tell that a partition is still the same log. */
typedef struct Fingerprint
{
	int64 offset; /* or NO_FINGERPRINT */
	int64 checksum;
} Fingerprint;

typedef struct Position
{
	char *topic;
	int32 partition;
	int64 next;
	int64 end;		 /* as last saved */
	bool subscribed; /* false once the topic table no longer covers it */
	char *cluster_id;
	int32 incarnation; /* grows when a seek accepts a log that was replaced */
	Fingerprint fingerprint;
	TimestampTz event_time; /* the greatest committed, or DT_NOBEGIN */
} Position;

typedef struct Positions
{
	int count;
	Position *items; /* by topic and partition */
} Positions;

/* One partition's part in a commit. */
typedef struct Advance
{
	const Position *from;
	int64 next;
	int64 end;
	Fingerprint fingerprint;
	TimestampTz event_time;
	int64 events;
} Advance;

typedef struct OffsetTotals
{
	int64 events;
	int64 lag; /* to the ends as last saved */
} OffsetTotals;

extern OffsetTotals offsets_totals(const Stream *stream);
extern Positions offsets_load(const Stream *stream);
extern Position *offsets_find(const Positions *positions, const char *topic, int32 partition);

/* Adding leaves a position that exists alone; storing overwrites all but its counters. */
extern void offsets_add(const Stream *stream, const Position *position);
extern void offsets_store(const Stream *stream, const Position *position);

/* Returns false if another worker has done so meanwhile. */
extern bool offsets_subscribe(const Stream *stream, const Position *position, bool subscribed);

/* Raises SUPERSEDED unless every offset still has the value that it advances from. */
extern void offsets_advance(const Stream *stream, const Advance *advances, int count,
							int64 rows_written);

#endif
