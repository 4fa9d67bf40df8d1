/*
 * Whatever stems from the user's query is deparsed by PostgreSQL, never cut from its text.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "base/settings.h"
#include "rollup/generate.h"

/* Leaves room on each page, so that updates need not touch the index. */
#define FILLFACTOR 70

void
generate_fix_formats(void)
{
	settings_override("DateStyle", "ISO");
	settings_override("IntervalStyle", "postgres");
	settings_override("extra_float_digits", "3");
}

static char *
first_names(const Split *split, int count)
{
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < count; i++)
		appendStringInfo(
			&names, "%s%s", i > 0 ? ", " : "",
			quote_identifier(((const StateColumn *) list_nth(split->columns, i))->name));
	return names.data;
}

char *
generate_table(const Split *split, const char *state)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE TABLE %s (", state);
	foreach (cell, split->columns)
	{
		const StateColumn *column = lfirst(cell);
		const Node *value = (const Node *) column->value;

		appendStringInfo(&sql, "%s %s", quote_identifier(column->name),
						 format_type_with_typemod(exprType(value), exprTypmod(value)));
		if (OidIsValid(exprCollation(value)))
			appendStringInfo(&sql, " COLLATE %s", generate_collation_name(exprCollation(value)));
		appendStringInfoString(&sql, ", ");
	}
	appendStringInfo(&sql,
					 "%s timestamp with time zone NOT NULL, UNIQUE NULLS NOT DISTINCT (%s))"
					 " WITH (fillfactor = %d);",
					 quote_identifier(split->time_column), first_names(split, split->key_count),
					 FILLFACTOR);

	/* Keys may be NULL, so they cannot identify a row, and a publication would refuse updates. */
	appendStringInfo(&sql, "ALTER TABLE %s REPLICA IDENTITY FULL", state);
	return sql.data;
}

/* Of equal values, such as 1.0 and 1.00, min and max give the later and least gives the first. */
static char *
merged_value(const StateColumn *column)
{
	char *kept = psprintf("kept.%s", quote_identifier(column->name));
	char *added = psprintf("excluded.%s", quote_identifier(column->name));

	if (column->merge == MERGE_ADD)
		return psprintf("coalesce(%s + %s, %s, %s)", kept, added, kept, added);
	if (column->merge == MERGE_REPLACE)
		return added;
	return psprintf("%s(%s, %s)", column->merge == MERGE_LEAST ? "least" : "greatest", added, kept);
}

/* Workers take their rows' locks in the order of the keys, and so cannot deadlock. */
char *
generate_upsert(const Split *split, const char *state)
{
	const char *keys = first_names(split, split->key_count);
	const char *time = quote_identifier(split->time_column);
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "INSERT INTO %s AS kept (%s, %s)\n"
					 "SELECT batch.*, pg_catalog.now() FROM (\n%s\n) batch\n"
					 "WHERE event_ingest.rollup_fits(%s, ROW(batch.*))\n"
					 "ORDER BY ",
					 state, first_names(split, list_length(split->columns)), time,
					 pg_get_querydef(split->batch, false), quote_literal_cstr(state));
	for (int key = 1; key <= split->key_count; key++)
		appendStringInfo(&sql, "%s%d", key > 1 ? ", " : "", key);
	appendStringInfo(&sql, "\nON CONFLICT (%s) DO UPDATE SET\n", keys);
	for_each_from (cell, split->columns, split->key_count)
		appendStringInfo(&sql, "    %s = %s,\n",
						 quote_identifier(((const StateColumn *) lfirst(cell))->name),
						 merged_value(lfirst(cell)));
	appendStringInfo(&sql, "    %s = excluded.%s", time, time);
	return sql.data;
}

static Query *
result_over(const Split *split, const char *state)
{
	const char *sql = psprintf("SELECT FROM %s AS kept%s", state,
							   split->one_group ? " RIGHT JOIN (SELECT) AS one_row ON true" : "");
	const Query *frame =
		parse_analyze_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, NULL);
	Query *result = copyObject(split->result);

	result->rtable = frame->rtable;
	result->jointree->fromlist = frame->jointree->fromlist;
	return result;
}

char *
generate_result(const Split *split, const char *state)
{
	return pg_get_querydef(result_over(split, state), false);
}

char *
generate_changes(const Split *split, const char *state)
{
	Query *changes = result_over(split, state);
	Var *time = makeVar(1, (AttrNumber) (list_length(split->columns) + 1), TIMESTAMPTZOID, -1,
						InvalidOid, 0);

	changes->distinctClause = changes->sortClause = NIL;
	changes->limitOffset = changes->limitCount = NULL;
	changes->targetList =
		lappend(changes->targetList,
				makeTargetEntry((Expr *) time, (AttrNumber) (list_length(changes->targetList) + 1),
								split->time_column, false));
	return pg_get_querydef(changes, false);
}

static void
check_types(TupleDesc batch, Relation state)
{
	for (int i = 0; i < Min(batch->natts, RelationGetNumberOfAttributes(state)); i++)
	{
		Form_pg_attribute given = TupleDescAttr(batch, i);
		Form_pg_attribute kept = TupleDescAttr(RelationGetDescr(state), i);

		if (given->atttypid != kept->atttypid ||
			(kept->atttypmod >= 0 && given->atttypmod != kept->atttypmod))
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("column \"%s\" of \"%s\" is %s, but the rollup's query now gives %s",
						   NameStr(kept->attname), RelationGetRelationName(state),
						   format_type_with_typemod(kept->atttypid, kept->atttypmod),
						   format_type_with_typemod(given->atttypid, given->atttypmod)),
					errhint("Undo the change of type, or drop the rollup and create it again."));
	}
}

PG_FUNCTION_INFO_V1(event_ingest_rollup_fits);

/* A table that the query reads may have been altered, and INSERT would round in silence. */
Datum
event_ingest_rollup_fits(PG_FUNCTION_ARGS)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		HeapTupleHeader row = PG_GETARG_HEAPTUPLEHEADER(1);
		TupleDesc batch = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(row),
													  HeapTupleHeaderGetTypMod(row));
		Relation state = table_open(PG_GETARG_OID(0), AccessShareLock);

		check_types(batch, state);
		table_close(state, AccessShareLock);
		fcinfo->flinfo->fn_extra = fcinfo->flinfo; /* once a statement is enough */
	}
	PG_RETURN_BOOL(true);
}
