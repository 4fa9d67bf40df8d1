/*
 * Messages to rows: the loops over messages and their rows, and what happens after an error.
 *
 * A bad message raises an error wherever its fault is found.  The one handler, around a whole run
 * of messages, takes back the message's rows and words the error from what the decoder was doing,
 * so a good message pays for neither a handler nor a subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/resowner.h"
#include "utils/timestamp.h"

#include "base/options.h"
#include "decode/state.h"

static const char *const invalid_text_choices[] = {"reject", "replace", NULL};

void
decoder_validate_table_options(List *options)
{
	Payload payload;

	payload_init(&payload, options);
	payload_choice(options, "invalid_text", invalid_text_choices);
}

static void
find_event_time(Decoder *decoder, Relation table, const char *name)
{
	AttrNumber attnum = get_attnum(RelationGetRelid(table), name);
	Oid type = InvalidOid;

	if (attnum > 0)
		type = getBaseType(TupleDescAttr(RelationGetDescr(table), attnum - 1)->atttypid);
	if (type != TIMESTAMPTZOID && type != TIMESTAMPOID && type != DATEOID)
		ereport(ERROR,
				errcode(attnum > 0 ? ERRCODE_FDW_INVALID_DATA_TYPE : ERRCODE_UNDEFINED_COLUMN),
				errmsg("option \"event_time\" of topic table \"%s\" cannot be \"%s\"",
					   decoder->table_name, name),
				errhint("Name one of its columns of type timestamptz, timestamp or date."));
	decoder->event_time = attnum;
	decoder->event_time_type = type;
}

static void
find_unchanged_list(Decoder *decoder, const Column *column)
{
	if (decoder->unchanged_list != InvalidAttrNumber || OidIsValid(column->target.domain))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("column \"%s\" of topic table \"%s\" cannot have metadata 'unchanged'",
					   column->name, decoder->table_name),
				errhint("Give that option to one column, of type text[]."));
	decoder->unchanged_list = (AttrNumber) (column->index + 1);
}

Decoder *
decoder_create(Relation table, Oid user)
{
	TupleDesc descriptor = RelationGetDescr(table);
	const ForeignTable *foreign = GetForeignTable(RelationGetRelid(table));
	List *options = foreign->options;
	const char *invalid_text = payload_choice(options, "invalid_text", invalid_text_choices);
	const char *event_time = options_find(options, "event_time");
	Decoder *decoder = palloc0(sizeof(Decoder));
	bool reads_value = false;
	bool has_default = false;

	decoder->table_name = pstrdup(RelationGetRelationName(table));
	decoder->expression_context = CreateStandaloneExprContext();
	decoder->row_context = decoder->expression_context->ecxt_per_tuple_memory;
	decoder->message_context =
		AllocSetContextCreate(CurrentMemoryContext, "event_ingest message", ALLOCSET_DEFAULT_SIZES);
	payload_init(&decoder->payload, options);

	decoder->columns = palloc(descriptor->natts * sizeof(Column));
	for (int i = 0; i < descriptor->natts; i++)
	{
		Column *column = &decoder->columns[decoder->ncolumns];

		if (TupleDescAttr(descriptor, i)->attisdropped ||
			TupleDescAttr(descriptor, i)->attgenerated)
			continue;
		column_init(column, table, i, &decoder->payload,
					invalid_text && strcmp(invalid_text, "replace") == 0);
		if (column->source == SOURCE_UNCHANGED)
		{
			find_unchanged_list(decoder, column);
			continue;
		}
		decoder->ncolumns++;
		decoder->keeps_tombstones |= column->source == SOURCE_TOMBSTONE;
		reads_value |= column_must_match(column, &decoder->payload);
		has_default |= column_must_match(column, &decoder->payload) && column->default_value;
	}
	payload_open_registry(&decoder->payload, foreign->serverid, user);
	if (decoder->payload.debezium)
		decoder->descriptor = CreateTupleDescCopy(descriptor);
	decoder->needs_a_key = reads_value && !has_default;
	decoder->constraints = constraints_create(table, decoder->expression_context);
	if (event_time)
		find_event_time(decoder, table, event_time);
	return decoder;
}

static inline void
enter_afresh(MemoryContext context)
{
	if (!context->isReset)
		MemoryContextReset(context);
	MemoryContextSwitchTo(context);
}

static void
decode_message(Decoder *decoder, Rows *rows)
{
	const Message *message = decoder->message;
	Payload *payload = &decoder->payload;
	bool tombstone;

	if (unlikely(message->value.len > MAX_MESSAGE_BYTES || message->key.len > MAX_MESSAGE_BYTES))
		reject(ERRCODE_DATA_EXCEPTION,
			   errdetail("The message has %zu bytes, and the limit is 64 MB.",
						 message->value.len + message->key.len));

	enter_afresh(decoder->message_context);
	tombstone = !payload_read_value(payload, message);
	if (tombstone && !decoder->keeps_tombstones)
	{
		rows->tombstones++;
		return;
	}
	payload_read_key(payload, message);

	if (tombstone || !payload->has_rows)
	{
		enter_afresh(decoder->row_context);
		row_decode(decoder, tombstone, rows);
	}
	else if (payload_open_rows(payload))
	{
		for (enter_afresh(decoder->row_context); payload_next_row(payload);
			 enter_afresh(decoder->row_context))
		{
			CHECK_FOR_INTERRUPTS();
			row_decode(decoder, false, rows);
		}
	}
}

static void
message_error_context(void *arg)
{
	const Message *message = ((Decoder *) arg)->message;

	if (message && message->topic)
		errcontext("topic \"%s\", partition %d, offset " INT64_FORMAT, message->topic,
				   message->partition, message->offset);
}

typedef struct Run
{
	const Message *messages;
	int count;
	Rows *rows;
	Size max_bytes;
	bool in_subtransaction;
} Run;

static bool
has_more(const Decoder *decoder, const Run *run)
{
	return decoder->position < run->count &&
		   (decoder->position == 0 || rows_size(run->rows) <= run->max_bytes);
}

static pg_noinline void
decode_messages(Decoder *decoder, const Run *run)
{
	ErrorContextCallback context = {error_context_stack, message_error_context, decoder};

	error_context_stack = &context;
	do
	{
		decoder->message = &run->messages[decoder->position];
		rows_begin_message(run->rows, &decoder->mark);
		CHECK_FOR_INTERRUPTS();
		decode_message(decoder, run->rows);
		decoder->position++;

		/* What a function in a DEFAULT or CHECK wrote must not go down with a later message. */
		if (run->in_subtransaction && TransactionIdIsValid(GetCurrentTransactionIdIfAny()))
			break;
	} while (has_more(decoder, run));
	error_context_stack = context.previous;
}

