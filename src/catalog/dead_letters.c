/*
 * The table of dead letters.
 */
#include "postgres.h"

#include "compat.h"
#include "catalog/dead_letters.h"

static Argument
bytes_argument(Bytes bytes)
{
	if (bytes.data == NULL)
		return (Argument) {BYTEAOID, 0, true};
	return (Argument) {
		BYTEAOID, PointerGetDatum(cstring_to_text_with_len(bytes.data, (int) bytes.len)), false};
}

static Bytes
to_bytes(Datum value, bool null)
{
	if (null)
		return (Bytes) {NULL, 0};
	return (Bytes) {VARDATA_ANY(DatumGetPointer(value)), VARSIZE_ANY_EXHDR(DatumGetPointer(value))};
}

static Argument
headers_argument(const Message *message)
{
	ArrayBuildState *array = NULL;
	ListCell *cell;

	foreach (cell, message_headers(message))
	{
		const MessageHeader *header = lfirst(cell);
		Argument name = bytes_argument((Bytes) {header->name, strlen(header->name)});
		Argument value = bytes_argument(header->value);

		array = accumArrayResult(array, name.value, false, BYTEAOID, CurrentMemoryContext);
		array = accumArrayResult(array, value.value, value.null, BYTEAOID, CurrentMemoryContext);
	}
	return (Argument) {BYTEAARRAYOID, array ? makeArrayResult(array, CurrentMemoryContext) : 0,
					   array == NULL};
}

List *
dead_letters_headers(void *array)
{
	List *headers = NIL;
	Datum *elements;
	bool *nulls;
	int count;

	if (array == NULL)
		return NIL;
	deconstruct_array(array, BYTEAOID, -1, false, TYPALIGN_INT, &elements, &nulls, &count);
	for (int i = 0; i + 1 < count; i += 2)
	{
		MessageHeader *header = palloc(sizeof(MessageHeader));

		header->name = nulls[i] ? "" : TextDatumGetCString(elements[i]);
		header->value = to_bytes(elements[i + 1], nulls[i + 1]);
		headers = lappend(headers, header);
	}
	return headers;
}

/* How long after its attempts so far a dead letter is due again; NULL for never. */
static Argument
retry_delay(const Stream *stream, int attempts)
{
	if (attempts > list_length(stream->retry_after))
		return (Argument) {INTERVALOID, 0, true};
	return (Argument) {INTERVALOID, PointerGetDatum(list_nth(stream->retry_after, attempts - 1)),
					   false};
}

void
dead_letters_add(const Stream *stream, const Position *position, const Message *message,
				 const Rejection *rejection)
{
	(void) catalog_query(
		"INSERT INTO event_ingest.stream_dead_letter (stream_id, topic, partition, incarnation,"
		"    kafka_offset, kafka_timestamp, key, value, headers, error_code, error, retry_at) "
		"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, clock_timestamp() + $12)",
		ARG_INT4(stream->key.id), ARG_TEXT(position->topic), ARG_INT4(position->partition),
		ARG_INT4(position->incarnation), ARG_INT8(message->offset), ARG_TIME(message->timestamp),
		bytes_argument(message->key), bytes_argument(message->value), headers_argument(message),
		ARG_TEXT(unpack_sql_state(rejection->sqlstate)), ARG_TEXT(rejection->cause),
		retry_delay(stream, 1));
}

static Bytes
read_bytes(const QueryResult *result, int row, const char *column)
{
	return to_bytes(catalog_value(result, row, column), catalog_is_null(result, row, column));
}

int
dead_letters_read_due(const Stream *stream, int most, Message *messages, Claim *claims)
{
	/* Those that were made due together are replayed in the order of their rejection. */
	QueryResult result = catalog_query(
		"SELECT * FROM ("
		"    SELECT *, sum(size) OVER (ORDER BY retry_at, id) - size AS bytes_before FROM ("
		"        SELECT *, xmin AS version, coalesce(octet_length(value), 0)"
		"                                   + coalesce(octet_length(key), 0) AS size"
		"          FROM event_ingest.stream_dead_letter"
		"         WHERE stream_id = $1 AND retry_at <= $2 ORDER BY retry_at, id LIMIT $3) due) sized"
		" WHERE bytes_before < $4 ORDER BY id",
		ARG_INT4(stream->key.id), ARG_TIME(GetCurrentTimestamp()),
		ARG_INT8(Min(most, stream->max_batch_events)), ARG_INT8(stream->max_batch_bytes));

	for (int row = 0; row < result.count; row++)
	{
		messages[row] = (Message) {
			.topic = catalog_text(&result, row, "topic"),
			.partition = DatumGetInt32(catalog_value(&result, row, "partition")),
			.offset = DatumGetInt64(catalog_value(&result, row, "kafka_offset")),
			.timestamp = catalog_time(&result, row, "kafka_timestamp"),
			.key = read_bytes(&result, row, "key"),
			.value = read_bytes(&result, row, "value"),
			.read_headers = dead_letters_headers,
			.origin = DatumGetPointer(catalog_value(&result, row, "headers")),
		};
		claims[row] =
			(Claim) {DatumGetInt64(catalog_value(&result, row, "id")),
					 DatumGetTransactionId(catalog_value(&result, row, "version")),
					 DatumGetInt32(catalog_value(&result, row, "attempts")), messages[row].value};
	}
	return result.count;
}

