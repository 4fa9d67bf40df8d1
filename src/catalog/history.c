/*
 * The table of history.
 */
#include "postgres.h"

#include "commands/async.h"
#include "utils/json.h"

#include "catalog/history.h"

#define ENTRIES_KEPT 1000
#define CHANNEL "event_ingest"

static void
add_entry(const Stream *stream, TimestampTz at, const char *kind, const char *detail,
		  const char *public_detail)
{
	(void) catalog_query(
		"INSERT INTO event_ingest.stream_history (stream_id, at, kind, detail, public_detail)"
		" VALUES ($1, $2, $3, $4, $5)",
		ARG_INT4(stream->key.id), ARG_TIME(at), ARG_TEXT(kind), ARG_TEXT(detail),
		ARG_TEXT(public_detail));
}

static void
prune(const Stream *stream)
{
	(void) catalog_query(
		"DELETE FROM event_ingest.stream_history"
		" WHERE stream_id = $1 AND id IN ("
		"    SELECT id FROM event_ingest.stream_history"
		"     WHERE stream_id = $1 AND kind <> 'skipped' ORDER BY id DESC OFFSET $2)",
		ARG_INT4(stream->key.id), ARG_INT8(ENTRIES_KEPT));
}

void
history_add(const Stream *stream, const char *kind, const char *detail, const char *public_detail)
{
	add_entry(stream, GetCurrentTimestamp(), kind, detail, public_detail);
	prune(stream);
}

void
history_add_at(const Stream *stream, TimestampTz at, const char *kind, const char *detail)
{
	add_entry(stream, at, kind, detail, NULL);
	prune(stream);
}

TimestampTz
history_last_time(const Stream *stream)
{
	QueryResult result = catalog_query("SELECT at FROM event_ingest.stream_history"
									   " WHERE stream_id = $1 ORDER BY id DESC LIMIT 1",
									   ARG_INT4(stream->key.id));

	return result.count > 0 ? catalog_time(&result, 0, "at") : DT_NOBEGIN;
}

bool
history_has(const Stream *stream, const char *kind, const char *detail)
{
	return catalog_query("SELECT FROM event_ingest.stream_history"
						 " WHERE stream_id = $1 AND kind = $2 AND detail = $3 LIMIT 1",
						 ARG_INT4(stream->key.id), ARG_TEXT(kind), ARG_TEXT(detail))
			   .count > 0;
}

void
history_add_skipped(const Stream *stream, const Position *position, int64 end, const char *why)
{
	add_entry(stream, GetCurrentTimestamp(), "skipped",
			  psprintf("topic \"%s\", partition %d, offsets %lld to %lld: %s", position->topic,
					   position->partition, (long long) position->next, (long long) end - 1, why),
			  NULL);
}

void
history_announce(const Stream *stream, StreamState state, const Reason *reason)
{
	static const char *const kinds[] = {
		[STREAM_STOPPED] = "stopped", [STREAM_RUNNING] = "running", [STREAM_STARTING] = "started",
		[STREAM_RETRYING] = "error",  [STREAM_FAILED] = "failed",
	};
	StringInfoData payload;

	history_add(stream, kinds[state], reason ? reason->text : NULL,
				reason ? reason->public_text : NULL);

	/* Any role may listen, so the reason stays out. */
	initStringInfo(&payload);
	appendStringInfoString(&payload, "{\"stream\": ");
	escape_json(&payload, stream->name);
	appendStringInfo(&payload, ", \"state\": \"%s\"}", registry_state_name(state));
	Async_Notify(CHANNEL, payload.data);
}