/* Undoes the message that failed.  Returns its rejection, or raises a fault that is not its own. */
static ErrorData *
blame_message(Decoder *decoder, Rows *rows, ErrorData *cause, MemoryContext caller)
{
	Column *column = decoder->column;
	const Value *value = decoder->value;
	Stage stage = decoder->stage;

	if (column && target_failed_in_domain(&column->target))
		stage = STAGE_EXPRESSION;
	decoder->stage = STAGE_READ;
	decoder->column = NULL;
	decoder->value = NULL;
	rows_undo_message(rows, &decoder->mark);

	if (!reject_is_fault_of_message(cause, stage))
		ReThrowError(cause);
	MemoryContextSwitchTo(decoder->row_context);
	return reject_finish(cause, decoder->table_name, column ? column->name : NULL, value, caller);
}

/* The schemas that the rest of the run needs are fetched with the one that was missed. */
static void
foresee_schemas(Decoder *decoder, const Run *run)
{
	MemoryContext caller = CurrentMemoryContext;

	for (int i = decoder->position; i < run->count; i++)
	{
		enter_afresh(decoder->message_context);
		payload_foresee(&decoder->payload, &run->messages[i]);
	}
	MemoryContextSwitchTo(caller);
}

/* Decodes until the run ends or a message is bad, and returns that message's error or NULL. */
static ErrorData *
try_messages(Decoder *decoder, const Run *run)
{
	MemoryContext caller = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	if (run->in_subtransaction)
		BeginInternalSubTransaction(NULL);
	PG_TRY();
	{
		decode_messages(decoder, run);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(decoder->row_context);
		error = CopyErrorData();
		FlushErrorState();
	}
	PG_END_TRY();

	if (run->in_subtransaction && error)
		RollbackAndReleaseCurrentSubTransaction();
	else if (run->in_subtransaction)
		ReleaseCurrentSubTransaction();
	CurrentResourceOwner = owner;
	MemoryContextSwitchTo(caller);
	if (error && error->sqlerrcode == ERRCODE_SCHEMA_NOT_CACHED)
		foresee_schemas(decoder, run);
	if (error)
		error = blame_message(decoder, run->rows, error, caller);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(decoder->row_context);
	MemoryContextReset(decoder->message_context);
	return error;
}

int
decoder_decode(Decoder *decoder, const Message *messages, int count, Rows *rows, Size max_bytes,
			   DecoderRejectFunction on_reject, void *reject_arg)
{
	Run run = {messages, count, rows, max_bytes, on_reject != NULL};

	decoder->position = 0;
	while (has_more(decoder, &run))
	{
		ErrorData *error = try_messages(decoder, &run);

		if (error == NULL)
			continue;
		if (on_reject == NULL)
			ReThrowError(error);
		if (!on_reject(decoder->position++, error, reject_arg))
			break;
	}

	/* A stream keeps these rows and rejections for its next attempt. */
	if (on_reject != NULL)
		schemas_raise_if_missed();
	return decoder->position;
}

AttrNumber
decoder_event_time_column(const Decoder *decoder)
{
	return decoder->event_time;
}

bool
decoder_event_time(const Decoder *decoder, const Rows *rows, int row, TimestampTz *time)
{
	Size cell = (Size) row * rows->natts + decoder->event_time - 1;
	int overflow;

	if (decoder->event_time == InvalidAttrNumber || rows->nulls[cell])
		return false;
	if (decoder->event_time_type == TIMESTAMPTZOID)
		*time = DatumGetTimestampTz(rows->values[cell]);
	else if (decoder->event_time_type == TIMESTAMPOID)
		*time =
			timestamp2timestamptz_opt_overflow(DatumGetTimestamp(rows->values[cell]), &overflow);
	else
		*time = date2timestamptz_opt_overflow(DatumGetDateADT(rows->values[cell]), &overflow);
	return true;
}

int64
decoder_objects_seen(const Decoder *decoder)
{
	return decoder->objects_seen;
}

List *
decoder_unmatched_columns(const Decoder *decoder)
{
	List *columns = NIL;

	for (int i = 0; decoder->objects_seen > 0 && i < decoder->ncolumns; i++)
	{
		const Column *column = &decoder->columns[i];
		UnmatchedColumn *unmatched;

		if (column->path.root == NULL || column->found || column->default_value)
			continue;
		unmatched = palloc(sizeof(UnmatchedColumn));
		*unmatched = (UnmatchedColumn) {(AttrNumber) (column->index + 1), pstrdup(column->name),
										member_nearest_key(path_end(&column->path))};
		columns = lappend(columns, unmatched);
	}
	return columns;
}
