/*
 * event_ingest.decode(): the rows of one message, with no broker.
 *
 * It needs no privilege on the table, as it reveals nothing that the catalogs do not.  Defaults and
 * checks run with the caller's rights, and a schema registry is asked with the caller's.  One
 * decoder serves all the calls from one place in a query.
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "decode/decoder.h"
#include "decode/text.h"
#include "fdw/topic_table.h"

typedef struct CallSite
{
	Decoder *decoder;
	Rows *rows;
	TupleDesc descriptor;
} CallSite;

PG_FUNCTION_INFO_V1(event_ingest_decode_text);
PG_FUNCTION_INFO_V1(event_ingest_decode_bytea);

static CallSite *
create_call_site(FmgrInfo *function)
{
	Oid type = get_fn_expr_argtype(function, 0);
	Oid relid = get_typ_typrelid(type);
	MemoryContext caller;
	Relation table;
	CallSite *site;

	if (!topic_table_is(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("type %s is not the row type of a topic table", format_type_be(type)),
				errhint("Pass NULL::name, where name is a foreign table of event_ingest."));

	table = table_open(relid, AccessShareLock);
	caller = MemoryContextSwitchTo(function->fn_mcxt);
	site = palloc(sizeof(CallSite));
	site->decoder = decoder_create(table, GetUserId());
	site->descriptor = CreateTupleDescCopy(RelationGetDescr(table));
	site->rows = rows_create(site->descriptor->natts, 1);
	MemoryContextSwitchTo(caller);
	table_close(table, NoLock);
	return site;
}

static Datum
decode(FunctionCallInfo fcinfo, Bytes value)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	Message message = {.timestamp = MESSAGE_NO_TIMESTAMP, .value = value};
	MemoryContext caller;
	CallSite *site;
	Rows *rows;

	if (result == NULL || !IsA(result, ReturnSetInfo) || !(result->allowedModes & SFRM_Materialize))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));
	if (fcinfo->flinfo->fn_extra == NULL)
		fcinfo->flinfo->fn_extra = create_call_site(fcinfo->flinfo);
	site = fcinfo->flinfo->fn_extra;
	rows = site->rows;

	rows_reset(rows);
	decoder_decode(site->decoder, &message, 1, rows, SIZE_MAX, NULL, NULL);

	/* The executor frees both when it has read them. */
	caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);
	result->returnMode = SFRM_Materialize;
	result->setDesc = CreateTupleDescCopy(site->descriptor);
	result->setResult =
		tuplestore_begin_heap(result->allowedModes & SFRM_Materialize_Random, false, work_mem);
	MemoryContextSwitchTo(caller);

	for (Size row = 0; row < (Size) rows->count; row++)
		tuplestore_putvalues(result->setResult, site->descriptor, rows->values + row * rows->natts,
							 rows->nulls + row * rows->natts);
	return (Datum) 0;
}

static Bytes
raw_argument(FunctionCallInfo fcinfo)
{
	struct varlena *raw;

	if (PG_ARGISNULL(1))
		return (Bytes) {NULL, 0};
	raw = PG_GETARG_VARLENA_PP(1);
	return (Bytes) {VARDATA_ANY(raw), VARSIZE_ANY_EXHDR(raw)};
}

Datum
event_ingest_decode_text(PG_FUNCTION_ARGS)
{
	Bytes raw = raw_argument(fcinfo);

	return decode(fcinfo, raw.data ? text_to_utf8(raw.data, raw.len) : raw);
}

Datum
event_ingest_decode_bytea(PG_FUNCTION_ARGS)
{
	return decode(fcinfo, raw_argument(fcinfo));
}
