/*
 * A stream's recent batches, rate and latencies.  They outlast its workers, but not the server.
 * Reading them works without the preload.
 */
#ifndef EVENT_INGEST_STATISTICS_H
#define EVENT_INGEST_STATISTICS_H

#include "nodes/pg_list.h"

#include "shmem/histogram.h"
#include "shmem/registry.h"

typedef enum LatencyStage
{
	LATENCY_UPSTREAM,
	LATENCY_BROKER,
	LATENCY_BUFFER,
	LATENCY_PROCESS,
	LATENCY_COMMIT,
	LATENCY_TOTAL,
	LATENCY_END_TO_END,
	LATENCY_STAGES
} LatencyStage;

typedef struct BatchRecord
{
	int32 pid;
	TimestampTz committed_at;
	int64 events;
	int64 bytes;
	int64 rows_written;
	int64 rejected;
	int64 decode_us;
	int64 query_us;
	int64 commit_us;
} BatchRecord;

/* The last events remembered, to tell whether most of them were rejected. */
#define RECENT_EVENTS 20

/* A bit for each of them that is set if it was rejected, the last one lowest, under a leading 1. */
typedef int32 Verdicts;

#define VERDICTS_UNKNOWN 0

static inline bool
verdicts_mostly_reject(Verdicts verdicts)
{
	return 2 * (pg_popcount32(verdicts) - 1) > pg_leftmost_one_pos32(verdicts | 1);
}

/* What only a batch of new events has to add. */
typedef struct Arrivals
{
	Histogram stages[LATENCY_STAGES];
	TimestampTz first_fetched_at;
	uint32 rejects; /* one bit for each of its last RECENT_EVENTS events, the last one lowest */
} Arrivals;

typedef struct LatencySummary
{
	TimestampTz minute;
	const char *stage;
	int64 events;
	double p50_ms;
	double p95_ms;
	double p99_ms;
	double max_ms;
} LatencySummary;

typedef struct Activity
{
	double events_per_second;
	TimestampTz last_arrival;	  /* 0 if there was none */
	TimestampTz oldest_published; /* of all arrivals, or DT_NOEND */
	Verdicts verdicts;
} Activity;

/* Makes room for them, so that recording cannot fail.  The caller holds the lock. */
extern void statistics_prepare(SharedStream *stream);

/* For a worker of the stream: takes up what was saved before the server started. */
extern void statistics_recall(const StreamKey *key, Verdicts verdicts);

/* For a worker of the stream.  arrivals is NULL for a replay or an idle batch. */
extern void statistics_record(const StreamKey *key, const BatchRecord *batch,
							  const Arrivals *arrivals);

extern Activity statistics_activity(const StreamKey *key);

/* BatchRecords, oldest first. */
extern List *statistics_batches(const StreamKey *key);

/* LatencySummaries, one for each stage with events: over five minutes, or minute by minute. */
extern List *statistics_latency(const StreamKey *key);
extern List *statistics_latency_by_minute(const StreamKey *key, TimestampTz since);

#endif
