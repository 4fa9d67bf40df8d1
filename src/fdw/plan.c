/*
 * Planning: one path, and the conditions that let a plain scan read less of the topic.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "parser/parse_coerce.h"
#include "rewrite/rewriteHandler.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "base/options.h"
#include "fdw/plan.h"
#include "fdw/source.h"
#include "fdw/topic_table.h"

typedef struct Seeks
{
	List *expressions;
	List *kinds;
	List *strategies;
} Seeks;

static get_relation_info_hook_type next_relation_info_hook;

void
plan_estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	rel->tuples = Max(source_estimate(table), 1);
	rel->rows = clamp_row_est(
		rel->tuples * clauselist_selectivity(root, rel->baserestrictinfo, 0, JOIN_INNER, NULL));
}

void
plan_add_path(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	Cost startup = rel->baserestrictcost.startup;
	Cost total = startup + rel->tuples * (cpu_tuple_cost + rel->baserestrictcost.per_tuple);

	add_path(rel, (Path *) compat_foreign_path(root, rel, startup, total));
}

static bool
is_metadata(Oid table, AttrNumber attnum, const char *kind)
{
	const char *metadata = topic_table_metadata(table, attnum);

	return metadata != NULL && strcmp(metadata, kind) == 0;
}

static bool
has_rows_exempt_from_constraints(Oid table, const RelOptInfo *rel)
{
	const char *envelope = options_find(GetForeignTable(table)->options, "envelope");

	for (AttrNumber attnum = 1; attnum <= rel->max_attr; attnum++)
		if (is_metadata(table, attnum, "tombstone"))
			return true;
	return envelope != NULL && strcmp(envelope, "debezium") == 0;
}

/*
 * The wrapper's own callbacks come too late for this.  Constraint exclusion has no switch for one
 * table, so where it would look at this one it is turned off until the transaction ends.
 */
static void
distrust_constraints(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	if (next_relation_info_hook)
		next_relation_info_hook(root, table, is_parent, rel);
	if (rel->fdwroutine == NULL || rel->fdwroutine->GetForeignRelSize != plan_estimate_size ||
		!has_rows_exempt_from_constraints(table, rel))
		return;
	compat_distrust_not_null(rel);
	if (constraint_exclusion == CONSTRAINT_EXCLUSION_ON ||
		(constraint_exclusion == CONSTRAINT_EXCLUSION_PARTITION && IS_OTHER_REL(rel)))
		(void) set_config_option("constraint_exclusion", "off", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
}

void
plan_install_hook(void)
{
	next_relation_info_hook = get_relation_info_hook;
	get_relation_info_hook = distrust_constraints;
}

static void
add_seek(Seeks *seeks, SeekKind kind, int strategy, Node *expression)
{
	seeks->expressions = lappend(seeks->expressions, copyObject(expression));
	seeks->kinds = lappend_int(seeks->kinds, kind);
	seeks->strategies = lappend_int(seeks->strategies, strategy);
}

static bool
reads_only_partition_columns(Expr *clause, RelOptInfo *rel, Oid table)
{
	Bitmapset *columns = NULL;
	int member = -1;

	pull_varattnos((Node *) clause, rel->relid, &columns);
	while ((member = bms_next_member(columns, member)) >= 0)
	{
		AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

		if (!is_metadata(table, attnum, "partition") && !is_metadata(table, attnum, "topic"))
			return false;
	}
	return columns != NULL;
}

static bool
has_default(Oid table, AttrNumber attnum)
{
	Relation relation = table_open(table, NoLock);
	bool found = build_column_default(relation, attnum) != NULL;

	table_close(relation, NoLock);
	return found;
}

/* Adds "column operator value" if the column is the offset or the timestamp. */
static void
add_comparison(Seeks *seeks, Oid table, Node *left, Oid comparison, Node *value)
{
	const Var *column = (const Var *) left;
	SeekKind kind = SEEK_OFFSET;
	Oid type = INT8OID;
	int strategy;

	if (!IsA(left, Var) || !OidIsValid(comparison) || contain_var_clause(value))
		return;
	if (is_metadata(table, column->varattno, "timestamp"))
	{
		/* With another type, a precision or a default, the column is not the timestamp itself. */
		if (column->vartype != TIMESTAMPTZOID || column->vartypmod >= 0 ||
			has_default(table, column->varattno))
			return;
		kind = SEEK_TIMESTAMP;
		type = TIMESTAMPTZOID;
	}
	else if (!is_metadata(table, column->varattno, "offset"))
		return;

	strategy = get_op_opfamily_strategy(
		comparison, lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf);
	if (strategy == InvalidStrategy)
		return;
	if (type_is_array(exprType(value)))
		type = get_array_type(type);
	value = coerce_to_target_type(NULL, value, exprType(value), type, -1, COERCION_IMPLICIT,
								  COERCE_IMPLICIT_CAST, -1);
	if (value != NULL)
		add_seek(seeks, kind, strategy, value);
}

static void
find_seeks(Seeks *seeks, RestrictInfo *condition, RelOptInfo *rel, Oid table)
{
	Expr *clause = condition->clause;

	if (condition->pseudoconstant || !restriction_is_securely_promotable(condition, rel) ||
		contain_volatile_functions((Node *) clause) || contain_subplans((Node *) clause))
		return;
	if (reads_only_partition_columns(clause, rel, table))
		add_seek(seeks, SEEK_PARTITION, InvalidStrategy, (Node *) clause);
	else if (is_opclause(clause) && list_length(((OpExpr *) clause)->args) == 2)
	{
		Oid comparison = ((OpExpr *) clause)->opno;

		add_comparison(seeks, table, get_leftop(clause), comparison, get_rightop(clause));
		add_comparison(seeks, table, get_rightop(clause), get_commutator(comparison),
					   get_leftop(clause));
	}
	else if (IsA(clause, ScalarArrayOpExpr) && ((ScalarArrayOpExpr *) clause)->useOr)
	{
		const ScalarArrayOpExpr *any = (const ScalarArrayOpExpr *) clause;

		add_comparison(seeks, table, linitial(any->args), any->opno, lsecond(any->args));
	}
}

ForeignScan *
plan_create(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path, List *target_list,
			List *clauses, Plan *outer_plan)
{
	Seeks seeks = {NIL, NIL, NIL};
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
		find_seeks(&seeks, lfirst_node(RestrictInfo, cell), rel, table);
	return make_foreignscan(target_list, extract_actual_clauses(clauses, false), rel->relid,
							seeks.expressions,
							list_make3(list_make1_oid(rel->userid), seeks.kinds, seeks.strategies),
							NIL, NIL, outer_plan);
}
