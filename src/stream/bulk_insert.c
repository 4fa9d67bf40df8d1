/*
 * This stands between an INSERT's ModifyTable node and its input.  It holds rows back and writes
 * them together, which takes a page's lock and a WAL record once for many rows.  A row that needs
 * more than constraints and indexes is passed on to the executor, after all that came before it.
 *
 * Only code that looks at the target in the middle of the statement could tell the difference.
 * That takes a row trigger or a volatile function, in the query or in a constraint, so those are
 * left to the executor.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/hio.h"
#include "catalog/pg_proc.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "fdw/source.h"
#include "stream/bulk_insert.h"

#define MOST_ROWS 1000
#define MOST_BYTES ((Size) 512 * 1024)

typedef struct HeldRow
{
	ResultRelInfo *target;
	TupleTableSlot *slot;
	int number;
	int source_row; /* to suspect if an index refuses it */
} HeldRow;

typedef struct BulkInsert
{
	ModifyTableState *node;
	ExecProcNodeMtd read_input;
	BulkInsertState pages;
	Relation last_table; /* the one that those are of */
	List *blind_targets; /* whose CHECK constraints were found not to look at the table */

	int count;
	Size bytes;
	bool needs_toast;
	TupleTableSlot *slots[MOST_ROWS]; /* made when first needed */
	HeldRow rows[MOST_ROWS];
} BulkInsert;

/* Top-level statements do not overlap. */
static BulkInsert *bulk;

static bool
function_may_see_target(Oid function, void *context)
{
	return func_volatile(function) == PROVOLATILE_VOLATILE && function != F_NEXTVAL &&
		   function != F_CLOCK_TIMESTAMP && function != F_GEN_RANDOM_UUID;
}

static List *
checks_of_domain(Oid domain)
{
	/* It must last as long as the memory context. */
	DomainConstraintRef *reference = palloc(sizeof(DomainConstraintRef));
	List *checks = NIL;
	ListCell *cell;

	InitDomainConstraintRef(domain, reference, CurrentMemoryContext, false);
	foreach (cell, reference->constraints)
		checks = lappend(checks, lfirst_node(DomainConstraintState, cell)->check_expr);
	return checks;
}

static bool
may_see_target(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, CoerceToDomain) &&
		may_see_target((Node *) checks_of_domain(exprType(node)), context))
		return true;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, may_see_target, context, 0);
	return check_functions_in_node(node, function_may_see_target, context) ||
		   expression_tree_walker(node, may_see_target, context);
}

static bool
checks_may_see_target(ResultRelInfo *target, EState *estate)
{
	const TupleConstr *constraints = RelationGetDescr(target->ri_RelationDesc)->constr;
	MemoryContext caller;
	bool may_see = false;

	if (constraints == NULL || constraints->num_check == 0 ||
		list_member_ptr(bulk->blind_targets, target))
		return false;
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	for (int i = 0; i < constraints->num_check && !may_see; i++)
		may_see = may_see_target(stringToNode(constraints->check[i].ccbin), NULL);
	MemoryContextSwitchTo(caller);
	if (!may_see)
		bulk->blind_targets = lappend(bulk->blind_targets, target);
	return may_see;
}

static bool
has_row_triggers(const ResultRelInfo *target)
{
	const TriggerDesc *triggers = target->ri_TrigDesc;

	return triggers != NULL &&
		   (triggers->trig_insert_before_row || triggers->trig_insert_after_row);
}

static bool
takes_rows_as_they_are(ResultRelInfo *target, EState *estate)
{
	Relation table = target->ri_RelationDesc;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;

	return table->rd_rel->relkind == RELKIND_RELATION &&
		   table->rd_tableam == GetHeapamTableAmRoutine() && !has_row_triggers(target) &&
		   !(constraints != NULL && constraints->has_generated_stored) &&
		   (target->ri_RootResultRelInfo == NULL ||
			compat_root_to_partition_map(target, estate) == NULL) &&
		   !checks_may_see_target(target, estate);
}

static int
compare_rows(const void *a, const void *b)
{
	const HeldRow *left = a;
	const HeldRow *right = b;

	if (left->target != right->target)
		return left->target < right->target ? -1 : 1;
	return left->number - right->number;
}

/*
 * Where a table grows page by page, workers that write to it at once would put each other to sleep
 * for every page, so they take turns.  Not over TOAST, which is mostly compression.
 */
static void
write_heap(Relation table, TupleTableSlot **slots, int count)
{
	EState *estate = bulk->node->ps.state;
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
	bool takes_turn = !COMPAT_EXTENDS_BY_MANY_PAGES && !bulk->needs_toast;

	if (table != bulk->last_table)
		ReleaseBulkInsertStatePin(bulk->pages);
	bulk->last_table = table;
	if (takes_turn)
		LockPage(table, InvalidBlockNumber, ExclusiveLock);
	table_multi_insert(table, slots, count, estate->es_output_cid, 0, bulk->pages);
	if (takes_turn)
		UnlockPage(table, InvalidBlockNumber, ExclusiveLock);
	MemoryContextSwitchTo(caller);
}

