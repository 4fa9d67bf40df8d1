/*
 * The tables of progress and of latency.
 */
#include "postgres.h"

#include "catalog/progress.h"

void
progress_add_rows(const Stream *stream, int64 rows_written)
{
	if (rows_written > 0)
		(void) catalog_query("UPDATE event_ingest.stream_progress"
							 "   SET rows_written = rows_written + $2 WHERE stream_id = $1",
							 ARG_INT4(stream->key.id), ARG_INT8(rows_written));
}

void
progress_raise_caught_up_to(const Stream *stream, TimestampTz time)
{
	(void) catalog_query("UPDATE event_ingest.stream_progress SET caught_up_to = $2"
						 " WHERE stream_id = $1 AND coalesce(caught_up_to, '-infinity') < $2",
						 ARG_INT4(stream->key.id), ARG_TIME(time));
}

bool
progress_read_watermark(const char *name, Snapshot snapshot, TimestampTz *watermark)
{
	QueryResult result =
		catalog_execute_at(snapshot,
						   "SELECT p.watermark FROM event_ingest.stream_definition d"
						   "  JOIN event_ingest.stream_progress p ON p.stream_id = d.id"
						   " WHERE d.name = $1",
						   true, (Argument[]) {ARG_TEXT(name)}, 1);

	if (result.count > 0)
		*watermark = catalog_time(&result, 0, "watermark");
	return result.count > 0;
}

void
progress_raise_watermark(const Stream *stream, TimestampTz time)
{
	(void) catalog_query("UPDATE event_ingest.stream_progress SET watermark = $2"
						 " WHERE stream_id = $1 AND coalesce(watermark, '-infinity') < $2",
						 ARG_INT4(stream->key.id), ARG_TIME(time));
}

void
progress_forget_caught_up_to(const Stream *stream)
{
	(void) catalog_query(
		"UPDATE event_ingest.stream_progress SET caught_up_to = NULL WHERE stream_id = $1",
		ARG_INT4(stream->key.id));
}

void
progress_forget_watermark(const Stream *stream)
{
	(void) catalog_query(
		"UPDATE event_ingest.stream_progress SET watermark = NULL WHERE stream_id = $1",
		ARG_INT4(stream->key.id));
}

bool
progress_set_sla_breached(const Stream *stream, bool breached, TimestampTz caught_up_to)
{
	return catalog_query(
			   "UPDATE event_ingest.stream_progress SET sla_breached = $2, caught_up_to = $3"
			   " WHERE stream_id = $1 AND sla_breached <> $2"
			   "   AND (caught_up_to IS NULL OR caught_up_to <= $3)",
			   ARG_INT4(stream->key.id), ARG_BOOL(breached), ARG_TIME(caught_up_to))
			   .count > 0;
}

Verdicts
progress_verdicts(const Stream *stream)
{
	QueryResult result =
		catalog_query("SELECT verdicts FROM event_ingest.stream_progress WHERE stream_id = $1",
					  ARG_INT4(stream->key.id));

	return result.count > 0 ? DatumGetInt32(catalog_value(&result, 0, "verdicts"))
							: VERDICTS_UNKNOWN;
}

void
progress_save_ends(const Stream *stream)
{
	(void) catalog_query("UPDATE event_ingest.stream_offset o SET end_offset = l.end_offset"
						 "  FROM event_ingest.live_partitions($1) l"
						 " WHERE (o.stream_id, o.topic, o.partition) = ($1, l.topic, l.partition)"
						 "   AND o.end_offset < l.end_offset",
						 ARG_INT4(stream->key.id));
}

static void
save_latency(const Stream *stream, TimestampTz since)
{
	List *summaries = statistics_latency_by_minute(&stream->key, since);
	ListCell *cell;

	/* A restart of the server splits a minute in two, and the larger part stands for it. */
	foreach (cell, summaries)
	{
		const LatencySummary *summary = lfirst(cell);

		(void) catalog_query(
			"INSERT INTO event_ingest.stream_latency AS l VALUES ($1, $2, $3, $4, $5, $6, $7, $8)"
			" ON CONFLICT (stream_id, minute, stage) DO UPDATE"
			" SET events = $4, p50_ms = $5, p95_ms = $6, p99_ms = $7, max_ms = $8"
			" WHERE l.events < $4",
			ARG_INT4(stream->key.id), ARG_TIME(summary->minute), ARG_TEXT(summary->stage),
			ARG_INT8(summary->events), ARG_FLOAT8(summary->p50_ms), ARG_FLOAT8(summary->p95_ms),
			ARG_FLOAT8(summary->p99_ms), ARG_FLOAT8(summary->max_ms));
	}
	if (summaries != NIL && since / USECS_PER_MINUTE != GetCurrentTimestamp() / USECS_PER_MINUTE)
		(void) catalog_query("DELETE FROM event_ingest.stream_latency"
							 " WHERE stream_id = $1 AND minute < now() - interval '48 hours'",
							 ARG_INT4(stream->key.id));
}

void
progress_save_statistics(const Stream *stream, TimestampTz since)
{
	Verdicts verdicts = statistics_activity(&stream->key).verdicts;

	if (verdicts != VERDICTS_UNKNOWN)
		(void) catalog_query("UPDATE event_ingest.stream_progress SET verdicts = $2"
							 " WHERE stream_id = $1 AND verdicts <> $2",
							 ARG_INT4(stream->key.id), ARG_INT4(verdicts));
	save_latency(stream, since);
}
