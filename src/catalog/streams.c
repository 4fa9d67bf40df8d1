/*
 * Reading and writing streams' definitions.  Defaults are those of the table's columns; ranges are
 * checked here, on loading, so that no stream is ever run with a value outside them.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "catalog/streams.h"

#define MAX_WORKERS 256
#define MAX_BATCH_EVENTS 5000000
#define MAX_BATCH_BYTES ((int64) 1 << 30)
#define MAX_INTERVAL_DAYS 36500

/* A row of stream_run counts only in the database and the catalog that it was written in. */
#define SELECT_STREAMS                                                                             \
	"SELECT d.*, d.tableoid AS catalog, r.*, p.caught_up_to,"                                      \
	"       event_ingest.group_of(d.name, d.group_id) AS effective_group_id"                       \
	"  FROM event_ingest.stream_definition d"                                                      \
	"  JOIN event_ingest.stream_progress p ON p.stream_id = d.id"                                  \
	"  LEFT JOIN event_ingest.stream_run r"                                                        \
	"    ON r.stream_id = d.id AND r.database_oid = $1 AND r.catalog_oid = d.tableoid "

static void
check_option(bool valid, const char *option, const char *requirement)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be %s", option, requirement));
}

static int64
to_microseconds(Datum datum, const char *option, bool may_be_zero)
{
	const Interval *interval = DatumGetIntervalP(datum);
	double days = (double) interval->month * DAYS_PER_MONTH + interval->day;
	double microseconds = days * USECS_PER_DAY + (double) interval->time;

	check_option(may_be_zero ? microseconds >= 0 : microseconds >= 1000, option,
				 may_be_zero ? "zero or more" : "at least 1 ms");
	check_option(microseconds <= (double) MAX_INTERVAL_DAYS * USECS_PER_DAY, option,
				 "at most " CppAsString2(MAX_INTERVAL_DAYS) " days");
	return (int64) microseconds;
}

static int64
read_interval(const QueryResult *result, int row, const char *option, bool may_be_zero)
{
	if (catalog_is_null(result, row, option))
		return NO_INTERVAL;
	return to_microseconds(catalog_value(result, row, option), option, may_be_zero);
}

static int64
read_count(int64 value, const char *option, int64 most)
{
	check_option(value >= 1 && value <= most, option,
				 psprintf("between 1 and %lld", (long long) most));
	return value;
}

static char *
read_choice(const QueryResult *result, int row, const char *option, const char *a, const char *b)
{
	char *value = catalog_text(result, row, option);

	check_option(value == NULL || strcmp(value, a) == 0 || strcmp(value, b) == 0, option,
				 psprintf("'%s' or '%s'", a, b));
	return value;
}

/* The elements of an array of text, as C strings, or of intervals. */
static List *
read_array(const QueryResult *result, int row, const char *option)
{
	List *elements = NIL;
	ArrayType *array;
	ArrayIterator iterator;
	Datum element;
	bool null;

	if (catalog_is_null(result, row, option))
		return NIL;
	array = DatumGetArrayTypeP(catalog_value(result, row, option));
	iterator = array_create_iterator(array, 0, NULL);
	while (array_iterate(iterator, &element, &null))
	{
		check_option(!null, option, "without NULLs");
		if (ARR_ELEMTYPE(array) == TEXTOID)
			element = CStringGetDatum(TextDatumGetCString(element));
		else
			(void) to_microseconds(element, option, true);
		elements = lappend(elements, DatumGetPointer(element));
	}
	return elements;
}

static void
parse_shard(Stream *stream)
{
	char *slash;
	char *end;
	long remainder;
	long count;

	stream->shard_count = 1;
	if (stream->shard == NULL)
		return;
	remainder = strtol(stream->shard, &slash, 10);
	count = strtol(*slash == '/' ? slash + 1 : "", &end, 10);
	check_option(slash > stream->shard && *end == '\0' && remainder >= 0 && remainder < count &&
					 count <= PG_INT32_MAX,
				 "shard", "a remainder and a divisor, such as '0/4' to '3/4'");
	stream->shard_remainder = (int) remainder;
	stream->shard_count = (int) count;
}

