/*
 * A definition is written first and checked as it then stands, since an error undoes it anyway.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "api/call.h"
#include "api/define.h"
#include "base/options.h"
#include "catalog/dead_letters.h"
#include "catalog/history.h"
#include "catalog/locks.h"
#include "catalog/progress.h"
#include "rollup/rollup.h"
#include "stream/change.h"
#include "stream/latest.h"
#include "stream/seek.h"
#include "stream/session.h"
#include "stream/source_table.h"
#include "stream/statements.h"

/* Each is a column of the table of definitions, an argument, and can be reset. */
#define PLAIN_OPTIONS                                                                              \
	"workers, trigger_interval, max_batch_events, max_batch_bytes, batch_timeout, latest_by,"      \
	"idle_interval, on_error, max_reject_ratio, retry_after, on_data_loss, allowed_lateness, sla," \
	"search_path, time_zone, group_id"

static Argument
size_in_bytes(const Argument *size)
{
	Oid output;
	bool varlena;

	getTypeOutputInfo(size->type, &output, &varlena);
	return ARG_INT8(DatumGetInt64(DirectFunctionCall1(
		pg_size_bytes, CStringGetTextDatum(OidOutputFunctionCall(output, size->value)))));
}

static void
reset_option(const Stream *stream, const char *option)
{
	if (strcmp(option, "search_path") == 0)
		streams_set(stream, option, ARG_TEXT(GetConfigOption("search_path", false, false)));
	else if (strcmp(option, "time_zone") == 0)
		streams_set(stream, option, ARG_TEXT(GetConfigOption("TimeZone", false, false)));
	else
		streams_reset(stream, option);
}

static List *
options_to_reset(List *arguments)
{
	const Argument *reset = call_find(arguments, "reset");
	List *names = NIL;
	ArrayIterator iterator;
	Datum element;
	bool null;

	if (reset == NULL)
		return NIL;
	iterator = array_create_iterator(DatumGetArrayTypeP(reset->value), 0, NULL);
	while (array_iterate(iterator, &element, &null))
	{
		char *name = null ? "" : TextDatumGetCString(element);
		const char *nearest = options_nearest(name, options_split(PLAIN_OPTIONS));

		if (nearest == NULL || strcmp(nearest, name) != 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("\"%s\" is not an option that can be reset", name),
					nearest ? errhint("Perhaps you meant \"%s\".", nearest) : 0);
		if (call_find(arguments, name) != NULL)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("option \"%s\" cannot be both set and reset", name));
		names = lappend(names, name);
	}
	return names;
}

static void
store_options(const Stream *stream, List *arguments, List *resets)
{
	ListCell *cell;

	foreach (cell, resets)
		reset_option(stream, lfirst(cell));
	foreach (cell, options_split(PLAIN_OPTIONS ", query"))
	{
		const char *option = lfirst(cell);
		const Argument *value = call_find(arguments, option);

		if (value != NULL)
			streams_set(stream, option,
						strcmp(option, "max_batch_bytes") == 0 ? size_in_bytes(value) : *value);
	}
}

static void
store_owner(const Stream *stream, const char *name)
{
	Oid owner = get_role_oid(name, false);

	if (!compat_can_set_role(GetUserId(), owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be able to SET ROLE \"%s\"", name));
	locks_keep_owner(owner);
	streams_set(stream, "owner", ARG_OID(owner));
}

static void
store_source(Stream *stream, Oid found, const Argument *given)
{
	Oid source = given ? DatumGetObjectId(given->value) : found;

	if (OidIsValid(found) && source != found)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the SQL reads topic table \"%s\", which is not the source that was given",
					   get_rel_name(found)),
				errdetail("A stream can read only one topic table."));
	if (OidIsValid(source))
		stream->source =
			DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(source)));
	if (stream->source == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the SQL reads no topic table"),
				errhint("If a function or a procedure reads it, name it with source => '...'."));
	streams_set(stream, "source", ARG_TEXT(stream->source));
}

/* Even planning runs code that the owner chose, so a more powerful caller must not lend it rights.
 */
static const TopicTable *
check_as_owner(Stream *stream, List *arguments, bool check_sql)
{
	Impersonation before = session_impersonate(stream);
	const TopicTable *table;

	if (check_sql)
		store_source(stream, statements_check(stream->query), call_find(arguments, "source"));
	table = source_table_find(stream);
	latest_check(table->relid, stream->latest_by);
	session_stop_impersonating(before);

	streams_set(stream, "default_on_error",
				ARG_TEXT(source_table_needs_order(stream, table) ? "stop" : "dead_letter"));
	return table;
}

/* Offsets that are written to a group move its other consumers. */
static void
approve_group(const Stream *stream, const TopicTable *table)
{
	if (*stream->group_id == '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("group_id must not be empty"));
	if (source_table_admits_group(&(Stream) {.group_id = stream->group_id}, table))
		return;
	if (!has_privs_of_role(GetUserId(), GetForeignServer(table->server_oid)->owner))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("only the owner of server \"%s\" may choose group_id \"%s\"",
					   table->server->name, stream->group_id),
				errhint("Choose one that begins with \"event_ingest.\"."));
	streams_set(stream, "group_server", ARG_TEXT(table->server->name));
}

