/*
 * How changes to a stream and its batches are kept apart.
 *
 * A change locks the stream exclusively and raises its generation.  A worker takes the shared lock
 * only just before it commits, never waits for it, and then checks the generation.  So a change
 * does not wait for a batch that is stuck, cannot deadlock with one, and is followed by no commit
 * that was prepared under the old definition.
 */
#ifndef EVENT_INGEST_LOCKS_H
#define EVENT_INGEST_LOCKS_H

#include "catalog/streams.h"

extern void locks_take_for_change(const Stream *stream);

/* Holds off DROP ROLE for a role that is becoming an owner.  Raises if it is too late. */
extern void locks_keep_owner(Oid role);

/* Ends a change: raises the generation, and restarts the workers on commit. */
extern void locks_supersede(const Stream *stream);

/* What a worker does before it writes the catalog.  Raises BEING_CHANGED or SUPERSEDED. */
extern void locks_fence(const Stream *stream);

/* Returns once no transaction is changing the stream. */
extern void locks_wait_out_change(const Stream *stream);

/* Keeps the stream's other workers from running their SQL until the transaction ends. */
extern void locks_take_turn(const Stream *stream);

/*
 * The caller of run_stream attends its stream across commits.  An error or the end of the session
 * releases the lock, which is how the workers learn to stop.
 */
extern void locks_attend(const Stream *stream);
extern void locks_stop_attending(const Stream *stream);
extern bool locks_is_attended(const Stream *stream);

#endif
