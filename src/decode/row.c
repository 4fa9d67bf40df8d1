/*
 * One row: each column's value or default, and then the table's constraints.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "decode/state.h"

/* Asked before any column is converted, so that a stranger is not blamed on a NOT NULL. */
static bool
some_column_finds_key(Decoder *decoder)
{
	for (int i = 0; i < decoder->ncolumns; i++)
	{
		const Value *value;

		decoder->column = &decoder->columns[i];
		if (!column_must_match(decoder->column, &decoder->payload))
			continue;
		value = column_read_member(decoder->column);
		if (value == NULL || value->kind != VALUE_MISSING)
			return true;
	}
	decoder->column = NULL;
	return false;
}

static Datum
evaluate_default(Decoder *decoder, Column *column, Rows *rows, bool *isnull)
{
	Datum datum;

	decoder->stage = STAGE_DEFAULT;
	datum = ExecEvalExpr(column->default_value, decoder->expression_context, isnull);
	decoder->stage = STAGE_CONVERT;
	return *isnull ? (Datum) 0 : convert_keep(&column->target, datum, rows);
}

static void __attribute__((noreturn, cold))
reject_null(const Column *column, bool missing)
{
	const char *nearest = NULL;

	if (!missing)
		reject(ERRCODE_NOT_NULL_VIOLATION,
			   errdetail("The value is null, and the column is NOT NULL."),
			   errhint("Drop the column's NOT NULL if such messages are valid."));
	if (column->path.root && !column->found)
		nearest = member_nearest_key(path_end(&column->path));
	reject(
		ERRCODE_NOT_NULL_VIOLATION,
		errdetail("The message has no value for it, and the column is NOT NULL."),
		nearest
			? errhint("If the key \"%s\" is meant, name it in the column's option path.", nearest)
			: errhint(
				  "Give the column a DEFAULT, or drop its NOT NULL, if such messages are valid."));
}

static pg_attribute_always_inline Datum
decode_column(Decoder *decoder, Column *column, bool tombstone, Rows *rows, bool *isnull)
{
	static const Value null = {.kind = VALUE_NULL};
	const Value *value = &decoder->metadata;
	bool missing;
	Datum datum = (Datum) 0;

	*isnull = true;
	if (unlikely(tombstone) && column->source <= SOURCE_RAW)
		return datum;

	decoder->column = column;
	if (column->path.root)
		value = column_read_member(column);
	else
		decoder->metadata =
			column_read_metadata(column, decoder->message, tombstone, decoder->payload.operation);

	if (unlikely(decoder->payload.operation) && change_omits_column(decoder, column, value))
		return datum;

	missing = value == NULL || value->kind == VALUE_MISSING;
	decoder->value = missing ? &null : value;
	if (likely(!missing))
	{
		column->found = true;
		datum = convert_value(&column->target, value, rows, isnull);
	}
	else if (column->default_value)
		datum = evaluate_default(decoder, column, rows, isnull);
	else if (column->source >= SOURCE_KEY_PATH && decoder->message->topic == NULL)
		return datum;
	else if (OidIsValid(column->target.domain))
		target_check_domain(&column->target, datum, true);

	if (unlikely(*isnull && column->not_null))
		reject_null(column, missing);
	return datum;
}

/* A copy, so that the rows' size is that of what their reader will handle. */
static Datum
repeat_column(Decoder *decoder, Column *column, Size cell_above, Rows *rows, bool *isnull)
{
	decoder->column = column;
	decoder->value = NULL;
	*isnull = rows->nulls[cell_above];
	return *isnull ? (Datum) 0 : convert_keep(&column->target, rows->values[cell_above], rows);
}

void
row_decode(Decoder *decoder, bool tombstone, Rows *rows)
{
	const Column *end = decoder->columns + decoder->ncolumns;
	bool follows_another = rows->count > decoder->mark.count;
	char operation = decoder->payload.operation;
	bool has_object = decoder->payload.value.wanted && !tombstone && !debezium_removes(operation);
	Size first = rows_add(rows, decoder->position, operation);
	Datum *values = rows->values + first;
	bool *nulls = rows->nulls + first;

	if (has_object && decoder->needs_a_key && !some_column_finds_key(decoder))
		payload_reject_unknown_row(&decoder->payload);
	if (decoder->ncolumns < rows->natts)
	{
		memset(values, 0, rows->natts * sizeof(Datum));
		memset(nulls, true, rows->natts * sizeof(bool));
	}

	decoder->stage = STAGE_CONVERT;
	decoder->unchanged = NULL;
	for (Column *column = decoder->columns; column < end; column++)
	{
		int i = column->index;

		if (follows_another && column->repeats)
			values[i] = repeat_column(decoder, column, first - rows->natts + i, rows, &nulls[i]);
		else
			values[i] = decode_column(decoder, column, tombstone, rows, &nulls[i]);
	}
	decoder->column = NULL;
	decoder->value = NULL;

	/* Only now, for the columns after one that is rejected have had no chance to find their keys.
	 */
	decoder->objects_seen += has_object;
	if (unlikely(operation))
		change_finish_row(decoder, values, nulls, rows);

	if (decoder->constraints)
	{
		decoder->stage = STAGE_EXPRESSION;
		constraints_apply(decoder->constraints, values, nulls, rows,
						  debezium_removes(operation) ? EXEMPT_FROM_ALL
						  : tombstone				  ? EXEMPT_FROM_NOT_NULL
													  : EXEMPT_FROM_NOTHING);
	}
	decoder->stage = STAGE_READ;
}
