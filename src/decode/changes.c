/*
 * Columns of a change event that have no value, though the event has something in their place.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "decode/state.h"

/* The field as a whole is the placeholder, whatever part of it the column reads. */
static bool
is_unchanged(const Column *column, const Payload *payload)
{
	const Value *field;

	if (column->path.root != payload->row || column->path.length == 0 ||
		payload->row->value.kind != VALUE_OBJECT)
		return false;
	field = column->loose ? column_read_member(column) : &column->path.steps[0]->value;
	return debezium_is_placeholder(field);
}

/*
 * Where the source gives only the key of a deleted row, Debezium fills the other NOT NULL columns
 * with zeros, empty strings and empty arrays, whether or not their types have such a value.
 */
static bool
lacks_value(const Column *column, const Value *value)
{
	const Target *target = &column->target;
	Value element = {0};
	Parts parts;

	if (value == NULL || value->kind <= VALUE_NULL)
		return true;
	if (value->kind == VALUE_STRING || value->kind == VALUE_BYTES)
		return value->len == 0 && target->category != TYPCATEGORY_STRING &&
			   target->type != BYTEAOID;
	if (value->kind != VALUE_ARRAY || target->element || target->type == JSONBOID ||
		target->type == JSONOID || target->category == TYPCATEGORY_STRING)
		return false;
	parts_open(&parts, value);
	return !parts_next_element(&parts, &element);
}

bool
change_omits_column(Decoder *decoder, Column *column, const Value *value)
{
	bool removes = debezium_removes(decoder->payload.operation);

	if (!is_unchanged(column, &decoder->payload))
		return removes && lacks_value(column, value);
	if (decoder->unchanged_list == InvalidAttrNumber && !removes)
		reject(
			ERRCODE_DATA_EXCEPTION,
			errdetail("The event leaves out the value, which is large and did not change."),
			errhint(
				"Give the source table REPLICA IDENTITY FULL, or add a text[] column with metadata 'unchanged' and keep the old values of the columns that it lists."));
	column->found = true;
	decoder->unchanged = bms_add_member(decoder->unchanged, column->index);
	return true;
}

static Datum
name_columns(TupleDesc descriptor, const Bitmapset *indexes, Rows *rows)
{
	Datum *names = palloc(bms_num_members(indexes) * sizeof(Datum));
	int count = 0;

	for (int i = -1; (i = bms_next_member(indexes, i)) >= 0;)
		names[count++] = CStringGetTextDatum(NameStr(TupleDescAttr(descriptor, i)->attname));
	return rows_keep(
		rows, PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT)),
		false, -1);
}

/* The names are in the order of the columns. */
static Bitmapset *
named_columns(TupleDesc descriptor, Datum array)
{
	Bitmapset *indexes = NULL;
	Datum *names;
	int count;
	int next = 0;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &names, NULL,
					  &count);
	for (int i = 0; i < descriptor->natts && next < count; i++)
	{
		Bytes name = {VARDATA(DatumGetPointer(names[next])),
					  VARSIZE(DatumGetPointer(names[next])) - VARHDRSZ};

		if (text_equal(name, text_bytes(NameStr(TupleDescAttr(descriptor, i)->attname))))
		{
			indexes = bms_add_member(indexes, i);
			next++;
		}
	}
	return indexes;
}

void
change_finish_row(Decoder *decoder, Datum *values, bool *nulls, Rows *rows)
{
	rows->unchanged = decoder->unchanged_list;
	if (rows->unchanged != InvalidAttrNumber)
	{
		values[rows->unchanged - 1] = name_columns(decoder->descriptor, decoder->unchanged, rows);
		nulls[rows->unchanged - 1] = false;
	}
	if (decoder->constraints && !debezium_removes(decoder->payload.operation))
		constraints_refuse_unchanged(decoder->constraints, decoder->unchanged);
}

static bool
has_whole_row(char operation)
{
	return operation != '\0' && !debezium_removes(operation);
}

bool
rows_has_unchanged(const Rows *rows, int row)
{
	return rows->unchanged != InvalidAttrNumber && has_whole_row(rows->operations[row]) &&
		   ARR_NDIM(DatumGetArrayTypeP(
			   rows->values[(Size) row * rows->natts + rows->unchanged - 1])) > 0;
}

void
rows_inherit_unchanged(Rows *rows, TupleDesc descriptor, int row, int earlier)
{
	Size to = (Size) row * rows->natts;
	Size from = (Size) earlier * rows->natts;
	int list = rows->unchanged - 1;
	Bitmapset *unchanged;
	Bitmapset *unknown;

	if (!has_whole_row(rows->operations[earlier]))
		return;

	unchanged = named_columns(descriptor, rows->values[to + list]);
	unknown = named_columns(descriptor, rows->values[from + list]);
	if (bms_is_subset(unchanged, unknown))
		return;
	for (int i = -1; (i = bms_next_member(unchanged, i)) >= 0;)
	{
		rows->values[to + i] = rows->values[from + i];
		rows->nulls[to + i] = rows->nulls[from + i];
	}
	rows->values[to + list] = name_columns(descriptor, bms_intersect(unchanged, unknown), NULL);
}
