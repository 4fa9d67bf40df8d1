/*
 * Decoding a batch, and remembering which of its messages are rejected.
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "base/errors.h"
#include "stream/decoded.h"
#include "stream/source_table.h"

/* Rows take more room than their messages, and a small max_batch_bytes is not meant for them. */
#define ROWS_PER_MESSAGE_BYTE 2
#define LEAST_ROWS_LIMIT ((int64) 16 * 1024 * 1024)

Decoded *
decoded_create(void)
{
	Decoded *decoded = palloc0(sizeof(Decoded));

	decoded->context =
		AllocSetContextCreate(CurrentMemoryContext, "decoded", ALLOCSET_DEFAULT_SIZES);
	return decoded;
}

void
decoded_reject(Decoded *decoded, int message, const ErrorData *error)
{
	MemoryContext caller = MemoryContextSwitchTo(decoded->context);
	Rejection *rejection = palloc(sizeof(Rejection));
	char *cause = error_describe(error);

	*rejection = (Rejection) {error->sqlerrcode, pstrdup(cause)};
	pfree(cause);
	decoded->rejections[message - decoded->from] = rejection;
	decoded->rejected++;
	MemoryContextSwitchTo(caller);
}

static bool
reject_undecodable(int index, ErrorData *error, void *arg)
{
	Decoded *decoded = arg;

	decoded_reject(decoded, decoded->from + index, error);
	FreeErrorData(error);
	return true;
}

static void
read_event_times(Decoded *decoded, const Decoder *decoder, int message_count)
{
	const Rows *rows = decoded->rows;
	TimestampTz *times = MemoryContextAlloc(decoded->context, message_count * sizeof(TimestampTz));

	for (int i = 0; i < message_count; i++)
		times[i] = DT_NOBEGIN;
	for (int row = 0; row < rows->count; row++)
	{
		TimestampTz time;

		if (decoder_event_time(decoder, rows, row, &time))
			times[rows->message_index[row]] = Max(times[rows->message_index[row]], time);
	}
	decoded->event_times = times;
}

static void
keep_unmatched(Decoded *decoded, const Decoder *decoder)
{
	List *unmatched = decoder_unmatched_columns(decoder);
	MemoryContext caller = MemoryContextSwitchTo(decoded->context);
	ListCell *cell;

	foreach (cell, unmatched)
	{
		const UnmatchedColumn *column = lfirst(cell);
		UnmatchedColumn *copy = palloc(sizeof(UnmatchedColumn));

		*copy = (UnmatchedColumn) {column->attnum, pstrdup(column->name),
								   column->nearest_key ? pstrdup(column->nearest_key) : NULL};
		decoded->unmatched = lappend(decoded->unmatched, copy);
	}
	decoded->objects_seen = decoder_objects_seen(decoder);
	MemoryContextSwitchTo(caller);
}

static void
decode(Decoded *decoded, const Stream *stream, Oid relid, const Message *messages, int from, int to)
{
	Relation table = table_open(relid, NoLock);
	Size limit = Max(ROWS_PER_MESSAGE_BYTE * stream->max_batch_bytes, LEAST_ROWS_LIMIT);
	MemoryContext caller = MemoryContextSwitchTo(decoded->context);
	Decoder *decoder;
	int count;

	MemoryContextReset(decoded->context);
	*decoded = (Decoded) {decoded->context, source_table_version(), from, from};
	decoded->rows = rows_create(RelationGetDescr(table)->natts, to - from);
	decoded->rejections = palloc0((to - from) * sizeof(Rejection *));
	MemoryContextSwitchTo(caller);

	PushActiveSnapshot(GetTransactionSnapshot());
	decoder = decoder_create(table, stream->owner);
	count = decoder_decode(decoder, &messages[from], to - from, decoded->rows, limit,
						   reject_undecodable, decoded);
	PopActiveSnapshot();

	if (decoder_event_time_column(decoder) != InvalidAttrNumber)
		read_event_times(decoded, decoder, count);
	keep_unmatched(decoded, decoder);
	table_close(table, NoLock);
	decoded->to = from + count;
}

static int
first_row_from(const Decoded *decoded, int message)
{
	int low = 0;
	int high = decoded->rows->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (decoded_message_of_row(decoded, middle) < message)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* SQL works on sets, and could not tell the changes before a truncate from those after it. */
static int
end_before_truncate(const Decoded *decoded, int from, int to)
{
	const char *operations = decoded->rows->operations;
	int second = first_row_from(decoded, from + 1);
	const char *truncate =
		memchr(operations + second, OPERATION_TRUNCATE, first_row_from(decoded, to) - second);

	return truncate ? decoded_message_of_row(decoded, (int) (truncate - operations)) : to;
}

int
decoded_cover(Decoded *decoded, const Stream *stream, Oid table, const Message *messages, int from,
			  int to)
{
	if (from == to)
		return to;
	if (from < decoded->from || from >= decoded->to ||
		decoded->table_version != source_table_version())
		decode(decoded, stream, table, messages, from, to);
	return end_before_truncate(decoded, from, Min(to, decoded->to));
}

int *
decoded_rows_between(const Decoded *decoded, int from, int to, int *count)
{
	int first = from == to ? 0 : first_row_from(decoded, from);
	int end = from == to ? 0 : first_row_from(decoded, to);
	int *rows = palloc((end - first) * sizeof(int));

	*count = 0;
	for (int row = first; row < end; row++)
		if (decoded_rejection(decoded, decoded_message_of_row(decoded, row)) == NULL)
			rows[(*count)++] = row;
	return rows;
}
