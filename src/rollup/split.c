/*
 * All that a query does after grouping (HAVING, expressions over aggregates, windows, ORDER BY,
 * LIMIT) stays in the result, and so sees whole groups.  The trees that are made here are only ever
 * deparsed, and need be complete only so far.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_func.h"
#include "parser/parser.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "rollup/exact.h"
#include "rollup/split.h"

#define ROOM_FOR_NUMBER 8

typedef struct Splitter
{
	Query *query;
	Split *split;
} Splitter;

static bool
is_name_taken(const Splitter *splitter, const char *name, const Expr *value)
{
	ListCell *cell;

	foreach (cell, splitter->split->columns)
		if (strcmp(((const StateColumn *) lfirst(cell))->name, name) == 0)
			return true;
	foreach (cell, splitter->query->targetList)
	{
		const TargetEntry *output = lfirst(cell);

		if (!output->resjunk && strcmp(output->resname, name) == 0 && !equal(output->expr, value))
			return true;
	}
	return SystemAttributeByName(name) != NULL;
}

/* That of the query's column which has this value, if there is one. */
static char *
choose_name(const Splitter *splitter, const Expr *value, char *stem)
{
	char *name;
	ListCell *cell;

	foreach (cell, splitter->query->targetList)
		if (!lfirst_node(TargetEntry, cell)->resjunk &&
			equal(lfirst_node(TargetEntry, cell)->expr, value))
			stem = lfirst_node(TargetEntry, cell)->resname;
	name = stem;
	for (int number = 2; is_name_taken(splitter, name, value); number++)
		name = psprintf("%.*s_%d",
						pg_mbcliplen(stem, (int) strlen(stem), NAMEDATALEN - ROOM_FOR_NUMBER), stem,
						number);
	return name;
}

/* A column of a join and the table's column that it stands for are the same value. */
static Node *
find_column(const Splitter *splitter, Node *value)
{
	Node *wanted = compat_flatten_join_aliases(splitter->query, value);
	ListCell *cell;

	foreach (cell, splitter->split->columns)
	{
		Node *held = (Node *) ((const StateColumn *) lfirst(cell))->value;

		if (equal(compat_flatten_join_aliases(splitter->query, held), wanted))
			return (Node *) makeVar(1, (AttrNumber) (foreach_current_index(cell) + 1),
									exprType(held), exprTypmod(held), exprCollation(held), 0);
	}
	return NULL;
}

static Node *
keep_column(Splitter *splitter, Expr *value, Merge merge, char *stem)
{
	if (find_column(splitter, (Node *) value) == NULL)
	{
		StateColumn *column = palloc(sizeof(StateColumn));

		*column = (StateColumn) {choose_name(splitter, value, stem), value, merge};
		splitter->split->columns = lappend(splitter->split->columns, column);
	}
	return find_column(splitter, (Node *) value);
}

static Node *
cast(Node *value, Oid type)
{
	return coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_EXPLICIT,
								 COERCE_EXPLICIT_CAST, -1);
}

/* Another aggregate over the same rows. */
static Expr *
sibling(const Aggref *aggregate, Oid function, Node *argument)
{
	Aggref *other = (Aggref *) copyObjectImpl(aggregate);

	other->aggfnoid = function;
	other->aggtype = get_func_rettype(function);
	other->aggargtypes = list_make1_oid(exprType(argument));
	linitial_node(TargetEntry, other->args)->expr = (Expr *) argument;
	return (Expr *) other;
}

/* The same division that avg ends with, and so the same digits. */
static Node *
keep_average(Splitter *splitter, const Aggref *average)
{
	Node *argument = (Node *) linitial_node(TargetEntry, average->args)->expr;
	Oid type = average->aggtype;
	Node *addend = type == FLOAT8OID ? cast(argument, type) : argument;
	Oid addend_type = getBaseType(exprType(addend));
	Oid sum_function = LookupFuncName(SystemFuncName("sum"), 1, &addend_type, false);
	Node *sum = keep_column(splitter, sibling(average, sum_function, addend), MERGE_ADD, "sum");
	Node *count =
		keep_column(splitter, sibling(average, F_COUNT_ANY, argument), MERGE_ADD, "count");
	Oid divisor_type = type == NUMERICOID ? NUMERICOID : FLOAT8OID;

	return (Node *) make_opclause(OpernameGetOprid(SystemFuncName("/"), type, divisor_type), type,
								  false, (Expr *) cast(sum, type),
								  (Expr *) cast(count, divisor_type), InvalidOid, InvalidOid);
}

static Node *
keep_count(Splitter *splitter, Aggref *count)
{
	Node *kept = keep_column(splitter, (Expr *) count, MERGE_ADD, "count");
	CoalesceExpr *or_zero = makeNode(CoalesceExpr);

	if (!splitter->split->one_group)
		return kept;
	or_zero->coalescetype = INT8OID;
	or_zero->args = list_make2(
		kept, makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(0), false, true));
	return (Node *) or_zero;
}

