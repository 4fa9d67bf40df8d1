/*
 * The executor's hooks in a worker, which see every statement of a stream's SQL.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "stream/guards.h"
#include "stream/oversight.h"

static ExecutorStart_hook_type previous_start;
static ExecutorEnd_hook_type previous_end;
static bool overseeing;
static int64 rows_written;
static int opaque_writes_running;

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
		   guards_is_opaque(query->plannedstmt, query->plannedstmt->planTree);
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
	if (!overseeing)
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
	if (overseeing)
	{
		ListCell *cell;

		foreach (cell, query->estate->es_tuple_routing_result_relations)
			guards_check_target(
				RelationGetRelid(lfirst_node(ResultRelInfo, cell)->ri_RelationDesc));
		if ((query->operation != CMD_SELECT || query->estate->es_auxmodifytables != NIL) &&
			DatumGetInt32(OidFunctionCall0(F_PG_TRIGGER_DEPTH)) == 0)
			rows_written += count_written(query);
	}
	previous_end(query);
}

void
oversight_begin(void)
{
	if (previous_start == NULL)
	{
		previous_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		previous_end = ExecutorEnd_hook ? ExecutorEnd_hook : standard_ExecutorEnd;
		ExecutorStart_hook = start_executor;
		ExecutorEnd_hook = end_executor;
	}
	overseeing = true;
	rows_written = 0;
}

int64
oversight_end(void)
{
	overseeing = false;
	return rows_written;
}
