/*
 * create_rollup.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/guc.h"

#include "api/call.h"
#include "api/define.h"
#include "rollup/rollup.h"

/* Of two arguments with one name, the first counts. */
static List *
with_default(List *arguments, const char *name, const char *value)
{
	NamedArgument *named = palloc(sizeof(NamedArgument));

	*named = (NamedArgument) {name, ARG_TEXT(value)};
	return lappend(arguments, named);
}

static List *
with_settings(List *arguments, const char *search_path, const char *time_zone)
{
	return with_default(with_default(arguments, "search_path", search_path), "time_zone",
						time_zone);
}

/* The arguments of the call that would define the rollup's stream. */
static List *
for_stream(List *arguments, const Stream *stream)
{
	return list_concat(with_default(NIL, "query", stream->query),
					   with_settings(arguments, stream->search_path, stream->time_zone));
}

static void
create(char *name, char *query, List *arguments)
{
	Stream draft = {.name = name, .owner = GetUserId(), .rollup_query = query};
	const Stream *stream;

	define_check_name(name);
	arguments = with_settings(arguments, GetConfigOption("search_path", false, false),
							  GetConfigOption("TimeZone", false, false));
	draft.search_path = call_text(arguments, "search_path");
	draft.time_zone = call_text(arguments, "time_zone");
	rollup_create(&draft);

	stream = define_create(name, draft.query, for_stream(arguments, &draft));
	streams_set(stream, "rollup_query", ARG_TEXT(query));
	streams_set(stream, "rollup_schema", ARG_TEXT(draft.rollup_schema));
}

PG_FUNCTION_INFO_V1(event_ingest_create_rollup);

Datum
event_ingest_create_rollup(PG_FUNCTION_ARGS)
{
	List *arguments = call_arguments(fcinfo);
	char *name = call_required_text(arguments, "name");
	char *query = call_required_text(arguments, "query");
	const Stream *existing = call_flag(arguments, "or_replace") ? call_stream(name, true) : NULL;

	if (existing == NULL)
	{
		create(name, query, arguments);
		PG_RETURN_VOID();
	}
	existing = call_lock(existing);
	rollup_check_same_query(existing, query);
	define_alter(existing, for_stream(arguments, existing), true);
	PG_RETURN_VOID();
}
