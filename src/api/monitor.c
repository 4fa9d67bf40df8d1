/*
 * The functions behind the views, for what only shared memory knows.  Anyone can call them with any
 * stream's id, so each checks the caller's rights itself.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/tuplestore.h"

#include "catalog/offsets.h"
#include "stream/condition.h"
#include "stream/sla.h"

/* Starts the function's result.  NULL if it is to stay empty. */
static const Stream *
watched_stream(FunctionCallInfo fcinfo)
{
	const Stream *stream = streams_load(PG_GETARG_INT32(0));

	InitMaterializedSRF(fcinfo, 0);
	return stream != NULL && streams_may_watch(stream) ? stream : NULL;
}

#define add_row(fcinfo, ...)                                                                       \
	add_arguments(fcinfo, (Argument[]) {__VA_ARGS__},                                              \
				  sizeof((Argument[]) {__VA_ARGS__}) / sizeof(Argument))

static void
add_arguments(FunctionCallInfo fcinfo, const Argument *columns, int count)
{
	const ReturnSetInfo *result = castNode(ReturnSetInfo, fcinfo->resultinfo);
	Datum *values = palloc(count * sizeof(Datum));
	bool *nulls = palloc(count * sizeof(bool));

	if (result->setDesc->natts != count)
		elog(ERROR, "the library does not match the extension's version");
	for (int i = 0; i < count; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].null;
	}
	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static Argument
milliseconds(int64 microseconds)
{
	return ARG_FLOAT8((double) microseconds / 1000);
}

/* Never negative, though a standby's clock may be behind its primary's. */
static Argument
staleness(const Standing *standing)
{
	if (standing->caught_up_to == DT_NOBEGIN)
		return (Argument) {INTERVALOID, .null = true};
	return (Argument) {
		INTERVALOID,
		DirectFunctionCall2(timestamp_mi,
							TimestampTzGetDatum(Max(standing->at, standing->caught_up_to)),
							TimestampTzGetDatum(standing->caught_up_to))};
}

/* Of the ways to miss the SLA while running, these two show in no other column. */
static const char *
explain(const Stream *stream, const Condition *condition, const Standing *standing)
{
	const EventAddress *open = &condition->open_transaction;

	if (condition->reason.text[0] != '\0')
		return streams_may_manage(stream) ? condition->reason.text : condition->reason.public_text;
	if (condition->state != STREAM_RUNNING)
		return NULL;
	if (standing->stale && open->topic[0] != '\0')
		return psprintf(
			"a Kafka transaction is open in topic \"%s\", partition %d, at offset %lld. "
			"Have its producer commit or abort it.",
			open->topic, open->partition, (long long) open->offset);
	return standing->rejecting ? MOSTLY_REJECTED ". The view dead_letters says why." : NULL;
}

PG_FUNCTION_INFO_V1(event_ingest_live_status);

Datum
event_ingest_live_status(PG_FUNCTION_ARGS)
{
	const Stream *stream = watched_stream(fcinfo);
	const Condition *condition;
	Standing standing;

	if (stream == NULL)
		return (Datum) 0;
	condition = condition_of(stream);
	standing = sla_standing(stream, condition_caught_up_to(stream));
	add_row(fcinfo, ARG_TEXT(registry_state_name(condition->state)),
			ARG_TEXT(explain(stream, condition, &standing)), ARG_TIME(standing.caught_up_to),
			staleness(&standing), ARG_BOOL(standing.met),
			ARG_FLOAT8(standing.activity.events_per_second));
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(event_ingest_live_breach);

Datum
event_ingest_live_breach(PG_FUNCTION_ARGS)
{
	const Stream *stream = watched_stream(fcinfo);
	const Breach *breach = stream ? sla_present_breach(stream) : NULL;

	if (breach != NULL)
		add_row(fcinfo, ARG_TIME(breach->began_at), ARG_TEXT(breach->cause));
	return (Datum) 0;
}

static void
add_lane(FunctionCallInfo fcinfo, const Lane *lane, const Positions *positions,
		 const uint64 *hashes)
{
	const PartitionEnd *ends = registry_address(lane->ends);
	int at = 0;

	/* Both are by topic and partition, so each search goes on from where the last one ended. */
	for (const PartitionEnd *end = ends; end < ends + lane->end_count; end++)
		for (int tried = 0; tried < positions->count; tried++, at = (at + 1) % positions->count)
			if (hashes[at] == end->topic_hash && positions->items[at].partition == end->partition)
			{
				add_row(fcinfo, ARG_TEXT(positions->items[at].topic), ARG_INT4(end->partition),
						ARG_INT8(end->end),
						((Argument) {INT4OID, Int32GetDatum(lane->pid), lane->pid == 0}));
				break;
			}
}

PG_FUNCTION_INFO_V1(event_ingest_live_partitions);

Datum
event_ingest_live_partitions(PG_FUNCTION_ARGS)
{
	const Stream *stream = watched_stream(fcinfo);
	const SharedStream *shared;
	Positions positions;
	uint64 *hashes;

	if (stream == NULL || registry == NULL)
		return (Datum) 0;
	positions = offsets_load(stream);
	hashes = palloc(positions.count * sizeof(uint64));
	for (int i = 0; i < positions.count; i++)
		hashes[i] = registry_topic_hash(positions.items[i].topic);

	registry_lock(LW_SHARED);
	shared = registry_find_current(&stream->key, stream->generation);
	for (int i = 0; shared != NULL && i < shared->lane_count; i++)
		add_lane(fcinfo, &registry_lanes(shared)[i], &positions, hashes);
	registry_unlock();
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(event_ingest_live_batches);

Datum
event_ingest_live_batches(PG_FUNCTION_ARGS)
{
	const Stream *stream = watched_stream(fcinfo);
	List *batches = stream ? statistics_batches(&stream->key) : NIL;
	ListCell *cell;

	foreach (cell, batches)
	{
		const BatchRecord *batch = lfirst(cell);

		add_row(fcinfo, ARG_INT4(batch->pid), ARG_TIME(batch->committed_at),
				ARG_INT8(batch->events), ARG_INT8(batch->bytes), ARG_INT8(batch->rows_written),
				ARG_INT8(batch->rejected), milliseconds(batch->decode_us),
				milliseconds(batch->query_us), milliseconds(batch->commit_us));
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(event_ingest_live_latency);

Datum
event_ingest_live_latency(PG_FUNCTION_ARGS)
{
	const Stream *stream = watched_stream(fcinfo);
	List *summaries;
	ListCell *cell;

	if (stream == NULL)
		return (Datum) 0;
	summaries = PG_GETARG_BOOL(1) ? statistics_latency_by_minute(&stream->key, DT_NOBEGIN)
								  : statistics_latency(&stream->key);
	foreach (cell, summaries)
	{
		const LatencySummary *summary = lfirst(cell);

		add_row(fcinfo, ARG_TIME(summary->minute), ARG_TEXT(summary->stage),
				ARG_INT8(summary->events), ARG_FLOAT8(summary->p50_ms), ARG_FLOAT8(summary->p95_ms),
				ARG_FLOAT8(summary->p99_ms), ARG_FLOAT8(summary->max_ms));
	}
	return (Datum) 0;
}
