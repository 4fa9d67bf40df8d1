/*
 * Filling Rows, and taking back what a rejected message added.
 */
#ifndef EVENT_INGEST_ROWS_H
#define EVENT_INGEST_ROWS_H

#include "decode/decoder.h"

typedef struct RowsMark
{
	int count;
	int capacity;
	struct RowsBlock *block;
	char *free;
} RowsMark;

/* Starts a message, whose rows may then take up to MAX_DECODED_BYTES. */
extern void rows_begin_message(Rows *rows, RowsMark *mark);
extern void rows_undo_message(Rows *rows, const RowsMark *mark);

/* Adds a row for the caller to fill, and returns the index of its first value. */
extern Size rows_add(Rows *rows, int message_index, char operation);

extern void rows_add_block(Rows *rows, Size size);

/* Memory for a Datum.  Without rows, for one that is only part of another, it is palloc'd. */
static inline void *
rows_alloc(Rows *rows, Size size)
{
	char *start;

	if (rows == NULL)
		return palloc(size);
	size = MAXALIGN(size);
	if (unlikely(size > (Size) (rows->end - rows->free)))
		rows_add_block(rows, size);
	start = rows->free;
	rows->free += size;
	return start;
}

/* A flat copy in the rows of a Datum that someone else made; without rows, the Datum itself. */
extern Datum rows_keep(Rows *rows, Datum datum, bool by_value, int length);

#endif
