/*
 * The guards look at plans, not queries, so that views and inlined functions hide nothing.
 *
 * Citus leaves of a plan only one opaque node and the range table, and then the guards go by that.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "fdw/topic_table.h"
#include "stream/guards.h"

static ExecutorStart_hook_type previous_start;
static ExecutorEnd_hook_type previous_end;
static bool guarding;
static int64 rows_written;
static int opaque_writes_running;

static bool
is_opaque(const PlannedStmt *statement, const Plan *plan)
{
	const CustomScan *custom = (const CustomScan *) plan;

	return plan != NULL && IsA(plan, CustomScan) && custom->custom_plans == NIL &&
		   plan->lefttree == NULL &&
		   (custom->scan.scanrelid == 0 ||
			rt_fetch(custom->scan.scanrelid, statement->rtable)->rtekind != RTE_RELATION);
}

static void
check_target(Oid relid)
{
	char persistence = get_rel_persistence(relid);
	const char *kind = get_rel_relkind(relid) == RELKIND_FOREIGN_TABLE ? "foreign"
					   : persistence == RELPERSISTENCE_UNLOGGED		   ? "unlogged"
					   : persistence == RELPERSISTENCE_TEMP			   ? "temporary"
																	   : NULL;

	if (kind != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a stream cannot write to %s table \"%s\"", kind, get_rel_name(relid)),
				errdetail("Its rows would not commit and survive together with the offsets."),
				errhint("Write to an ordinary, logged table."));
}

static List *
inputs_of(const PlannedStmt *statement, const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Append:
			return ((const Append *) plan)->appendplans;
		case T_MergeAppend:
			return ((const MergeAppend *) plan)->mergeplans;
		case T_SubqueryScan:
			return list_make1(((const SubqueryScan *) plan)->subplan);
		case T_CteScan:
			return list_make1(
				list_nth(statement->subplans, ((const CteScan *) plan)->ctePlanId - 1));
		case T_CustomScan:
			return ((const CustomScan *) plan)->custom_plans;
		default:
			return list_make2(plan->lefttree, plan->righttree);
	}
}

static void
check_limited(const RangeTblEntry *entry)
{
	if (entry->rtekind == RTE_RELATION && topic_table_is(entry->relid))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a stream cannot have LIMIT or OFFSET over topic table \"%s\"",
					   get_rel_name(entry->relid)),
				errdetail("The events of each batch that it left out would be lost."),
				errhint("Remove it. The option max_batch_events bounds a batch."));
}

/* Above an aggregate a LIMIT is allowed, since every event has had its say. */
static void
check_limits(const PlannedStmt *statement, const Plan *plan, bool limited)
{
	ListCell *cell;

	if (plan == NULL)
		return;
	check_stack_depth();
	if (limited && IsA(plan, ForeignScan) && ((const Scan *) plan)->scanrelid > 0)
		check_limited(rt_fetch(((const Scan *) plan)->scanrelid, statement->rtable));
	if (limited && is_opaque(statement, plan))
		foreach (cell, statement->rtable)
			check_limited(lfirst(cell));
	if (IsA(plan, Limit))
		limited = true;
	else if (IsA(plan, Agg) && contain_aggs_of_level((Node *) plan->targetlist, 0))
		limited = false;
	foreach (cell, inputs_of(statement, plan))
		check_limits(statement, lfirst(cell), limited);
}

void
guards_check_plan(const PlannedStmt *statement)
{
	ListCell *cell;

	foreach (cell, statement->resultRelations)
		check_target(rt_fetch(lfirst_int(cell), statement->rtable)->relid);
	if (is_opaque(statement, statement->planTree))
		foreach (cell, statement->rtable)
		{
			const RangeTblEntry *entry = lfirst(cell);

			if (entry->rtekind == RTE_RELATION && entry->rellockmode == RowExclusiveLock)
				check_target(entry->relid);
		}
	check_limits(statement, statement->planTree, false);
	foreach (cell, statement->subplans)
		check_limits(statement, lfirst(cell), false);
}

/* An extension, such as TimescaleDB, may have wrapped the writer in a node of its own. */
static PlanState *
unwrap_writer(PlanState *node)
{
	return IsA(node, CustomScanState) ? linitial(((CustomScanState *) node)->custom_ps) : node;
}

static bool
is_opaque_write(const QueryDesc *query)
{
	return query->operation != CMD_SELECT &&
		   is_opaque(query->plannedstmt, query->plannedstmt->planTree);
}

static void
end_opaque_write(void *arg)
{
	opaque_writes_running--;
}

/* Its memory goes whether it succeeds or fails. */
static void
begin_opaque_write(MemoryContext memory)
{
	MemoryContextCallback *callback = MemoryContextAllocZero(memory, sizeof(MemoryContextCallback));

	callback->func = end_opaque_write;
	MemoryContextRegisterResetCallback(memory, callback);
	opaque_writes_running++;
}

static void
start_executor(QueryDesc *query, int flags)
{
	MemoryContext caller;
	ListCell *cell;

	previous_start(query, flags);
	if (!guarding)
		return;
	caller = MemoryContextSwitchTo(query->estate->es_query_cxt);
	guards_check_plan(query->plannedstmt);
	if (is_opaque_write(query))
		begin_opaque_write(query->estate->es_query_cxt);

	/* The executor does not count what a WITH clause writes, unless asked as EXPLAIN asks. */
	foreach (cell, query->estate->es_auxmodifytables)
	{
		PlanState *writer = unwrap_writer(lfirst(cell));

		if (writer->instrument != NULL)
			continue;
		writer->instrument = InstrAlloc(1, INSTRUMENT_ROWS, false);
		outerPlanState(writer)->instrument = InstrAlloc(1, INSTRUMENT_ROWS, false);

		/* A wrapper may set up the writer's real input only when it first runs. */
		query->estate->es_instrument |= INSTRUMENT_ROWS;
	}
	MemoryContextSwitchTo(caller);
}

static int64
count_written(const QueryDesc *query)
{
	double count = query->operation == CMD_SELECT ? 0 : (double) query->estate->es_processed;
	ListCell *cell;

	/* An opaque write reports the rows of the statements that it runs on local shards. */
	if (opaque_writes_running > 0 && !is_opaque_write(query))
		return 0;
	foreach (cell, query->estate->es_auxmodifytables)
	{
		const PlanState *writer = unwrap_writer(lfirst(cell));
		bool skips_conflicts =
			castNode(ModifyTable, writer->plan)->onConflictAction == ONCONFLICT_NOTHING;

		count += outerPlanState(writer)->instrument->tuplecount -
				 (skips_conflicts ? writer->instrument->ntuples2 : writer->instrument->nfiltered1);
	}
	return (int64) count;
}

static void
end_executor(QueryDesc *query)
{
	if (guarding)
	{
		ListCell *cell;

		foreach (cell, query->estate->es_tuple_routing_result_relations)
			check_target(RelationGetRelid(lfirst_node(ResultRelInfo, cell)->ri_RelationDesc));
		if ((query->operation != CMD_SELECT || query->estate->es_auxmodifytables != NIL) &&
			DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) == 0)
			rows_written += count_written(query);
	}
	previous_end(query);
}

void
guards_begin(void)
{
	if (previous_start == NULL)
	{
		previous_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		previous_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
		ExecutorStart_hook = start_executor;
		ExecutorEnd_hook = end_executor;
	}
	guarding = true;
	rows_written = 0;
}

int64
guards_end(void)
{
	guarding = false;
	return rows_written;
}
