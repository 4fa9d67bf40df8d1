/*
 * The wrapper's validator: which option belongs on which object.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_table.h"
#include "fmgr.h"

#include "decode/decoder.h"

PG_FUNCTION_INFO_V1(event_ingest_validator);

Datum
event_ingest_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));

	if (PG_GETARG_OID(1) == ForeignTableRelationId)
		decoder_validate_table_options(options);
	else if (PG_GETARG_OID(1) == AttributeRelationId)
		decoder_validate_column_options(options);
	PG_RETURN_VOID();
}