static void
delete_replayed(const Claim *claim)
{
	if (catalog_query("DELETE FROM event_ingest.stream_dead_letter"
					  " WHERE id = $1 AND value IS NOT DISTINCT FROM $2",
					  ARG_INT8(claim->id), bytes_argument(claim->value))
			.count == 0)
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("dead letter %lld changed during its replay", (long long) claim->id));
}

/* One that was edited or made due again meanwhile stays due, since the cause may be gone by now. */
static void
record_failure(const Stream *stream, const Claim *claim, const Rejection *rejection)
{
	(void) catalog_query("UPDATE event_ingest.stream_dead_letter"
						 "   SET error_code = $3, error = $4, attempts = attempts + 1,"
						 "       retry_at = clock_timestamp() + $5"
						 " WHERE id = $1 AND xmin = $2",
						 ARG_INT8(claim->id),
						 ((Argument) {XIDOID, TransactionIdGetDatum(claim->version), false}),
						 ARG_TEXT(unpack_sql_state(rejection->sqlstate)),
						 ARG_TEXT(rejection->cause), retry_delay(stream, claim->attempts + 1));
}

void
dead_letters_settle(const Stream *stream, const Claim *claims, Rejection *const *rejections,
					int count)
{
	for (int i = 0; i < count; i++)
	{
		if (rejections[i] == NULL)
			delete_replayed(&claims[i]);
		else
			record_failure(stream, &claims[i], rejections[i]);
	}
}

int64
dead_letters_make_due(const Stream *stream, ArrayType *ids)
{
	/* One that is due already keeps its time, which a call of wait_for may be waiting on. */
	return catalog_query("UPDATE event_ingest.stream_dead_letter SET retry_at = least(retry_at, $3)"
						 " WHERE stream_id = $1 AND ($2 IS NULL OR id IN (SELECT unnest($2)))",
						 ARG_INT4(stream->key.id),
						 ((Argument) {INT8ARRAYOID, PointerGetDatum(ids), ids == NULL}),
						 ARG_TIME(GetCurrentTimestamp()))
		.count;
}

bool
dead_letters_call_off(const Stream *stream, const EventAddress *event, const Rejection *rejection)
{
	return catalog_query(
			   "UPDATE event_ingest.stream_dead_letter"
			   "   SET error_code = $5, error = $6, attempts = attempts + 1, retry_at = NULL"
			   " WHERE stream_id = $1 AND topic = $2 AND partition = $3 AND kafka_offset = $4"
			   "   AND retry_at <= $7",
			   ARG_INT4(stream->key.id), ARG_TEXT(event->topic), ARG_INT4(event->partition),
			   ARG_INT8(event->offset), ARG_TEXT(unpack_sql_state(rejection->sqlstate)),
			   ARG_TEXT(rejection->cause), ARG_TIME(GetCurrentTimestamp()))
			   .count > 0;
}

int64
dead_letters_count(const Stream *stream)
{
	QueryResult result =
		catalog_query("SELECT count(*) FROM event_ingest.stream_dead_letter WHERE stream_id = $1",
					  ARG_INT4(stream->key.id));

	return DatumGetInt64(catalog_value(&result, 0, "count"));
}

bool
dead_letters_any_due(const Stream *stream, TimestampTz time)
{
	/* The order keeps it on the index, where finding none is quick too. */
	return catalog_query("SELECT FROM event_ingest.stream_dead_letter"
						 " WHERE stream_id = $1 AND retry_at <= $2 ORDER BY retry_at LIMIT 1",
						 ARG_INT4(stream->key.id), ARG_TIME(time))
			   .count > 0;
}

int64
dead_letters_delete_from(const Stream *stream, const Position *position)
{
	return catalog_query("DELETE FROM event_ingest.stream_dead_letter"
						 " WHERE stream_id = $1 AND topic = $2 AND partition = $3"
						 "   AND incarnation = $4 AND kafka_offset >= $5",
						 ARG_INT4(stream->key.id), ARG_TEXT(position->topic),
						 ARG_INT4(position->partition), ARG_INT4(position->incarnation),
						 ARG_INT8(position->next))
		.count;
}

bool
dead_letters_edit(const Stream *stream, int64 id, Argument value)
{
	return catalog_query("UPDATE event_ingest.stream_dead_letter SET value = $3"
						 " WHERE stream_id = $1 AND id = $2",
						 ARG_INT4(stream->key.id), ARG_INT8(id), value)
			   .count > 0;
}

bool
dead_letters_delete(const Stream *stream, int64 id)
{
	return catalog_query(
			   "DELETE FROM event_ingest.stream_dead_letter WHERE stream_id = $1 AND id = $2",
			   ARG_INT4(stream->key.id), ARG_INT8(id))
			   .count > 0;
}
