/*
 * Messages to rows: the loops over messages, rows and columns, and what happens after an error.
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
#include "decode/columns.h"
#include "decode/constraints.h"
#include "decode/reject.h"

static const char *const invalid_text_choices[] = {"reject", "replace", NULL};

struct Decoder
{
	const char *table_name;
	Payload payload;
	Column *columns; /* those that are neither dropped nor generated */
	int ncolumns;
	Constraints *constraints; /* or NULL */
	bool keeps_tombstones;
	bool needs_a_key; /* a row in which no column finds its key is not this table's */
	AttrNumber event_time;
	Oid event_time_type;
	int64 objects_seen;

	ExprContext *expression_context;
	MemoryContext row_context; /* the former's, and current while a row is made */
	MemoryContext message_context;

	/* Where the work has got to.  It is here, not on the stack, to be read after an error. */
	const Message *message;
	int position;
	RowsMark mark;
	Stage stage;
	Column *column;
	const Value *value;
	Value metadata;
};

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

Decoder *
decoder_create(Relation table, Oid user)
{
	TupleDesc descriptor = RelationGetDescr(table);
	List *options = GetForeignTable(RelationGetRelid(table))->options;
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
		decoder->ncolumns++;
		decoder->keeps_tombstones |= column->source == SOURCE_TOMBSTONE;
		reads_value |= column->source == SOURCE_VALUE;
		has_default |= column->source == SOURCE_VALUE && column->default_value;
	}
	decoder->needs_a_key = reads_value && !has_default;
	decoder->constraints = constraints_create(table, decoder->expression_context);
	if (event_time)
		find_event_time(decoder, table, event_time);
	return decoder;
}

/* Asked before any column is converted, so that a stranger is not blamed on a NOT NULL. */
static bool
some_column_finds_key(Decoder *decoder)
{
	for (int i = 0; i < decoder->ncolumns; i++)
	{
		const Value *value;

		decoder->column = &decoder->columns[i];
		if (decoder->column->source != SOURCE_VALUE)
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
		decoder->metadata = column_read_metadata(column, decoder->message, tombstone);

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

static void
decode_row(Decoder *decoder, bool tombstone, Rows *rows)
{
	const Column *end = decoder->columns + decoder->ncolumns;
	bool follows_another = rows->count > decoder->mark.count;
	Size first = rows_add(rows, decoder->position);
	Datum *values = rows->values + first;
	bool *nulls = rows->nulls + first;

	if (decoder->payload.value.wanted && !tombstone)
	{
		decoder->objects_seen++;
		if (decoder->needs_a_key && !some_column_finds_key(decoder))
			payload_reject_unknown_row(&decoder->payload);
	}
	if (decoder->ncolumns < rows->natts)
	{
		memset(values, 0, rows->natts * sizeof(Datum));
		memset(nulls, true, rows->natts * sizeof(bool));
	}

	decoder->stage = STAGE_CONVERT;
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

	if (decoder->constraints)
	{
		decoder->stage = STAGE_EXPRESSION;
		constraints_apply(decoder->constraints, values, nulls, rows, tombstone);
	}
	decoder->stage = STAGE_READ;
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
		decode_row(decoder, tombstone, rows);
	}
	else if (payload_open_rows(payload))
	{
		for (enter_afresh(decoder->row_context); payload_next_row(payload);
			 enter_afresh(decoder->row_context))
		{
			CHECK_FOR_INTERRUPTS();
			decode_row(decoder, false, rows);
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
