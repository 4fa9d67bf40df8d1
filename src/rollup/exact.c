/*
 * Batches add up to the whole if each row that is grouped stems from exactly one event, and depends
 * neither on the other events nor on the moment.  The checks see the query with its views expanded.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/ruleutils.h"

#include "catalog/query.h"
#include "fdw/topic_table.h"
#include "rollup/exact.h"

#define SEES_ONE_BATCH "It would see one batch at a time, and not all the events."
#define IS_NOT_IN_EVENTS "Its value would depend on when each batch runs."
#define APPLY_ON_READING "Apply it when you read the rollup."

/* A query, and those around it. */
typedef struct Scope
{
	Query *query;
	struct Scope *outer;
	bool recursive;
} Scope;

static void check_query(Scope *scope);

void
exact_refuse(const char *what, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a rollup cannot keep %s exact", what), errdetail("%s", detail),
			hint ? errhint("%s", hint) : 0);
}

/* Other stable functions count as joins do: they give their value as of ingestion. */
static bool
tells_the_moment(Oid function)
{
	return get_func_nargs(function) == 0 || function == F_AGE_TIMESTAMP ||
		   function == F_AGE_TIMESTAMPTZ || function == F_AGE_XID ||
		   (strcmp(get_func_name(function), "watermark") == 0 &&
			strcmp(get_namespace_name(get_func_namespace(function)), CATALOG_SCHEMA) == 0);
}

static bool
check_function(Oid function, void *context)
{
	char *name = psprintf("%s()", get_func_name(function));

	if (func_volatile(function) == PROVOLATILE_VOLATILE)
		exact_refuse(name, "The function is volatile.",
					 "If the same arguments give the same result, declare it IMMUTABLE or STABLE.");
	if (func_volatile(function) == PROVOLATILE_STABLE && tells_the_moment(function))
		exact_refuse(name, IS_NOT_IN_EVENTS, APPLY_ON_READING);
	return false;
}

static bool
check_repeatable(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, check_repeatable, NULL, QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, RangeTblEntry))
	{
		/* Row security decides what a joined table holds, which may change in any case. */
		((RangeTblEntry *) node)->securityQuals = NIL;
		return false;
	}
	if (IsA(node, SQLValueFunction))
		exact_refuse(deparse_expression(node, NIL, false, false), IS_NOT_IN_EVENTS,
					 APPLY_ON_READING);
	if (IsA(node, TableSampleClause))
		exact_refuse("TABLESAMPLE", "Each batch would take another sample.", NULL);
	(void) check_functions_in_node(node, check_function, NULL);
	return expression_tree_walker(node, check_repeatable, NULL);
}

static Scope
scope_of_cte(const RangeTblEntry *entry, Scope *scope)
{
	ListCell *cell;

	for (Index level = 0; level < entry->ctelevelsup; level++)
		scope = scope->outer;
	foreach (cell, scope->query->cteList)
	{
		const CommonTableExpr *cte = lfirst(cell);

		if (strcmp(cte->ctename, entry->ctename) == 0)
			return (Scope) {castNode(Query, cte->ctequery), scope, cte->cterecursive};
	}
	elog(ERROR, "could not find WITH query \"%s\"", entry->ctename);
}

static bool
reads_topic(Node *node, void *scope)
{
	const RangeTblEntry *entry = (const RangeTblEntry *) node;
	Scope cte;

	if (node == NULL)
		return false;
	CHECK_FOR_INTERRUPTS();
	check_stack_depth();
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_topic, (&(Scope) {(Query *) node, scope}),
								 QTW_EXAMINE_RTES_BEFORE | QTW_IGNORE_CTE_SUBQUERIES);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, reads_topic, scope);
	if (entry->rtekind != RTE_CTE || entry->self_reference)
		return entry->rtekind == RTE_RELATION && topic_table_is(entry->relid);
	cte = scope_of_cte(entry, scope);
	return reads_topic((Node *) cte.query, cte.outer);
}

static RangeTblEntry *
entry_if_reads_topic(Node *reference, Scope *scope)
{
	RangeTblEntry *entry =
		rt_fetch(castNode(RangeTblRef, reference)->rtindex, scope->query->rtable);

	return range_table_entry_walker(entry, reads_topic, scope, QTW_EXAMINE_RTES_BEFORE) ? entry
																						: NULL;
}

static void
refuse_subquery_in_expression(void)
{
	exact_refuse("a subquery over the topic table in an expression", SEES_ONE_BATCH,
				 "Read the topic table in FROM.");
}

static void
check_subquery(Scope scope)
{
	const Query *query = scope.query;
	const char *obstacle = query->groupClause || query->groupingSets ? "GROUP BY"
						   : query->hasAggs || query->havingQual	 ? "an aggregate"
						   : query->hasWindowFuncs					 ? "a window function"
						   : query->distinctClause					 ? "DISTINCT"
						   : scope.recursive						 ? "recursion"
						   : query->limitCount || query->limitOffset ? "LIMIT or OFFSET"
																	 : NULL;

	if (obstacle != NULL)
		exact_refuse(psprintf("%s in a subquery over the topic table", obstacle), SEES_ONE_BATCH,
					 APPLY_ON_READING);
	check_query(&scope);
}

