/*
 * Counting a worker's crashes, so that no message can restart the cluster for ever.
 *
 * One crash may be anybody's fault.  After two without progress, the messages go one at a time, to
 * find the one that is to blame.  A third fails the stream.  Progress is getting past all that was
 * being tried: other partitions may well have something to commit first, every time.
 */
#ifndef EVENT_INGEST_CRASHES_H
#define EVENT_INGEST_CRASHES_H

#include "stream/batch.h"

/* At a worker's start.  Returns why the stream must fail, or NULL. */
extern Reason *crashes_open(const Stream *stream, int lane);

extern void crashes_note_attempt(const Batch *batch, const Slice *slice);
extern void crashes_note_commit(const Batch *batch, const Slice *slice);

/* All that was published before this process began is committed. */
extern void crashes_note_caught_up(void);

/* The worker has got over a batch, for better or worse. */
extern void crashes_note_rest(void);

extern bool crashes_call_for_care(BatchKind kind);

#endif
