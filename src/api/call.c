/*
 * Calls run with the caller's rights.  Only the catalog's own SQL runs with more.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/syscache.h"

#include "api/call.h"
#include "stream/change.h"
#include "worker/lane.h"

List *
call_arguments(FunctionCallInfo fcinfo)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	List *arguments = NIL;
	Oid *types;
	char **names;
	char *modes;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u", fcinfo->flinfo->fn_oid);
	(void) get_func_arg_info(function, &types, &names, &modes);
	ReleaseSysCache(function);

	for (int i = 0; i < PG_NARGS(); i++)
	{
		NamedArgument *named;

		if (PG_ARGISNULL(i))
			continue;
		if (IsPolymorphicType(types[i]))
			types[i] = get_fn_expr_argtype(fcinfo->flinfo, i);
		named = palloc(sizeof(NamedArgument));
		*named = (NamedArgument) {names[i], {types[i], PG_GETARG_DATUM(i), false}};
		arguments = lappend(arguments, named);
	}
	return arguments;
}

const Argument *
call_find(List *arguments, const char *name)
{
	ListCell *cell;

	foreach (cell, arguments)
		if (strcmp(((const NamedArgument *) lfirst(cell))->name, name) == 0)
			return &((const NamedArgument *) lfirst(cell))->argument;
	return NULL;
}

char *
call_text(List *arguments, const char *name)
{
	const Argument *argument = call_find(arguments, name);

	return argument ? TextDatumGetCString(argument->value) : NULL;
}

char *
call_required_text(List *arguments, const char *name)
{
	char *value = call_text(arguments, name);

	if (value == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be NULL", name));
	return value;
}

bool
call_flag(List *arguments, const char *name)
{
	const Argument *argument = call_find(arguments, name);

	return argument != NULL && DatumGetBool(argument->value);
}

void
call_raise_no_stream(const char *name)
{
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("stream \"%s\" does not exist", name));
}

static Stream *
check_rights(Stream *stream)
{
	if (!streams_may_manage(stream))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of stream \"%s\"", stream->name));
	return stream;
}

Stream *
call_stream(const char *name, bool missing_ok)
{
	Stream *stream = streams_find(name);

	if (stream == NULL && !missing_ok)
		call_raise_no_stream(name);
	return stream ? check_rights(stream) : NULL;
}

Stream *
call_lock(const Stream *stream)
{
	Stream *locked;

	PreventCommandIfReadOnly("a change to a stream");
	if (lane_assignment() != NULL && lane_assignment()->key.id == stream->key.id)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("stream \"%s\" cannot change itself", stream->name));
	locked = change_begin(stream);
	if (locked == NULL)
		call_raise_no_stream(stream->name);
	return check_rights(locked);
}

void
call_check_can_run(void)
{
	if (registry == NULL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streams cannot run because event_ingest is not preloaded"),
				errhint("Add event_ingest to shared_preload_libraries and restart the server."));
}