static void
check_entry(const RangeTblEntry *entry, Scope *scope)
{
	if (entry->rtekind == RTE_SUBQUERY)
		check_subquery((Scope) {entry->subquery, scope});
	else if (entry->rtekind == RTE_CTE)
		check_subquery(scope_of_cte(entry, scope));
	else if (entry->rtekind != RTE_RELATION)
		refuse_subquery_in_expression();
	else if (entry->inh && find_inheritance_children(entry->relid, NoLock) != NIL)
		exact_refuse("a topic table that other tables inherit from",
					 "Every batch would count their rows again.", "Read it with ONLY.");
}

/* Returns how many of the tables under a node of the join tree hold events. */
static int
check_joins(Node *node, Scope *scope)
{
	int count = 0;
	ListCell *cell;

	check_stack_depth();
	if (IsA(node, FromExpr))
		foreach (cell, ((FromExpr *) node)->fromlist)
			count += check_joins(lfirst(cell), scope);
	else if (IsA(node, JoinExpr))
	{
		const JoinExpr *join = (const JoinExpr *) node;
		int left = check_joins(join->larg, scope);

		count = left + check_joins(join->rarg, scope);
		if (count == 1 && join->jointype != JOIN_INNER &&
			join->jointype != (left ? JOIN_LEFT : JOIN_RIGHT))
			exact_refuse(psprintf("a %s JOIN that keeps rows without an event",
								  join->jointype == JOIN_FULL ? "FULL"
								  : left					  ? "RIGHT"
															  : "LEFT"),
						 "Every batch would count those rows again.",
						 "Join that table to the rollup when you read it.");
	}
	else if (entry_if_reads_topic(node, scope) != NULL)
	{
		check_entry(entry_if_reads_topic(node, scope), scope);
		count = 1;
	}
	return count;
}

static void
check_set_operation(Node *node, Scope *scope)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		const RangeTblEntry *branch = entry_if_reads_topic(node, scope);

		if (branch == NULL)
			exact_refuse("a UNION ALL of events and other rows",
						 "Every batch would count the other rows again.", NULL);
		check_entry(branch, scope);
		return;
	}
	if (operation->op != SETOP_UNION || !operation->all)
		exact_refuse(operation->op == SETOP_UNION	 ? "UNION without ALL"
					 : operation->op == SETOP_EXCEPT ? "EXCEPT"
													 : "INTERSECT",
					 SEES_ONE_BATCH, NULL);
	check_set_operation(operation->larg, scope);
	check_set_operation(operation->rarg, scope);
}

static void
check_query(Scope *scope)
{
	Query *query = scope->query;

	if (query_tree_walker(query, reads_topic, scope,
						  QTW_IGNORE_RANGE_TABLE | QTW_IGNORE_CTE_SUBQUERIES))
		refuse_subquery_in_expression();
	if (query->setOperations != NULL)
		check_set_operation(query->setOperations, scope);
	else if (check_joins((Node *) query->jointree, scope) > 1)
		exact_refuse("a join of events with events", SEES_ONE_BATCH,
					 "Load the events into a table with a stream, and join that.");
}

static void
check_shape(const Query *query)
{
	if (query->hasModifyingCTE)
		exact_refuse("a WITH query that changes data", "It would run once for each batch.", NULL);
	if (query->groupingSets != NIL)
		exact_refuse("GROUPING SETS, ROLLUP or CUBE", "It keeps one row for each key.",
					 "Group by all the keys, and add up the totals when you read the rollup.");
	if (query->groupClause == NIL && !query->hasAggs)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a rollup's outermost SELECT must have GROUP BY or an aggregate"),
				errhint("To keep each event, use create_stream with an INSERT."));
}

Query *
exact_analyze(const char *text)
{
	MemoryContext caller = CurrentMemoryContext;
	const CachedPlanSource *source;
	Query *query = NULL;
	Query *expanded;
	List *sources;

	SPI_connect();
	sources = SPI_plan_get_plan_sources(SPI_prepare(text, 0, NULL));
	source = list_length(sources) == 1 ? linitial(sources) : NULL;
	MemoryContextSwitchTo(caller);
	if (source != NULL)
		query = parse_analyze_fixedparams(copyObject(source->raw_parse_tree), text, NULL, 0, NULL);
	if (query == NULL || query->commandType != CMD_SELECT)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("a rollup's query must be one SELECT"),
				errhint("For other statements, use create_stream."));
	check_shape(query);
	expanded = copyObject(linitial_node(Query, source->query_list));
	SPI_finish();

	(void) check_repeatable((Node *) expanded, NULL);
	if (!reads_topic((Node *) expanded, NULL))
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("the rollup's query reads no topic table"),
				errhint("Name one in FROM, directly or through a view."));
	check_query(&(Scope) {expanded, NULL});
	return query;
}