static void
read_options(Stream *stream, const QueryResult *result, int row)
{
	stream->query = catalog_text(result, row, "query");
	stream->source = catalog_text(result, row, "source");
	stream->start_from = catalog_text(result, row, "start_from");
	stream->workers = (int) read_count(DatumGetInt32(catalog_value(result, row, "workers")),
									   "workers", MAX_WORKERS);
	stream->shard = catalog_text(result, row, "shard");
	parse_shard(stream);
	stream->trigger_interval = read_interval(result, row, "trigger_interval", true);
	stream->max_batch_events =
		(int) read_count(DatumGetInt32(catalog_value(result, row, "max_batch_events")),
						 "max_batch_events", MAX_BATCH_EVENTS);
	stream->max_batch_bytes =
		read_count(DatumGetInt64(catalog_value(result, row, "max_batch_bytes")), "max_batch_bytes",
				   MAX_BATCH_BYTES);
	stream->batch_timeout = read_interval(result, row, "batch_timeout", false);
	stream->latest_by = read_array(result, row, "latest_by");
	stream->idle_interval = read_interval(result, row, "idle_interval", false);
	stream->on_error = read_choice(result, row, "on_error", "dead_letter", "stop");
	stream->max_reject_ratio = DatumGetFloat8(catalog_value(result, row, "max_reject_ratio"));
	check_option(stream->max_reject_ratio >= 0 && stream->max_reject_ratio <= 1, "max_reject_ratio",
				 "between 0 and 1");
	stream->retry_after = read_array(result, row, "retry_after");
	stream->skip_lost_data =
		strcmp(read_choice(result, row, "on_data_loss", "stop", "skip"), "skip") == 0;
	stream->allowed_lateness = read_interval(result, row, "allowed_lateness", true);
	stream->sla = read_interval(result, row, "sla", false);
	stream->search_path = catalog_text(result, row, "search_path");
	stream->time_zone = catalog_text(result, row, "time_zone");
	stream->group_id = catalog_text(result, row, "effective_group_id");
	stream->group_server = catalog_text(result, row, "group_server");
	stream->rollup_query = catalog_text(result, row, "rollup_query");
	stream->rollup_schema = catalog_text(result, row, "rollup_schema");
}

static Reason *
read_failure(const QueryResult *result, int row)
{
	const char *code = catalog_text(result, row, "failure_code");
	const char *topic = catalog_text(result, row, "stuck_topic");
	Reason *reason;

	if (code == NULL)
		return NULL;
	reason = palloc0(sizeof(Reason));
	reason_set(reason, MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4]),
			   catalog_text(result, row, "failure"), catalog_text(result, row, "public_failure"));
	strlcpy(reason->stuck_on.topic, topic, sizeof(reason->stuck_on.topic));
	reason->stuck_on.partition = DatumGetInt32(catalog_value(result, row, "stuck_partition"));
	reason->stuck_on.offset = DatumGetInt64(catalog_value(result, row, "stuck_offset"));
	return reason;
}

static Stream *
read_stream(QueryResult result, int row)
{
	Stream *stream;

	if (row >= result.count)
		return NULL;
	stream = palloc0(sizeof(Stream));
	stream->key.database = MyDatabaseId;
	stream->key.catalog = DatumGetObjectId(catalog_value(&result, row, "catalog"));
	stream->key.id = DatumGetInt32(catalog_value(&result, row, "id"));
	stream->name = catalog_text(&result, row, "name");
	stream->owner = DatumGetObjectId(catalog_value(&result, row, "owner"));
	stream->generation = DatumGetInt64(catalog_value(&result, row, "generation"));
	read_options(stream, &result, row);

	stream->started = !catalog_is_null(&result, row, "stream_id");
	stream->draining = DatumGetBool(catalog_value(&result, row, "draining"));
	stream->failure = read_failure(&result, row);
	stream->caught_up_to = catalog_time(&result, row, "caught_up_to");
	return stream;
}

Stream *
streams_find(const char *name)
{
	return read_stream(
		catalog_query(SELECT_STREAMS "WHERE d.name = $2", ARG_OID(MyDatabaseId), ARG_TEXT(name)),
		0);
}

