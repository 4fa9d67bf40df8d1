/*
 * The calls that start, stop and move a stream.
 */
#include "postgres.h"

#include "api/call.h"
#include "base/settings.h"
#include "catalog/dead_letters.h"
#include "catalog/history.h"
#include "kafka/reader.h"
#include "rollup/rollup.h"
#include "shmem/signals.h"
#include "stream/change.h"
#include "stream/condition.h"
#include "stream/positions.h"
#include "stream/seek.h"
#include "stream/session.h"
#include "stream/source_table.h"

static Stream *
named_stream(List *arguments)
{
	return call_stream(call_required_text(arguments, "name"), false);
}

static const TopicTable *
source_of(const Stream *stream)
{
	Impersonation before = session_impersonate(stream);
	const TopicTable *table = source_table_find(stream);

	session_stop_impersonating(before);
	return table;
}

PG_FUNCTION_INFO_V1(event_ingest_start_stream);

Datum
event_ingest_start_stream(PG_FUNCTION_ARGS)
{
	const Stream *stream = call_lock(named_stream(call_arguments(fcinfo)));

	call_check_can_run();
	if (!stream->started || stream->draining || stream->failure != NULL)
		change_start(stream, false);
	else
		signals_poke_on_commit(&stream->key);
	if (!setting_enabled)
		ereport(WARNING, errmsg("stream \"%s\" will not run while event_ingest.enabled is off",
								stream->name));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(event_ingest_stop_stream);

Datum
event_ingest_stop_stream(PG_FUNCTION_ARGS)
{
	const Stream *stream = call_lock(named_stream(call_arguments(fcinfo)));

	if (stream->started)
		change_stop(stream);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(event_ingest_seek_stream);

Datum
event_ingest_seek_stream(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	const Stream *stream = named_stream(arguments);
	const Argument *partition = call_find(arguments, "partition");
	const char *to = call_required_text(arguments, "to_position");
	const char *topic = call_text(arguments, "topic");
	const Seek *seek;

	if (partition != NULL && DatumGetInt32(partition->value) < 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("partition must not be negative"));
	rollup_check_seek(stream, to, topic == NULL && partition == NULL);
	seek = seek_prepare(stream, source_of(stream), to, topic,
						partition ? DatumGetInt32(partition->value) : ALL_PARTITIONS);
	stream = call_lock(stream);
	seek_apply(stream, seek, false);
	rollup_empty(stream);
	change_finish(stream);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(event_ingest_replay_dead_letters);

Datum
event_ingest_replay_dead_letters(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	const Stream *stream = named_stream(arguments);
	const Argument *ids = call_find(arguments, "ids");

	signals_poke_on_commit(&stream->key);
	PG_RETURN_INT64(dead_letters_make_due(stream, ids ? DatumGetArrayTypeP(ids->value) : NULL));
}

static void
raise_not_stuck(const Stream *stream)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("stream \"%s\" is not stuck on an event", stream->name),
			errhint("The column reason of event_ingest.status names the event when it is."));
}

/* The message must be the next one that the stream would read. */
static Message
fetch_stuck_message(const Stream *stream, const Position *position, int64 offset)
{
	KafkaRange *range = palloc(sizeof(KafkaRange));
	KafkaClient *client = kafka_client_open(source_of(stream)->server, KAFKA_PEEK, NULL);
	Message message;

	*range = (KafkaRange) {position->topic, position->partition, position->next, offset + 1};
	if (kafka_reader_next(kafka_reader_start(client, range, 1), &message) < 0 ||
		message.offset != offset)
		raise_not_stuck(stream);
	return message;
}

/* Returns the stream, locked. */
static Stream *
make_dead_letter(Stream *stream, const EventAddress *event, const Rejection *rejection)
{
	int64 generation = stream->generation;
	Positions positions = offsets_load(stream);
	const Position *position = offsets_find(&positions, event->topic, event->partition);
	Message message;

	if (position == NULL || position->next > event->offset)
		raise_not_stuck(stream);
	message = fetch_stuck_message(stream, position, event->offset);

	stream = call_lock(stream);
	positions = offsets_load(stream);
	if (stream->generation != generation ||
		offsets_find(&positions, position->topic, position->partition)->next != position->next)
		raise_not_stuck(stream);

	/* It may crash or block whatever runs it, so it is not replayed unasked. */
	stream->retry_after = NIL;
	dead_letters_add(stream, position, &message, rejection);
	offsets_advance(stream,
					&(Advance) {position, message.offset + 1,
								Max(position->end, message.offset + 1),
								positions_fingerprint(&message), position->event_time, 1},
					1, 0);
	return stream;
}

PG_FUNCTION_INFO_V1(event_ingest_skip_event);

Datum
event_ingest_skip_event(PG_FUNCTION_ARGS)
{
	Stream *stream = named_stream(call_arguments(fcinfo));
	Reason *reason = &condition_of(stream)->reason;
	const EventAddress *event = &reason->stuck_on;
	Rejection rejection = {reason->sqlstate, reason->text};
	bool in_replay = dead_letters_call_off(stream, event, &rejection);

	stream = in_replay ? call_lock(stream) : make_dead_letter(stream, event, &rejection);
	history_add(stream, "skip_event",
				psprintf("topic \"%s\", partition %d, offset %lld %s a dead letter", event->topic,
						 event->partition, (long long) event->offset,
						 in_replay ? "stays" : "is now"),
				NULL);
	if (stream->failure != NULL)
	{
		reason_set(reason, reason->sqlstate,
				   "the event that it failed on is now a dead letter. Call start_stream.", NULL);
		streams_mark_failed(stream, reason);
	}
	change_finish(stream);
	PG_RETURN_VOID();
}