void
define_check_name(const char *name)
{
	if (*name == '\0' || strlen(name) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("a stream's name must have 1 to %d bytes", NAMEDATALEN - 1));
	if (streams_find(name) != NULL)
		streams_raise_duplicate(name);
}

Stream *
define_create(const char *name, const char *query, List *arguments)
{
	Stream *stream;
	const TopicTable *table;

	define_check_name(name);
	locks_keep_owner(GetUserId());
	stream = streams_load(streams_insert(name, GetUserId(), query));
	store_options(stream, arguments, list_make2("search_path", "time_zone"));
	if (call_find(arguments, "shard"))
		streams_set(stream, "shard", *call_find(arguments, "shard"));
	if (call_find(arguments, "start_from"))
		streams_set(stream, "start_from", *call_find(arguments, "start_from"));

	stream = streams_load(stream->key.id);
	table = check_as_owner(stream, arguments, true);
	approve_group(stream, table);
	if (pg_strcasecmp(stream->start_from, "earliest") != 0)
		seek_apply(stream, seek_prepare(stream, table, stream->start_from, NULL, ALL_PARTITIONS),
				   true);
	history_add(stream, "created", NULL, NULL);
	change_finish(stream);
	return stream;
}

static void
check_fixed_options(const Stream *stream, List *arguments, bool replace)
{
	const char *shard = call_text(arguments, "shard");

	if (shard != NULL && (stream->shard == NULL || strcmp(shard, stream->shard) != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the shard of stream \"%s\" is fixed", stream->name),
				errhint("Create another stream for other partitions."));
	if (call_find(arguments, "start_from") && !replace)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("start_from applies only when a stream is created"),
				errhint("Move the stream with seek_stream."));
}

static bool
mentions(List *arguments, List *resets, const char *options)
{
	ListCell *option;
	ListCell *reset;

	foreach (option, options_split(options))
	{
		if (call_find(arguments, lfirst(option)) != NULL)
			return true;
		foreach (reset, resets)
			if (strcmp(lfirst(reset), lfirst(option)) == 0)
				return true;
	}
	return false;
}

static char *
describe_change(List *arguments, List *resets, bool replace)
{
	StringInfoData text;
	ListCell *cell;

	if (replace)
		return "replaced";
	initStringInfo(&text);
	foreach (cell, options_split("query, source, owner," PLAIN_OPTIONS))
		if (mentions(arguments, resets, lfirst(cell)))
			appendStringInfo(&text, "%s%s", text.len > 0 ? ", " : "", (char *) lfirst(cell));
	return text.data;
}

void
define_alter(const Stream *before, List *arguments, bool replace)
{
	List *resets = replace ? options_split(PLAIN_OPTIONS) : options_to_reset(arguments);
	const Argument *owner = call_find(arguments, "owner");
	bool check_sql = mentions(arguments, resets, "query, source, owner, search_path");
	Stream *stream;

	check_fixed_options(before, arguments, replace);
	store_options(before, arguments, resets);
	if (owner != NULL)
		store_owner(before, NameStr(*DatumGetName(owner->value)));

	stream = streams_load(before->key.id);
	rollup_alter(before, stream);

	/* The other options can be changed while the stream's tables are locked or missing. */
	if (check_sql || mentions(arguments, resets, "latest_by, time_zone, group_id"))
	{
		const TopicTable *table = check_as_owner(stream, arguments, check_sql);

		if (strcmp(stream->group_id, before->group_id) != 0 ||
			!source_table_admits_group(stream, table))
			approve_group(stream, table);
	}
	if (strcmp(stream->source, before->source) != 0)
		progress_forget_caught_up_to(stream);
	history_add(stream, "changed", describe_change(arguments, resets, replace), NULL);
	change_finish(stream);
}

PG_FUNCTION_INFO_V1(event_ingest_create_stream);

Datum
event_ingest_create_stream(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	const char *name = call_required_text(arguments, "name");
	const char *query = call_required_text(arguments, "query");
	const Stream *existing = call_flag(arguments, "or_replace") ? call_stream(name, true) : NULL;

	if (existing != NULL)
		define_alter(call_lock(existing), arguments, true);
	else
		(void) define_create(name, query, arguments);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(event_ingest_alter_stream);

Datum
event_ingest_alter_stream(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	const Stream *stream = call_stream(call_required_text(arguments, "name"), false);

	if (list_length(arguments) == 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("there is nothing to alter"),
				errhint("To restore an option's default, use reset => '{option}'."));
	define_alter(call_lock(stream), arguments, false);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(event_ingest_drop_stream);

Datum
event_ingest_drop_stream(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	const char *name = call_required_text(arguments, "name");
	const Stream *stream = call_stream(name, call_flag(arguments, "if_exists"));
	int64 waiting;

	if (stream == NULL)
	{
		ereport(NOTICE, errmsg("stream \"%s\" does not exist, skipping", name));
		PG_RETURN_VOID();
	}
	stream = call_lock(stream);
	waiting = dead_letters_count(stream);
	if (waiting > 0 && !call_flag(arguments, "force"))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg_plural("stream \"%s\" has %lld dead letter",
							  "stream \"%s\" has %lld dead letters", waiting, name,
							  (long long) waiting),
				errhint("Replay or delete them first, or add force => true."));
	rollup_drop(stream);
	change_finish(stream);
	streams_delete(stream);
	PG_RETURN_VOID();
}
