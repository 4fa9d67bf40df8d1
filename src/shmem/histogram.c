/*
 * Reading and combining histograms.
 */
#include "postgres.h"

#include "shmem/histogram.h"

void
histogram_merge(Histogram *into, const Histogram *from)
{
	if (from->total == 0)
		return;
	for (int i = 0; i < HISTOGRAM_BUCKETS; i++)
		into->counts[i] += from->counts[i];
	into->min = into->total == 0 ? from->min : Min(into->min, from->min);
	into->max = Max(into->max, from->max);
	into->total += from->total;
}

static int64
bucket_middle(int bucket)
{
	int shift = Max((bucket >> HISTOGRAM_STEP_BITS) - 1, 0);
	int64 least = (int64) (bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;

	return least + (INT64CONST(1) << shift) / 2;
}

static double
rounded_ms(int64 microseconds)
{
	int64 unit = 1;

	while (microseconds / unit >= 1000)
		unit *= 10;
	microseconds += unit / 2;
	return (double) (microseconds - microseconds % unit) / 1000;
}

double
histogram_percentile_ms(const Histogram *histogram, double fraction)
{
	int64 seen = 0;
	int bucket = 0;

	if (fraction >= 1)
		return rounded_ms(histogram->max);
	for (; bucket < HISTOGRAM_BUCKETS - 1; bucket++)
	{
		seen += histogram->counts[bucket];
		if ((double) seen >= fraction * (double) histogram->total)
			break;
	}
	return rounded_ms(Min(Max(bucket_middle(bucket), histogram->min), histogram->max));
}
