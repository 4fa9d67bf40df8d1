/*
 * A rollup's relations are known by name, like all that a stream uses, so a dump carries nothing
 * that could come to mean another table.  They are made, emptied and dropped as the stream's owner.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "rollup/exact.h"
#include "rollup/generate.h"
#include "rollup/rollup.h"
#include "stream/session.h"

/* The suffixes of the relations' names. */
#define RESULT NULL
#define CHANGES "changes"
#define STATE "state"

static char *
qualified(const Stream *stream, const char *suffix)
{
	return quote_qualified_identifier(stream->rollup_schema,
									  makeObjectName(stream->name, NULL, suffix));
}

/* On the latest snapshot: a batch may have committed since that of the caller's transaction. */
static void
run(const char *sql)
{
	SPI_connect();
	if (SPI_execute_snapshot(SPI_prepare(sql, 0, NULL), NULL, NULL, GetLatestSnapshot(),
							 InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not run \"%s\"", sql);
	SPI_finish();
}

static void
create_view(const Stream *stream, const char *suffix, const char *query, const char *comment)
{
	run(psprintf("CREATE VIEW %s AS %s", qualified(stream, suffix), query));
	run(psprintf("COMMENT ON VIEW %s IS %s", qualified(stream, suffix),
				 quote_literal_cstr(comment)));
}

void
rollup_create(Stream *draft)
{
	Impersonation before = session_impersonate(draft);
	const Split *split = split_query(exact_analyze(draft->rollup_query));
	const char *state;

	draft->rollup_schema =
		get_namespace_name(RangeVarGetCreationNamespace(makeRangeVar(NULL, draft->name, -1)));
	state = qualified(draft, STATE);
	generate_fix_formats();
	run(generate_table(split, state));
	run(psprintf("COMMENT ON TABLE %s IS 'The groups of a rollup of event_ingest'", state));
	create_view(draft, RESULT, generate_result(split, state), "A rollup of event_ingest");
	create_view(draft, CHANGES, generate_changes(split, state),
				"The rows of a rollup of event_ingest, and when each last changed");
	draft->query = generate_upsert(split, state);
	session_stop_impersonating(before);
}

static void
refuse_change(const Stream *stream, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot change the %s of rollup \"%s\"", what, stream->name),
			errdetail("Its rows would mix two queries."),
			errhint("Create another rollup, or drop this one first."));
}

void
rollup_check_same_query(const Stream *stream, const char *query)
{
	Impersonation before;

	if (stream->rollup_query == NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("stream \"%s\" is not a rollup", stream->name));
	before = session_impersonate(stream);
	generate_fix_formats();
	if (strcmp(pg_get_querydef(exact_analyze(query), false),
			   pg_get_querydef(exact_analyze(stream->rollup_query), false)) != 0)
		refuse_change(stream, "query");
	session_stop_impersonating(before);
}

/* As the caller, who may be a superuser, so only what the stream's owner has to give. */
static void
hand_over(const Stream *stream, const char *suffix, Oid heir)
{
	HeapTuple relation =
		SearchSysCacheCopy2(RELNAMENSP, CStringGetDatum(makeObjectName(stream->name, NULL, suffix)),
							ObjectIdGetDatum(get_namespace_oid(stream->rollup_schema, true)));

	if (HeapTupleIsValid(relation) &&
		((Form_pg_class) GETSTRUCT(relation))->relowner == stream->owner)
		run(psprintf("ALTER TABLE %s OWNER TO %s", qualified(stream, suffix),
					 quote_identifier(GetUserNameFromId(heir, false))));
}

void
rollup_alter(const Stream *before, const Stream *after)
{
	if (before->rollup_query == NULL)
		return;
	if (strcmp(before->query, after->query) != 0)
		refuse_change(before, "query");
	if (strcmp(before->search_path, after->search_path) != 0)
		refuse_change(before, "search_path");
	if (pg_strcasecmp(before->time_zone, after->time_zone) != 0)
		refuse_change(before, "time_zone");
	if (after->latest_by != NIL)
		exact_refuse("latest_by", "Which events count would depend on where batches end.", NULL);
	if (before->owner == after->owner)
		return;
	hand_over(before, RESULT, after->owner);
	hand_over(before, CHANGES, after->owner);
	hand_over(before, STATE, after->owner);
}

void
rollup_check_seek(const Stream *stream, const char *to, bool all_partitions)
{
	if (stream->rollup_query != NULL && (pg_strcasecmp(to, "earliest") != 0 || !all_partitions))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("rollup \"%s\" can seek only to 'earliest', in all its partitions",
					   stream->name),
				errdetail("Any other seek would count events twice, or not at all."),
				errhint("A seek to 'earliest' rebuilds it from the events that Kafka still has."));
}

static void
run_as_owner(const Stream *stream, const char *sql)
{
	Impersonation before = session_impersonate(stream);

	run(sql);
	session_stop_impersonating(before);
}

/*
 * After TRUNCATE, a dump that had begun would find no rows to go with the old offsets.  The lock
 * waits out the batch that is under way, with which DELETE could deadlock.
 */
void
rollup_empty(const Stream *stream)
{
	if (stream->rollup_query != NULL)
		run_as_owner(stream, psprintf("LOCK %s IN EXCLUSIVE MODE; DELETE FROM %s",
									  qualified(stream, STATE), qualified(stream, STATE)));
}

void
rollup_drop(const Stream *stream)
{
	if (stream->rollup_query != NULL)
		run_as_owner(stream, psprintf("DROP VIEW IF EXISTS %s, %s; DROP TABLE IF EXISTS %s",
									  qualified(stream, RESULT), qualified(stream, CHANGES),
									  qualified(stream, STATE)));
}
