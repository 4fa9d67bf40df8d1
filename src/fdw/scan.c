/*
 * The wrapper's handler, and the executor's side of a scan: rows from a source into a slot.
 */
#include "postgres.h"

#include "commands/explain.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/rel.h"

#include "compat.h"
#include "base/options.h"
#include "fdw/import.h"
#include "fdw/plan.h"
#include "fdw/source.h"

static void
begin_scan(ForeignScanState *node, int flags)
{
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	node->fdw_state = source_open_bound(node->ss.ss_currentRelation);
	if (node->fdw_state == NULL)
		node->fdw_state = source_open_topic(node);
}

static TupleTableSlot *
next_tuple(ForeignScanState *node)
{
	RowSource *source = node->fdw_state;
	TupleTableSlot *slot = node->ss.ss_ScanTupleSlot;
	int row;
	const Rows *rows = source->next(source, &row);

	ExecClearTuple(slot);
	if (rows == NULL)
		return slot;
	memcpy(slot->tts_values, &rows->values[(size_t) row * rows->natts],
		   rows->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, &rows->nulls[(size_t) row * rows->natts], rows->natts * sizeof(bool));
	return ExecStoreVirtualTuple(slot);
}

static void
rescan(ForeignScanState *node)
{
	RowSource *source = node->fdw_state;

	source->rewind(source);
}

static void
end_scan(ForeignScanState *node)
{
	RowSource *source = node->fdw_state;

	if (source != NULL && source->finish != NULL)
		source->finish(source);
}

/* The conditions themselves are shown as the filter. */
static void
explain_seeks(ForeignScan *plan, ExplainState *explain)
{
	static char *const names[] = {
		[SEEK_PARTITION] = "partition", [SEEK_OFFSET] = "offset", [SEEK_TIMESTAMP] = "timestamp"};
	List *seeks = NIL;

	for (int kind = 0; kind < (int) lengthof(names); kind++)
		if (list_member_int(list_nth(plan->fdw_private, PLAN_KINDS), kind))
			seeks = lappend(seeks, names[kind]);
	if (seeks != NIL)
		ExplainPropertyList("Seek By", seeks, explain);
}

static void
explain_scan(ForeignScanState *node, ExplainState *explain)
{
	List *options = GetForeignTable(RelationGetRelid(node->ss.ss_currentRelation))->options;
	const char *pattern = options_find(options, "topic_pattern");
	RowSource *source = node->fdw_state;

	if (pattern != NULL)
		ExplainPropertyText("Topic Pattern", pattern, explain);
	else
		ExplainPropertyText("Topic", options_find(options, "topic"), explain);
	explain_seeks(castNode(ForeignScan, node->ss.ps.plan), explain);
	if (explain->analyze && source->explain != NULL)
		source->explain(source, explain);
}

PG_FUNCTION_INFO_V1(event_ingest_handler);

Datum
event_ingest_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = plan_estimate_size;
	routine->GetForeignPaths = plan_add_path;
	routine->GetForeignPlan = plan_create;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_tuple;
	routine->ReScanForeignScan = rescan;
	routine->EndForeignScan = end_scan;
	routine->ExplainForeignScan = explain_scan;
	routine->ImportForeignSchema = import_schema;
	PG_RETURN_POINTER(routine);
}
