/*
 * A decoder's state, for the files that make up the decoder.
 */
#ifndef EVENT_INGEST_STATE_H
#define EVENT_INGEST_STATE_H

#include "decode/columns.h"
#include "decode/constraints.h"
#include "decode/reject.h"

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

	/* Debezium only. */
	TupleDesc descriptor;
	AttrNumber unchanged_list; /* the column with metadata 'unchanged', which is not in columns */
	Bitmapset *unchanged;	   /* of the row being made */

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

/* row.c: adds the row that the payload's trees hold, or rejects. */
extern void row_decode(Decoder *decoder, bool tombstone, Rows *rows);

/*
 * changes.c: whether a column of a change event is NULL whatever its definition says.  The value
 * is as column_read_member gives it.
 */
extern bool change_omits_column(Decoder *decoder, Column *column, const Value *value);

/* Once all of the row's columns have been through that: lists the unchanged ones in it. */
extern void change_finish_row(Decoder *decoder, Datum *values, bool *nulls, Rows *rows);

#endif
