/*
 * Durations in microseconds, counted in buckets whose middle is within 3.2% of all that they hold.
 */
#ifndef EVENT_INGEST_HISTOGRAM_H
#define EVENT_INGEST_HISTOGRAM_H

#include "port/pg_bitutils.h"

#define HISTOGRAM_STEP_BITS 4	/* 16 buckets for each doubling */
#define HISTOGRAM_RANGE_BITS 52 /* 142 years */
#define HISTOGRAM_MOST ((INT64CONST(1) << HISTOGRAM_RANGE_BITS) - 1)
#define HISTOGRAM_BUCKETS ((HISTOGRAM_RANGE_BITS - HISTOGRAM_STEP_BITS + 1) << HISTOGRAM_STEP_BITS)

typedef struct Histogram
{
	int64 total;
	int64 min;
	int64 max;
	uint32 counts[HISTOGRAM_BUCKETS];
} Histogram;

/* A negative duration, which only clocks that disagree can give, counts as none. */
static inline void
histogram_add(Histogram *histogram, int64 microseconds, int count)
{
	int64 value = Min(Max(microseconds, 0), HISTOGRAM_MOST);
	int shift = Max(pg_leftmost_one_pos64(value | 1) - HISTOGRAM_STEP_BITS, 0);

	histogram->counts[((int64) shift << HISTOGRAM_STEP_BITS) + (value >> shift)] += count;
	histogram->min = histogram->total == 0 ? value : Min(histogram->min, value);
	histogram->max = Max(histogram->max, value);
	histogram->total += count;
}

extern void histogram_merge(Histogram *into, const Histogram *from);

/* To three significant digits, since the buckets know no more. */
extern double histogram_percentile_ms(const Histogram *histogram, double fraction);

#endif
