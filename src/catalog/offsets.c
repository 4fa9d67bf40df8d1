/*
 * The table of offsets.  A batch changes no indexed column of it, so its updates stay on the page.
 */
#include "postgres.h"

#include "base/errors.h"
#include "catalog/offsets.h"

#define INSERT_POSITION                                                                            \
	"INSERT INTO event_ingest.stream_offset (stream_id, topic, partition, next_offset,"            \
	"    end_offset, subscribed, cluster_id, incarnation, fingerprint_offset, fingerprint,"        \
	"    event_time) "                                                                             \
	"VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) "                                       \
	"ON CONFLICT (stream_id, topic, partition) "

OffsetTotals
offsets_totals(const Stream *stream)
{
	QueryResult result = catalog_query(
		"SELECT sum(events)::bigint AS events,"
		"       sum(end_offset - next_offset) FILTER (WHERE subscribed)::bigint AS lag"
		"  FROM event_ingest.stream_offset WHERE stream_id = $1",
		ARG_INT4(stream->key.id));

	return (OffsetTotals) {DatumGetInt64(catalog_value(&result, 0, "events")),
						   DatumGetInt64(catalog_value(&result, 0, "lag"))};
}

Positions
offsets_load(const Stream *stream)
{
	QueryResult result = catalog_query(
		"SELECT * FROM event_ingest.stream_offset WHERE stream_id = $1 ORDER BY topic, partition",
		ARG_INT4(stream->key.id));
	Positions positions = {result.count, palloc(result.count * sizeof(Position))};

	for (int row = 0; row < result.count; row++)
		positions.items[row] = (Position) {
			.topic = catalog_text(&result, row, "topic"),
			.partition = DatumGetInt32(catalog_value(&result, row, "partition")),
			.next = DatumGetInt64(catalog_value(&result, row, "next_offset")),
			.end = DatumGetInt64(catalog_value(&result, row, "end_offset")),
			.subscribed = DatumGetBool(catalog_value(&result, row, "subscribed")),
			.cluster_id = catalog_text(&result, row, "cluster_id"),
			.incarnation = DatumGetInt32(catalog_value(&result, row, "incarnation")),
			.fingerprint = {DatumGetInt64(catalog_value(&result, row, "fingerprint_offset")),
							DatumGetInt64(catalog_value(&result, row, "fingerprint"))},
			.event_time = catalog_time(&result, row, "event_time"),
		};
	return positions;
}

static int
compare_positions(const void *a, const void *b)
{
	const Position *left = a;
	const Position *right = b;
	int order = strcmp(left->topic, right->topic);

	return order != 0 ? order : left->partition - right->partition;
}

Position *
offsets_find(const Positions *positions, const char *topic, int32 partition)
{
	Position wanted = {unconstify(char *, topic), partition};

	return bsearch(&wanted, positions->items, positions->count, sizeof(Position),
				   compare_positions);
}

static void
write_position(const char *sql, const Stream *stream, const Position *position)
{
	Argument arguments[] = {ARG_INT4(stream->key.id),
							ARG_TEXT(position->topic),
							ARG_INT4(position->partition),
							ARG_INT8(position->next),
							ARG_INT8(position->end),
							ARG_BOOL(position->subscribed),
							ARG_TEXT(position->cluster_id),
							ARG_INT4(position->incarnation),
							ARG_INT8(position->fingerprint.offset),
							ARG_INT8(position->fingerprint.checksum),
							ARG_TIME(position->event_time)};

	(void) catalog_execute(sql, true, arguments, lengthof(arguments));
}

void
offsets_add(const Stream *stream, const Position *position)
{
	write_position(INSERT_POSITION "DO NOTHING", stream, position);
}

void
offsets_store(const Stream *stream, const Position *position)
{
	write_position(INSERT_POSITION
				   "DO UPDATE SET next_offset = $4, end_offset = $5, subscribed = $6,"
				   "    cluster_id = $7, incarnation = $8, fingerprint_offset = $9,"
				   "    fingerprint = $10, event_time = $11",
				   stream, position);
}

bool
offsets_subscribe(const Stream *stream, const Position *position, bool subscribed)
{
	return catalog_query(
			   "UPDATE event_ingest.stream_offset SET subscribed = $4"
			   " WHERE stream_id = $1 AND topic = $2 AND partition = $3 AND subscribed <> $4",
			   ARG_INT4(stream->key.id), ARG_TEXT(position->topic), ARG_INT4(position->partition),
			   ARG_BOOL(subscribed))
			   .count > 0;
}

void
offsets_advance(const Stream *stream, const Advance *advances, int count, int64 rows_written)
{
	static const Oid types[] = {TEXTOID, INT4OID, INT8OID,		  INT8OID, INT8OID,
								INT8OID, INT8OID, TIMESTAMPTZOID, INT8OID, INT8OID};
	Datum *columns = palloc(lengthof(types) * count * sizeof(Datum));
	Argument arguments[1 + lengthof(types)] = {ARG_INT4(stream->key.id)};

	for (int i = 0; i < count; i++)
	{
		const Advance *advance = &advances[i];
		Datum row[lengthof(types)] = {CStringGetTextDatum(advance->from->topic),
									  Int32GetDatum(advance->from->partition),
									  Int64GetDatum(advance->from->next),
									  Int64GetDatum(advance->next),
									  Int64GetDatum(advance->end),
									  Int64GetDatum(advance->fingerprint.offset),
									  Int64GetDatum(advance->fingerprint.checksum),
									  TimestampTzGetDatum(advance->event_time),
									  Int64GetDatum(advance->events),
									  Int64GetDatum(i == 0 ? rows_written : 0)};

		for (size_t column = 0; column < lengthof(types); column++)
			columns[column * count + i] = row[column];
	}
	for (size_t column = 0; column < lengthof(types); column++)
		arguments[1 + column] =
			catalog_array_argument(types[column], &columns[column * count], count);

	if (catalog_execute(
			"UPDATE event_ingest.stream_offset o"
			"   SET next_offset = a.next, end_offset = a.end_offset,"
			"       fingerprint_offset = a.fingerprint_offset, fingerprint = a.fingerprint,"
			"       event_time = nullif(a.event_time, '-infinity'), events = o.events + a.events,"
			"       rows_written = o.rows_written + a.rows_written"
			"  FROM unnest($2, $3, $4, $5, $6, $7, $8, $9, $10, $11)"
			"       AS a (topic, partition, previous, next, end_offset, fingerprint_offset,"
			"             fingerprint, event_time, events, rows_written)"
			" WHERE (o.stream_id, o.topic, o.partition, o.next_offset)"
			"     = ($1, a.topic, a.partition, a.previous)",
			true, arguments, lengthof(arguments))
			.count != count)
		ereport(ERROR, errcode(ERRCODE_STREAM_SUPERSEDED),
				errmsg("the offsets of stream \"%s\" have moved", stream->name));
}
