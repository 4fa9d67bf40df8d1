/*
 * The one way in to the catalog, and the trigger that closes the others.
 *
 * The user is switched only for the length of one statement of ours, and what callers supply is
 * only ever a parameter of a built-in type, so no code of theirs runs with the owner's rights.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "base/settings.h"
#include "catalog/query.h"
#include "shmem/signals.h"

#define MAX_ARGUMENTS 16

typedef struct KeptPlan
{
	const char *sql;
	SPIPlanPtr plan;
} KeptPlan;

Argument
catalog_text_argument(const char *value)
{
	return (Argument) {TEXTOID, value ? CStringGetTextDatum(value) : 0, value == NULL};
}

Argument
catalog_time_argument(TimestampTz value)
{
	return (Argument) {TIMESTAMPTZOID, TimestampTzGetDatum(value), value == DT_NOBEGIN};
}

Argument
catalog_array_argument(Oid element_type, Datum *elements, int count)
{
	int16 length;
	bool by_value;
	char alignment;

	get_typlenbyvalalign(element_type, &length, &by_value, &alignment);
	return (Argument) {get_array_type(element_type),
					   PointerGetDatum(construct_array(elements, count, element_type, length,
													   by_value, alignment)),
					   false};
}

Oid
catalog_identity(void)
{
	if (!OidIsValid(get_extension_oid(EXTENSION_NAME, true)))
		return InvalidOid;
	return get_relname_relid("stream_definition", get_namespace_oid(CATALOG_SCHEMA, true));
}

static Oid
catalog_owner(void)
{
	HeapTuple tuple = SearchSysCache1(NAMESPACENAME, CStringGetDatum(CATALOG_SCHEMA));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_SCHEMA),
				errmsg("schema \"%s\" does not exist", CATALOG_SCHEMA));
	owner = ((Form_pg_namespace) GETSTRUCT(tuple))->nspowner;
	ReleaseSysCache(tuple);
	return owner;
}

static SPIPlanPtr
kept_plan(const char *sql, Oid *types, int count)
{
	static HTAB *plans = NULL;
	KeptPlan *kept;

	if (plans == NULL)
		plans = hash_create("event_ingest catalog plans", 64,
							&(HASHCTL) {.keysize = sizeof(char *), .entrysize = sizeof(KeptPlan)},
							HASH_ELEM | HASH_BLOBS);
	kept = hash_search(plans, &sql, HASH_FIND, NULL);
	if (kept == NULL)
	{
		SPIPlanPtr plan = SPI_prepare_cursor(sql, count, types, CURSOR_OPT_GENERIC_PLAN);

		SPI_keepplan(plan);
		kept = hash_search(plans, &sql, HASH_ENTER, NULL);
		kept->plan = plan;
	}
	return kept->plan;
}

static QueryResult
copy_result(void)
{
	QueryResult result = {(int) SPI_processed};
	size_t width;

	if (SPI_tuptable == NULL)
		return result;
	result.columns = CreateTupleDescCopy(SPI_tuptable->tupdesc);
	width = result.columns->natts;
	result.values = palloc(result.count * width * sizeof(Datum));
	result.nulls = palloc(result.count * width * sizeof(bool));
	for (int row = 0; row < result.count; row++)
	{
		Datum *values = &result.values[row * width];
		bool *nulls = &result.nulls[row * width];

		heap_deform_tuple(SPI_tuptable->vals[row], result.columns, values, nulls);
		for (size_t i = 0; i < width; i++)
		{
			Form_pg_attribute column = TupleDescAttr(result.columns, (int) i);

			if (nulls[i])
				values[i] = 0;
			else if (column->attlen == -1)
				values[i] = PointerGetDatum(PG_DETOAST_DATUM_COPY(values[i]));
			else
				values[i] = datumCopy(values[i], column->attbyval, column->attlen);
		}
	}
	return result;
}

QueryResult
catalog_execute_at(Snapshot snapshot, const char *sql, bool keep_plan, const Argument *arguments,
				   int count)
{
	MemoryContext caller = CurrentMemoryContext;
	Oid types[MAX_ARGUMENTS] = {0};
	Datum values[MAX_ARGUMENTS];
	char nulls[MAX_ARGUMENTS];
	QueryResult result;
	SPIPlanPtr plan;
	Oid user;
	int security;
	int nesting;

	Assert(count <= MAX_ARGUMENTS);
	for (int i = 0; i < count; i++)
	{
		types[i] = arguments[i].type;
		values[i] = arguments[i].value;
		nulls[i] = arguments[i].null ? 'n' : ' ';
	}

	/* An abort restores the user and the settings. */
	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(catalog_owner(),
						   security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	nesting = NewGUCNestLevel();
	settings_override("search_path", "pg_catalog, pg_temp");
	PushActiveSnapshot(snapshot ? snapshot : GetLatestSnapshot());
	SPI_connect();

	plan = keep_plan ? kept_plan(sql, types, count) : SPI_prepare(sql, count, types);
	if (SPI_execute_snapshot(plan, values, nulls, GetActiveSnapshot(), InvalidSnapshot, false, true,
							 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	MemoryContextSwitchTo(caller);
	result = copy_result();

	SPI_finish();
	PopActiveSnapshot();
	AtEOXact_GUC(false, nesting);
	SetUserIdAndSecContext(user, security);
	return result;
}

static size_t
cell_index(const QueryResult *result, int row, const char *column)
{
	int number = SPI_fnumber(result->columns, column);

	if (number <= 0 || row >= result->count)
		elog(ERROR, "the catalog query has no row %d or no column \"%s\"", row, column);
	return (size_t) row * result->columns->natts + number - 1;
}

Datum
catalog_value(const QueryResult *result, int row, const char *column)
{
	return result->values[cell_index(result, row, column)];
}

bool
catalog_is_null(const QueryResult *result, int row, const char *column)
{
	return result->nulls[cell_index(result, row, column)];
}

char *
catalog_text(const QueryResult *result, int row, const char *column)
{
	size_t cell = cell_index(result, row, column);

	return result->nulls[cell] ? NULL : TextDatumGetCString(result->values[cell]);
}

TimestampTz
catalog_time(const QueryResult *result, int row, const char *column)
{
	size_t cell = cell_index(result, row, column);

	return result->nulls[cell] ? DT_NOBEGIN : DatumGetTimestampTz(result->values[cell]);
}

const TriggerData *
catalog_trigger_data(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("function %s can only be called as a trigger",
					   get_func_name(fcinfo->flinfo->fn_oid)));
	return (const TriggerData *) fcinfo->context;
}

PG_FUNCTION_INFO_V1(event_ingest_guard_catalog);

Datum
event_ingest_guard_catalog(PG_FUNCTION_ARGS)
{
	Relation table = catalog_trigger_data(fcinfo)->tg_relation;

	if (!has_privs_of_role(GetUserId(), catalog_owner()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", RelationGetRelationName(table)),
				errhint("Use the functions in schema %s.", CATALOG_SCHEMA));

	/* Not a statement of ours, so a restore: the launcher has not heard of these streams. */
	if (!InSecurityRestrictedOperation())
		signals_restart_all_on_commit();
	return PointerGetDatum(NULL);
}