/* An aggregate that has one gives the first of its inputs in that order: min, max, bool_and... */
static Oid
sort_operator_of(Oid aggregate)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate));
	Oid sort_operator;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate);
	sort_operator = ((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop;
	ReleaseSysCache(tuple);
	return sort_operator;
}

static Node *
keep_aggregate(Splitter *splitter, Aggref *aggregate)
{
	char *name = get_func_name(aggregate->aggfnoid);
	bool built_in = get_func_namespace(aggregate->aggfnoid) == PG_CATALOG_NAMESPACE;
	Oid order = sort_operator_of(aggregate->aggfnoid);
	const TypeCacheEntry *type =
		lookup_type_cache(aggregate->aggtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (aggregate->aggdistinct != NIL)
		exact_refuse(psprintf("%s(DISTINCT ...)", name), "It would have to keep every value.",
					 "Group by the value too, and aggregate when you read the rollup.");
	if (OidIsValid(order) && (order == type->lt_opr || order == type->gt_opr))
		return keep_column(splitter, (Expr *) aggregate,
						   order == type->lt_opr ? MERGE_LEAST : MERGE_GREATEST, name);
	if (!built_in ||
		(strcmp(name, "count") != 0 && strcmp(name, "sum") != 0 && strcmp(name, "avg") != 0))
		exact_refuse(psprintf("%s()", name),
					 "It can merge count, sum, avg, min, max, bool_and and bool_or.",
					 "Group by the value too, and aggregate when you read the rollup.");
	if (aggregate->aggorder != NIL)
		exact_refuse(psprintf("%s(... ORDER BY ...)", name), "Events are added as they arrive.",
					 NULL);
	if (strcmp(name, "avg") == 0)
		return keep_average(splitter, aggregate);
	if (strcmp(name, "count") == 0)
		return keep_count(splitter, aggregate);
	return keep_column(splitter, (Expr *) aggregate, MERGE_ADD, name);
}

static Node *
over_state(Node *node, void *context)
{
	Splitter *splitter = context;
	Node *replacement;

	/* Syntax such as EXTRACT needs its constants, even if one is also a key. */
	if (node == NULL || IsA(node, Const))
		return node;
	if (IsA(node, Aggref))
		return keep_aggregate(splitter, (Aggref *) node);
	if ((replacement = find_column(splitter, node)) != NULL)
		return replacement;
	if (IsA(node, GroupingFunc))
		exact_refuse("GROUPING()", "It has no grouping sets.", NULL);
	if (IsA(node, SubLink))
		exact_refuse("a subquery over the groups", "Only keys and aggregates are kept.",
					 "Use a join, or apply it when you read the rollup.");
	if (!IsA(node, Var))
		return expression_tree_mutator(node, over_state, splitter);
	replacement = compat_flatten_join_aliases(splitter->query, node);
	return IsA(replacement, Var) ? keep_column(splitter, (Expr *) node, MERGE_REPLACE, "value")
								 : over_state(replacement, splitter);
}

static Query *
make_result(Splitter *splitter)
{
	const Query *query = splitter->query;
	Query *result = makeNode(Query);

	result->commandType = CMD_SELECT;
	result->targetList = (List *) over_state((Node *) query->targetList, splitter);
	result->jointree = makeFromExpr(NIL, over_state(query->havingQual, splitter));
	result->windowClause = query->windowClause;
	result->distinctClause = query->distinctClause;
	result->hasDistinctOn = query->hasDistinctOn;
	result->sortClause = query->sortClause;
	result->limitOffset = over_state(query->limitOffset, splitter);
	result->limitCount = over_state(query->limitCount, splitter);
	result->limitOption = query->limitOption;
	return result;
}

static Query *
make_batch(const Splitter *splitter)
{
	Query *batch = copyObject(splitter->query);
	ListCell *cell;

	batch->targetList = batch->groupClause = NIL;
	batch->windowClause = batch->distinctClause = batch->sortClause = NIL;
	batch->havingQual = batch->limitOffset = batch->limitCount = NULL;
	foreach (cell, splitter->split->columns)
	{
		const StateColumn *column = lfirst(cell);
		AttrNumber number = (AttrNumber) (foreach_current_index(cell) + 1);
		TargetEntry *output = makeTargetEntry(column->value, number, column->name, false);

		batch->targetList = lappend(batch->targetList, output);
		if (column->merge == MERGE_KEY)
		{
			SortGroupClause *key = makeNode(SortGroupClause);

			key->tleSortGroupRef = output->ressortgroupref = number;
			batch->groupClause = lappend(batch->groupClause, key);
		}
	}
	return batch;
}

Split *
split_query(Query *query)
{
	Split *split = palloc0(sizeof(Split));
	Splitter splitter = {query, split};
	ListCell *cell;

	query->targetList = (List *) compat_flatten_group_keys(query, (Node *) query->targetList);
	query->havingQual = compat_flatten_group_keys(query, query->havingQual);
	split->one_group = query->groupClause == NIL;
	if (split->one_group)
		(void) keep_column(&splitter, (Expr *) makeBoolConst(true, false), MERGE_KEY, "key");
	foreach (cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
		(void) keep_column(&splitter, lfirst(cell), MERGE_KEY, "key");
	split->key_count = list_length(split->columns);

	split->result = make_result(&splitter);
	split->batch = make_batch(&splitter);
	split->time_column = choose_name(&splitter, NULL, "changed_at");
	return split;
}
