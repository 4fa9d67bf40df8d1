/*
 * A dead letter is deleted in the transaction that has its effects, and only if it still has the
 * value that was read: an edit, a delete or a seek in between undoes the replay.
 */
#include "postgres.h"

#include "catalog/progress.h"
#include "stream/replay.h"
#include "stream/session.h"

/* Each costs a statement to settle, and new events wait meanwhile. */
#define MOST_AT_ONCE 5000

typedef struct Replay
{
	Batch batch;
	Claim *claims;
} Replay;

static void
settle(Batch *batch, const Slice *slice)
{
	const Decoded *decoded = slice->decoded;

	dead_letters_settle(batch->stream, &((Replay *) batch)->claims[slice->from],
						&decoded->rejections[slice->from - decoded->from], slice->to - slice->from);
	progress_add_rows(batch->stream, slice->rows_written);
}

Batch *
replay_create(const Stream *stream)
{
	Replay *replay = palloc(sizeof(Replay));

	replay->batch = batch_create(stream, BATCH_REPLAY, settle);
	return &replay->batch;
}

bool
replay_load(Batch *batch)
{
	Replay *replay = (Replay *) batch;
	MemoryContext caller = CurrentMemoryContext;

	batch->count = batch->done = 0;
	session_begin(batch->stream);
	if (dead_letters_any_due(batch->stream, GetCurrentTimestamp()))
	{
		MemoryContextSwitchTo(caller);
		batch->messages = palloc(MOST_AT_ONCE * sizeof(Message));
		replay->claims = palloc(MOST_AT_ONCE * sizeof(Claim));
		batch->count =
			dead_letters_read_due(batch->stream, MOST_AT_ONCE, batch->messages, replay->claims);
	}
	session_commit();
	return batch->count > 0;
}
