/*
 * The expressions that PostgreSQL would run on a row inserted into a table, and does not run on one
 * that a scan returns.  They are prepared and run with the current user's rights.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "decode/constraints.h"
#include "decode/reject.h"
#include "decode/text.h"

#define MAX_SHOWN_COLUMNS 8

typedef struct Generated
{
	int index;
	bool not_null;
	Bitmapset *inputs; /* indexes in a row */
	ExprState *state;
} Generated;

typedef struct Check
{
	char *name;
	Node *expression;
	ExprState *state;
} Check;

struct Constraints
{
	List *generated;
	List *checks;
	TupleTableSlot *slot;
	ExprContext *context;
};

static ExprState *
prepare(Node *expression)
{
	return ExecInitExpr(expression_planner((Expr *) expression), NULL);
}

ExprState *
constraints_prepare_default(Relation table, AttrNumber attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);
	Node *expression;

	/* Its sequence would advance for any caller of decode(), with no check of privileges. */
	if (attribute->attidentity)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" of topic table \"%s\" cannot be an identity column",
					   NameStr(attribute->attname), RelationGetRelationName(table)),
				errhint("Put the identity column in the table that the rows are written to."));
	expression = build_column_default(table, attnum);
	return expression ? prepare(expression) : NULL;
}

static Bitmapset *
columns_read(Node *expression, int natts)
{
	Bitmapset *numbers = NULL;
	Bitmapset *indexes = NULL;

	pull_varattnos(expression, 1, &numbers);
	for (int i = 0; i < natts; i++)
		if (bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, numbers))
			indexes = bms_add_member(indexes, i);
	return indexes;
}

Constraints *
constraints_create(Relation table, ExprContext *context)
{
	TupleDesc descriptor = RelationGetDescr(table);
	Constraints *constraints = palloc0(sizeof(Constraints));

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);
		Generated *generated;

		if (attribute->attisdropped || !attribute->attgenerated)
			continue;
		generated = palloc(sizeof(Generated));
		*generated = (Generated) {
			i, attribute->attnotnull,
			columns_read(build_column_default(table, attribute->attnum), descriptor->natts),
			constraints_prepare_default(table, attribute->attnum)};
		constraints->generated = lappend(constraints->generated, generated);
	}
	for (int i = 0; descriptor->constr && i < descriptor->constr->num_check; i++)
	{
		const ConstrCheck *definition = &descriptor->constr->check[i];
		Check *check;

		if (!compat_check_is_enforced(definition))
			continue;
		check = palloc(sizeof(Check));
		check->name = pstrdup(definition->ccname);
		check->expression = compat_expand_virtual_columns(stringToNode(definition->ccbin), table);
		check->state = prepare(check->expression);
		constraints->checks = lappend(constraints->checks, check);
	}
	if (constraints->generated == NIL && constraints->checks == NIL)
		return NULL;

	/* A copy needs no pin, which would tie the slot to one resource owner. */
	constraints->slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(descriptor), &TTSOpsVirtual);
	constraints->slot->tts_tableOid = RelationGetRelid(table);
	constraints->context = context;
	context->ecxt_scantuple = constraints->slot;
	return constraints;
}

static char *
show_datum(const TupleTableSlot *slot, int index)
{
	Oid function;
	bool is_varlena;
	char *text;
	Bytes utf8;

	if (slot->tts_isnull[index])
		return pstrdup("null");
	getTypeOutputInfo(TupleDescAttr(slot->tts_tupleDescriptor, index)->atttypid, &function,
					  &is_varlena);
	text = OidOutputFunctionCall(function, slot->tts_values[index]);
	utf8 = text_to_utf8(text, strlen(text));
	return reject_show_bytes(utf8.data, utf8.len);
}

static void __attribute__((noreturn, cold))
reject_check(const Check *check, const TupleTableSlot *slot)
{
	Bitmapset *read = columns_read(check->expression, slot->tts_nvalid);
	StringInfoData values;
	int shown = 0;

	initStringInfo(&values);
	for (int i = 0; i < slot->tts_nvalid && shown < MAX_SHOWN_COLUMNS; i++)
		if (bms_is_member(i, read))
			appendStringInfo(&values, "%s %s = %s", shown++ > 0 ? "," : ", with",
							 NameStr(TupleDescAttr(slot->tts_tupleDescriptor, i)->attname),
							 show_datum(slot, i));
	reject(ERRCODE_CHECK_VIOLATION,
		   errdetail("Its row violates check constraint \"%s\"%s.", check->name, values.data),
		   err_generic_string(PG_DIAG_CONSTRAINT_NAME, check->name));
}

void
constraints_refuse_unchanged(const Constraints *constraints, const Bitmapset *unchanged)
{
	TupleDesc descriptor = constraints->slot->tts_tupleDescriptor;
	ListCell *cell;

	foreach (cell, constraints->generated)
	{
		const Generated *generated = lfirst(cell);

		if (bms_overlap(generated->inputs, unchanged))
			reject(
				ERRCODE_DATA_EXCEPTION,
				errdetail(
					"The generated column \"%s\" needs a value that Debezium left out as unchanged.",
					NameStr(TupleDescAttr(descriptor, generated->index)->attname)),
				errhint("Generate it in the table that the rows are written to."));
	}
}

void
constraints_apply(Constraints *constraints, Datum *values, bool *nulls, Rows *rows,
				  Exemption exemption)
{
	TupleTableSlot *slot = constraints->slot;
	ListCell *cell;

	ExecClearTuple(slot);
	memcpy(slot->tts_values, values, rows->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, nulls, rows->natts * sizeof(bool));
	ExecStoreVirtualTuple(slot);

	foreach (cell, constraints->generated)
	{
		const Generated *generated = lfirst(cell);
		int i = generated->index;
		Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, i);
		Datum datum = ExecEvalExpr(generated->state, constraints->context, &nulls[i]);

		if (!nulls[i])
			values[i] = rows_keep(rows, datum, attribute->attbyval, attribute->attlen);
		else if (generated->not_null && exemption == EXEMPT_FROM_NOTHING)
			reject(ERRCODE_NOT_NULL_VIOLATION,
				   errdetail("The generated column \"%s\" is NOT NULL, and comes out as null.",
							 NameStr(attribute->attname)));
		slot->tts_values[i] = values[i];
		slot->tts_isnull[i] = nulls[i];
	}
	if (exemption == EXEMPT_FROM_ALL)
		return;
	foreach (cell, constraints->checks)
	{
		const Check *check = lfirst(cell);
		bool isnull;
		Datum passed = ExecEvalExpr(check->state, constraints->context, &isnull);

		if (!isnull && !DatumGetBool(passed))
			reject_check(check, slot);
	}
}
