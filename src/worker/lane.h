/*
 * A worker's own lane in the registry: taking it, and publishing through it.
 */
#ifndef EVENT_INGEST_LANE_H
#define EVENT_INGEST_LANE_H

#include "stream/horizon.h"

/* What the launcher tells a worker. */
typedef struct Assignment
{
	StreamKey key;
	int64 generation;
	int lane;
	Oid owner;
} Assignment;

/* Takes the lane until the process exits.  Returns false if it is no longer to be had. */
extern bool lane_take(const Assignment *assignment);

/* The trouble in which the process that had it before ended, or NULL. */
extern const Reason *lane_inherited_trouble(void);

/* NULL in a process that is no stream's worker. */
extern const Assignment *lane_assignment(void);

/* The registry was out of date: no more workers until the database has been probed again. */
extern void lane_renounce(void);

extern TimestampTz lane_poked_at(void);

/* reason may be NULL. */
extern void lane_publish_state(StreamState state, const Reason *reason);
extern void lane_publish_ends(const Live *live);
extern void lane_publish_progress(const Horizon *horizon);

/* Leaves a mark for what the stream's history was last told, and returns the one before. */
extern uint32 lane_swap_announced(uint32 mark);

#endif
