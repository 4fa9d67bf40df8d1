/*
 * Running the catalog's own SQL: as its owner, under a safe search_path, and on the latest
 * snapshot whatever the transaction's isolation level, as for a system catalog.
 */
#ifndef EVENT_INGEST_QUERY_H
#define EVENT_INGEST_QUERY_H

#include "access/tupdesc.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/snapshot.h"
#include "utils/timestamp.h"

#define EXTENSION_NAME "event_ingest"
#define CATALOG_SCHEMA "event_ingest"

typedef struct Argument
{
	Oid type;
	Datum value;
	bool null;
} Argument;

#define ARG_BOOL(value) ((Argument) {BOOLOID, BoolGetDatum(value), false})
#define ARG_INT4(value) ((Argument) {INT4OID, Int32GetDatum(value), false})
#define ARG_INT8(value) ((Argument) {INT8OID, Int64GetDatum(value), false})
#define ARG_FLOAT8(value) ((Argument) {FLOAT8OID, Float8GetDatum(value), false})
#define ARG_OID(value) ((Argument) {OIDOID, ObjectIdGetDatum(value), false})
#define ARG_TIME(value) catalog_time_argument(value)
#define ARG_TEXT(value) catalog_text_argument(value)

/* A NULL pointer and DT_NOBEGIN give NULL. */
extern Argument catalog_text_argument(const char *value);
extern Argument catalog_time_argument(TimestampTz value);
extern Argument catalog_array_argument(Oid element_type, Datum *elements, int count);

/* In the caller's memory context.  count is of the rows changed if none are returned. */
typedef struct QueryResult
{
	int count;
	TupleDesc columns;
	Datum *values;
	bool *nulls;
} QueryResult;

/* sql must be a literal, for its plan is kept under its address. */
#define catalog_query(sql, ...)                                                                    \
	catalog_execute("" sql, true, (Argument[]) {__VA_ARGS__},                                      \
					sizeof((Argument[]) {__VA_ARGS__}) / sizeof(Argument))

#define catalog_execute(...) catalog_execute_at(InvalidSnapshot, __VA_ARGS__)

/* A snapshot is for an answer that must agree with the rows that the caller sees. */
extern QueryResult catalog_execute_at(Snapshot snapshot, const char *sql, bool keep_plan,
									  const Argument *arguments, int count);

/* A NULL gives 0, a NULL pointer or, for a time, DT_NOBEGIN. */
extern Datum catalog_value(const QueryResult *result, int row, const char *column);
extern bool catalog_is_null(const QueryResult *result, int row, const char *column);
extern char *catalog_text(const QueryResult *result, int row, const char *column);
extern TimestampTz catalog_time(const QueryResult *result, int row, const char *column);

/* For the catalog's trigger functions.  Raises if the call is not a trigger's. */
extern const TriggerData *catalog_trigger_data(FunctionCallInfo fcinfo);

/* The table of definitions, or InvalidOid if this database does not have the extension. */
extern Oid catalog_identity(void);

#endif