Stream *
streams_load(int32 id)
{
	return read_stream(
		catalog_query(SELECT_STREAMS "WHERE d.id = $2", ARG_OID(MyDatabaseId), ARG_INT4(id)), 0);
}

List *
streams_all(void)
{
	QueryResult result = catalog_query(SELECT_STREAMS "ORDER BY d.id", ARG_OID(MyDatabaseId));
	List *streams = NIL;

	for (int row = 0; row < result.count; row++)
		streams = lappend(streams, read_stream(result, row));
	return streams;
}

bool
streams_may_manage(const Stream *stream)
{
	return has_privs_of_role(GetUserId(), stream->owner);
}

bool
streams_may_watch(const Stream *stream)
{
	return streams_may_manage(stream) || has_privs_of_role(GetUserId(), ROLE_PG_MONITOR);
}

void
streams_raise_duplicate(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("stream \"%s\" already exists", name),
			errhint("To redefine it, add or_replace => true."));
}

int32
streams_insert(const char *name, Oid owner, const char *query)
{
	QueryResult result = catalog_query(
		"WITH d AS (INSERT INTO event_ingest.stream_definition (name, owner, query)"
		"           VALUES ($1, $2, $3) ON CONFLICT (name) DO NOTHING RETURNING id) "
		"INSERT INTO event_ingest.stream_progress (stream_id) SELECT id FROM d RETURNING stream_id",
		ARG_TEXT(name), ARG_OID(owner), ARG_TEXT(query));

	if (result.count == 0)
		streams_raise_duplicate(name);
	return DatumGetInt32(catalog_value(&result, 0, "stream_id"));
}

void
streams_set(const Stream *stream, const char *column, Argument value)
{
	(void) catalog_execute(
		psprintf("UPDATE event_ingest.stream_definition SET %s = $2 WHERE id = $1",
				 quote_identifier(column)),
		false, (Argument[]) {ARG_INT4(stream->key.id), value}, 2);
}

void
streams_reset(const Stream *stream, const char *column)
{
	(void) catalog_execute(
		psprintf("UPDATE event_ingest.stream_definition SET %s = DEFAULT WHERE id = $1",
				 quote_identifier(column)),
		false, (Argument[]) {ARG_INT4(stream->key.id)}, 1);
}

void
streams_delete(const Stream *stream)
{
	(void) catalog_query("DELETE FROM event_ingest.stream_definition WHERE id = $1;"
						 "DELETE FROM event_ingest.stream_run WHERE stream_id = $1;"
						 "DELETE FROM event_ingest.stream_progress WHERE stream_id = $1;"
						 "DELETE FROM event_ingest.stream_offset WHERE stream_id = $1;"
						 "DELETE FROM event_ingest.stream_dead_letter WHERE stream_id = $1;"
						 "DELETE FROM event_ingest.stream_history WHERE stream_id = $1;"
						 "DELETE FROM event_ingest.stream_latency WHERE stream_id = $1",
						 ARG_INT4(stream->key.id));
}

void
streams_mark_stopped(const Stream *stream)
{
	(void) catalog_query("DELETE FROM event_ingest.stream_run WHERE stream_id = $1",
						 ARG_INT4(stream->key.id));
}

void
streams_mark_started(const Stream *stream, bool draining)
{
	streams_mark_stopped(stream);
	(void) catalog_query("INSERT INTO event_ingest.stream_run VALUES ($1, $2, $3, $4)",
						 ARG_INT4(stream->key.id), ARG_OID(stream->key.database),
						 ARG_OID(stream->key.catalog), ARG_BOOL(draining));
}

void
streams_mark_failed(const Stream *stream, const Reason *reason)
{
	(void) catalog_query("UPDATE event_ingest.stream_run"
						 "   SET failure_code = $2, failure = $3, public_failure = $4,"
						 "       stuck_topic = $5, stuck_partition = $6, stuck_offset = $7"
						 " WHERE stream_id = $1",
						 ARG_INT4(stream->key.id), ARG_TEXT(unpack_sql_state(reason->sqlstate)),
						 ARG_TEXT(reason->text), ARG_TEXT(reason->public_text),
						 ARG_TEXT(reason->stuck_on.topic), ARG_INT4(reason->stuck_on.partition),
						 ARG_INT8(reason->stuck_on.offset));
}
