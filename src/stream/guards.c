/*
 * The guards look at plans, not queries, so that views and inlined functions hide nothing.
 *
 * Citus leaves of a plan only one opaque node and the range table, and then the guards go by that.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "storage/lockdefs.h"
#include "utils/lsyscache.h"

#include "fdw/topic_table.h"
#include "stream/guards.h"

bool
guards_is_opaque(const PlannedStmt *statement, const Plan *plan)
{
	const CustomScan *custom = (const CustomScan *) plan;

	return plan != NULL && IsA(plan, CustomScan) && custom->custom_plans == NIL &&
		   plan->lefttree == NULL &&
		   (custom->scan.scanrelid == 0 ||
			rt_fetch(custom->scan.scanrelid, statement->rtable)->rtekind != RTE_RELATION);
}

void
guards_check_target(Oid relid)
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
	if (limited && guards_is_opaque(statement, plan))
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
		guards_check_target(rt_fetch(lfirst_int(cell), statement->rtable)->relid);
	if (guards_is_opaque(statement, statement->planTree))
		foreach (cell, statement->rtable)
		{
			const RangeTblEntry *entry = lfirst(cell);

			if (entry->rtekind == RTE_RELATION && entry->rellockmode == RowExclusiveLock)
				guards_check_target(entry->relid);
		}
	check_limits(statement, statement->planTree, false);
	foreach (cell, statement->subplans)
		check_limits(statement, lfirst(cell), false);
}
