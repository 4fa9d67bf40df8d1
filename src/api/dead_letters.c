/*
 * The functions behind the view of dead letters.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/spi.h"
#include "utils/datum.h"
#include "utils/rel.h"

#include "api/call.h"
#include "catalog/dead_letters.h"
#include "decode/decoder.h"

PG_FUNCTION_INFO_V1(event_ingest_headers_to_jsonb);

Datum
event_ingest_headers_to_jsonb(PG_FUNCTION_ARGS)
{
	return decoder_headers_jsonb(dead_letters_headers(PG_GETARG_ARRAYTYPE_P(0)));
}

static Argument
column_of(const TriggerData *trigger, HeapTuple row, const char *name, Oid type)
{
	TupleDesc columns = RelationGetDescr(trigger->tg_relation);
	int number = SPI_fnumber(columns, name);
	Argument column = {type};

	if (row == NULL || number <= 0 || SPI_gettypeid(columns, number) != type)
		elog(ERROR, "the trigger is not on the view of dead letters");
	column.value = SPI_getbinval(row, columns, number, &column.null);
	return column;
}

/* The grants say the same, but not to a superuser. */
static void
check_only_value_changes(const TriggerData *trigger)
{
	TupleDesc columns = RelationGetDescr(trigger->tg_relation);

	for (int number = 1; number <= columns->natts; number++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, number - 1);
		bool was_null;
		bool is_null;
		Datum before = SPI_getbinval(trigger->tg_trigtuple, columns, number, &was_null);
		Datum after = SPI_getbinval(trigger->tg_newtuple, columns, number, &is_null);

		if (strcmp(NameStr(column->attname), "value") != 0 &&
			(was_null != is_null ||
			 (!is_null && !datum_image_eq(before, after, column->attbyval, column->attlen))))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change column \"%s\" of a dead letter", NameStr(column->attname)),
				errdetail("Only value can be edited."));
	}
}

PG_FUNCTION_INFO_V1(event_ingest_change_dead_letter);

Datum
event_ingest_change_dead_letter(PG_FUNCTION_ARGS)
{
	const TriggerData *trigger = catalog_trigger_data(fcinfo);
	HeapTuple row = trigger->tg_trigtuple;
	int64 id = DatumGetInt64(column_of(trigger, row, "id", INT8OID).value);
	const Stream *stream =
		call_stream(TextDatumGetCString(column_of(trigger, row, "stream", TEXTOID).value), false);

	if (TRIGGER_FIRED_BY_DELETE(trigger->tg_event))
		return PointerGetDatum(dead_letters_delete(stream, id) ? row : NULL);
	check_only_value_changes(trigger);
	row = trigger->tg_newtuple;
	return PointerGetDatum(
		dead_letters_edit(stream, id, column_of(trigger, row, "value", BYTEAOID)) ? row : NULL);
}
