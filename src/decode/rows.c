/*
 * The memory of decoded rows.
 *
 * Datums are cut from blocks one after another, with no header, so they cannot be pfree'd.  The
 * blocks form a stack, which lets a rejected message give back exactly what it took.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "decode/reject.h"
#include "decode/rows.h"

#define MIN_BLOCK_BYTES ((Size) 2048)
#define MAX_BLOCK_BYTES ((Size) 1024 * 1024)

typedef struct RowsBlock
{
	struct RowsBlock *previous;
	Size size;
} RowsBlock;

static char *
block_start(RowsBlock *block)
{
	return (char *) block + MAXALIGN(sizeof(RowsBlock));
}

static void *
resize(Rows *rows, void *array, Size size)
{
	return array ? repalloc_huge(array, size) : MemoryContextAllocHuge(rows->context, size);
}

static void
set_capacity(Rows *rows, int capacity)
{
	Size cells = (Size) capacity * rows->natts;

	rows->values = resize(rows, rows->values, cells * sizeof(Datum));
	rows->nulls = resize(rows, rows->nulls, cells * sizeof(bool));
	rows->message_index = resize(rows, rows->message_index, capacity * sizeof(int));
	rows->operations = resize(rows, rows->operations, capacity);
	rows->capacity = capacity;
}

Rows *
rows_create(int natts, int expected_count)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "event_ingest rows", ALLOCSET_DEFAULT_SIZES);
	Rows *rows = MemoryContextAllocZero(context, sizeof(Rows));

	rows->context = context;
	rows->natts = natts;
	set_capacity(rows, Max(expected_count, 1));
	return rows;
}

static void
free_blocks_after(Rows *rows, RowsBlock *last_kept)
{
	while (rows->block != last_kept)
	{
		RowsBlock *block = rows->block;

		rows->block = block->previous;
		rows->block_bytes -= block->size;
		pfree(block);
	}
	rows->end = last_kept ? block_start(last_kept) + last_kept->size : NULL;
}

void
rows_reset(Rows *rows)
{
	free_blocks_after(rows, NULL);
	rows->free = NULL;
	rows->count = 0;
	rows->tombstones = 0;
}

Rows *
rows_copy_range(const Rows *rows, int first, int last)
{
	Rows *copy = rows_create(rows->natts, last + 1);
	Size count = last + 1 - first;
	Size cell = (Size) first * rows->natts;

	copy->count = last + 1;
	copy->unchanged = rows->unchanged;
	memcpy(copy->values + cell, rows->values + cell, count * rows->natts * sizeof(Datum));
	memcpy(copy->nulls + cell, rows->nulls + cell, count * rows->natts * sizeof(bool));
	memcpy(copy->message_index + first, rows->message_index + first, count * sizeof(int));
	memcpy(copy->operations + first, rows->operations + first, count);
	return copy;
}

void
rows_begin_message(Rows *rows, RowsMark *mark)
{
	*mark = (RowsMark) {rows->count, rows->capacity, rows->block, rows->free};
	rows->size_limit = rows_size(rows) + MAX_DECODED_BYTES;
}

void
rows_undo_message(Rows *rows, const RowsMark *mark)
{
	free_blocks_after(rows, mark->block);
	rows->free = mark->free;
	rows->count = mark->count;

	/* One doubling is kept, or a run of bad messages at the brim would pay for it each time. */
	if (rows->capacity / 2 > mark->capacity)
		set_capacity(rows, mark->capacity);
}

Size
rows_add(Rows *rows, int message_index, char operation)
{
	if (unlikely(rows_size(rows) > rows->size_limit))
		reject_decoded_size();
	if (unlikely(rows->count == rows->capacity))
		set_capacity(rows, rows->capacity * 2);
	rows->message_index[rows->count] = message_index;
	rows->operations[rows->count] = operation;
	return (Size) rows->count++ * rows->natts;
}

void
rows_add_block(Rows *rows, Size size)
{
	RowsBlock *block;

	if (rows_size(rows) + size > rows->size_limit)
		reject_decoded_size();

	/* A large Datum gets a block that fits it, so that little is left unused behind it. */
	if (size < MAX_BLOCK_BYTES / 8)
		size = Max(size, Min(Max(rows->block_bytes, MIN_BLOCK_BYTES), MAX_BLOCK_BYTES));

	block = MemoryContextAlloc(rows->context, MAXALIGN(sizeof(RowsBlock)) + size);
	block->previous = rows->block;
	block->size = size;
	rows->block = block;
	rows->block_bytes += size;
	rows->free = block_start(block);
	rows->end = rows->free + size;
}

Datum
rows_keep(Rows *rows, Datum datum, bool by_value, int length)
{
	Size size;

	if (by_value || rows == NULL)
		return datum;
	if (length == -1)
		datum = PointerGetDatum(PG_DETOAST_DATUM(datum));
	size = datumGetSize(datum, false, length);
	return PointerGetDatum(memcpy(rows_alloc(rows, size), DatumGetPointer(datum), size));
}
