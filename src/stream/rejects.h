/*
 * Whether rejected events may become dead letters: the options on_error and max_reject_ratio.
 */
#ifndef EVENT_INGEST_REJECTS_H
#define EVENT_INGEST_REJECTS_H

#include "fdw/topic_table.h"
#include "stream/batch.h"

#define REJECT_WINDOW 1000

/* A worker's rejections among its last REJECT_WINDOW events, which it numbers as they commit. */
typedef struct RejectWindow
{
	int64 next_number;
	int count;
	int64 rejected[REJECT_WINDOW];

	/* The messages that were too many, counted from the first of the batch that is not done. */
	int held_count;
	int held[REJECT_WINDOW];
	int rechecks;
	char held_cause[REASON_BYTES / 2];
	int held_sqlstate;
} RejectWindow;

/* Returns where the slice has to end.  Raises if it cannot even begin. */
extern int rejects_admit(Batch *batch, const Slice *slice, const TopicTable *table);

extern void rejects_record(Batch *batch, const Slice *slice);

/* While there are too many, one of them, a different one each time; otherwise -1. */
extern int rejects_pick_held(Batch *batch);

/* What to do once that one has been tried again: raise as before, or start afresh. */
extern void rejects_keep_holding(Batch *batch);
extern void rejects_forgive(Batch *batch);

#endif
