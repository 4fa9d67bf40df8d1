/*
 * The user's SQL.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/bulk_insert.h"
#include "stream/guards.h"
#include "stream/source_table.h"
#include "stream/statements.h"

/* A plan is kept while batches are within this factor of the one that it was made for. */
#define REPLAN_FACTOR 8

/* Below this there is nothing to gain, and an event is always judged by the executor itself. */
#define LEAST_BULK_ROWS 32

static SPIPlanPtr kept;
static bool large_batch;
static ExecutorStart_hook_type previous_start;

static void
point_into_query(void *query)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(query);
	}
}

static void
check_kind(Node *statement)
{
	CommandTag tag = CreateCommandTag(statement);

	if (IsA(statement, InsertStmt) || IsA(statement, UpdateStmt) || IsA(statement, DeleteStmt) ||
		IsA(statement, MergeStmt) || IsA(statement, SelectStmt) || IsA(statement, CallStmt))
		return;
	ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("a stream cannot run %s", GetCommandTagName(tag)),
			errhint("It runs INSERT, UPDATE, DELETE, MERGE, SELECT and CALL."));
}

/* Citus does not list a plan's relations, but keeps them in its range table. */
static List *
relations_of(const PlannedStmt *plan)
{
	List *relations = list_copy(plan->relationOids);
	ListCell *cell;

	foreach (cell, plan->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
			relations = list_append_unique_oid(relations, lfirst_node(RangeTblEntry, cell)->relid);
	return relations;
}

static Oid
check_relations(const PlannedStmt *plan, Oid source)
{
	ListCell *cell;

	foreach (cell, relations_of(plan))
	{
		Oid relid = lfirst_oid(cell);

		if (get_rel_persistence(relid) == RELPERSISTENCE_TEMP)
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("a stream cannot use temporary table \"%s\"", get_rel_name(relid)),
					errdetail("It runs in other sessions."));
		if (relid == source || !topic_table_is(relid))
			continue;
		if (OidIsValid(source))
			ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("a stream can read only one topic table, not both \"%s\" and \"%s\"",
						   get_rel_name(source), get_rel_name(relid)),
					errhint("Load one into a table with a stream of its own, and join that."));
		source = relid;
	}
	return source;
}

Oid
statements_check(const char *query)
{
	ErrorContextCallback callback = {error_context_stack, point_into_query,
									 unconstify(char *, query)};
	Oid source = InvalidOid;
	List *statements;
	ListCell *cell;

	error_context_stack = &callback;
	statements = pg_parse_query(query);
	if (statements == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the stream's query has no statement"));
	foreach (cell, statements)
	{
		RawStmt *statement = lfirst_node(RawStmt, cell);
		List *analyzed;
		ListCell *plan_cell;

		check_kind(statement->stmt);
		analyzed = pg_analyze_and_rewrite_fixedparams(statement, query, NULL, 0, NULL);
		foreach (plan_cell, pg_plan_queries(analyzed, query, 0, NULL))
		{
			PlannedStmt *plan = lfirst_node(PlannedStmt, plan_cell);

			/* SELECT INTO shows what it is only now.  A rule may add a NOTIFY. */
			if (plan->utilityStmt != NULL && !IsA(plan->utilityStmt, NotifyStmt))
				check_kind(plan->utilityStmt);
			guards_check_plan(plan);
			source = check_relations(plan, source);
		}
	}
	error_context_stack = callback.previous;
	return source;
}

static void
start_executor(QueryDesc *statement, int flags)
{
	ListCell *cell;

	previous_start(statement, flags);
	if (!large_batch)
		return;
	foreach (cell, SPI_plan_get_plan_sources(kept))
	{
		const CachedPlanSource *source = lfirst(cell);

		if (source->gplan != NULL && list_length(source->query_list) == 1 &&
			linitial(source->gplan->stmt_list) == statement->plannedstmt)
			bulk_insert_attach(statement, linitial(source->query_list));
	}
}

void
statements_run(const Stream *stream, int row_count)
{
	static int64 planned_for;
	int64 size = Max(row_count, 1);
	int result;

	if (size > planned_for * REPLAN_FACTOR || size * REPLAN_FACTOR < planned_for)
	{
		source_table_forget_plans();
		planned_for = size;
	}

	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_connect();
	if (kept == NULL)
	{
		SPIPlanPtr plan = SPI_prepare(stream->query, 0, NULL);

		SPI_keepplan(plan);
		kept = plan;
		previous_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = start_executor;
	}
	large_batch = row_count >= LEAST_BULK_ROWS;

	/* Not being read-only, each statement gets a new snapshot once it has its locks. */
	result = SPI_execute_plan_extended(kept, &(SPIExecuteOptions) {.dest = None_Receiver});
	if (result < 0)
		elog(ERROR, "could not run the stream's SQL: %s", SPI_result_code_string(result));
	SPI_finish();
	PopActiveSnapshot();
	AfterTriggerFireDeferred();
}