static void
write_rows(const HeldRow *rows, int count)
{
	ResultRelInfo *target = rows->target;
	EState *estate = bulk->node->ps.state;
	TupleTableSlot *slots[MOST_ROWS];

	for (int i = 0; i < count; i++)
		slots[i] = rows[i].slot;
	write_heap(target->ri_RelationDesc, slots, count);
	for (int i = 0; i < count && target->ri_NumIndices > 0; i++)
	{
		ResetPerTupleExprContext(estate);
		source_return_to(rows[i].source_row);
		list_free(compat_insert_index_tuples(target, slots[i], estate));
	}
	estate->es_processed += count;
}

static void
flush(void)
{
	HeldRow *rows = bulk->rows;
	int source_row = source_current_row();

	if (bulk->node->mt_partition_tuple_routing != NULL)
		qsort(rows, bulk->count, sizeof(HeldRow), compare_rows);
	for (int first = 0, end = 0; first < bulk->count; first = end)
	{
		while (end < bulk->count && rows[end].target == rows[first].target)
			end++;
		write_rows(&rows[first], end - first);
	}
	source_return_to(source_row);
	bulk->count = 0;
	bulk->bytes = 0;
	bulk->needs_toast = false;
}

static void
hold(ResultRelInfo *target, TupleTableSlot *input)
{
	EState *estate = bulk->node->ps.state;
	ResultRelInfo *named = bulk->node->resultRelInfo;
	Relation table = target->ri_RelationDesc;
	TupleTableSlot **slot = &bulk->slots[bulk->count];
	Size size;

	if (*slot == NULL)
		*slot = ExecAllocTableSlot(&estate->es_tupleTable, bulk->slots[0]->tts_tupleDescriptor,
								   &TTSOpsHeapTuple);
	ExecCopySlot(*slot, input);
	(*slot)->tts_tableOid = RelationGetRelid(table);
	if (RelationGetDescr(table)->constr != NULL)
		ExecConstraints(target, *slot, estate);
	if (target == named && table->rd_rel->relispartition)
		(void) ExecPartitionCheck(target, *slot, estate, true);

	size = ExecFetchSlotHeapTuple(*slot, false, NULL)->t_len;
	bulk->bytes += size;
	bulk->needs_toast |= size > TOAST_TUPLE_THRESHOLD;
	bulk->rows[bulk->count] = (HeldRow) {target, *slot, bulk->count, source_current_row()};
	if (++bulk->count == MOST_ROWS || bulk->bytes >= MOST_BYTES)
		flush();
}

static TupleTableSlot *
next_row_for_executor(PlanState *input)
{
	ModifyTableState *node = bulk->node;
	EState *estate = node->ps.state;
	Oid checked = InvalidOid;

	for (;;)
	{
		TupleTableSlot *row = bulk->read_input(input);
		ResultRelInfo *target = node->resultRelInfo;

		if (TupIsNull(row))
		{
			flush();
			FreeBulkInsertState(bulk->pages);
			return NULL;
		}
		if (node->mt_partition_tuple_routing != NULL)
			target = ExecFindPartition(node, target, node->mt_partition_tuple_routing, row, estate);
		if (RelationGetRelid(target->ri_RelationDesc) != checked &&
			!takes_rows_as_they_are(target, estate))
		{
			flush();
			return row;
		}
		checked = RelationGetRelid(target->ri_RelationDesc);
		hold(target, row);
		ResetPerTupleExprContext(estate);
	}
}

static bool
is_plain_insert(const QueryDesc *statement)
{
	const ModifyTableState *node = (const ModifyTableState *) statement->planstate;
	const ModifyTable *plan = (const ModifyTable *) node->ps.plan;

	/* Extensions that divert rows, such as TimescaleDB and Citus, put their own node on top. */
	return IsA(node, ModifyTableState) && plan->operation == CMD_INSERT && plan->canSetTag &&
		   plan->onConflictAction == ONCONFLICT_NONE && plan->returningLists == NIL &&
		   plan->withCheckOptionLists == NIL && !statement->plannedstmt->hasModifyingCTE &&
		   node->mt_transition_capture == NULL && node->ps.instrument == NULL &&
		   list_length(outerPlan(plan)->targetlist) ==
			   RelationGetNumberOfAttributes(node->resultRelInfo->ri_RelationDesc);
}

void
bulk_insert_attach(QueryDesc *statement, const Query *query)
{
	ModifyTableState *node = (ModifyTableState *) statement->planstate;
	EState *estate = statement->estate;
	ResultRelInfo *target;
	MemoryContext caller;

	if (!is_plain_insert(statement) || may_see_target((Node *) query, NULL))
		return;
	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	target = node->resultRelInfo;
	if (target->ri_RelationDesc->rd_rel->relkind == RELKIND_RELATION &&
		target->ri_IndexRelationDescs == NULL)
		ExecOpenIndices(target, false);

	bulk = palloc0(sizeof(BulkInsert));
	bulk->node = node;
	bulk->slots[0] = ExecAllocTableSlot(
		&estate->es_tupleTable, CreateTupleDescCopy(RelationGetDescr(target->ri_RelationDesc)),
		&TTSOpsHeapTuple);

	/* New events are the ones that get read, so they should not pass through a ring of buffers. */
	bulk->pages = GetBulkInsertState();
	FreeAccessStrategy(bulk->pages->strategy);
	bulk->pages->strategy = NULL;

	bulk->read_input = outerPlanState(node)->ExecProcNodeReal;
	ExecSetExecProcNode(outerPlanState(node), next_row_for_executor);
	MemoryContextSwitchTo(caller);
}
