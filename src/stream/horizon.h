/*
 * What a worker can vouch for: how far it has caught up.
 */
#ifndef EVENT_INGEST_HORIZON_H
#define EVENT_INGEST_HORIZON_H

#include "kafka/survey.h"
#include "stream/live.h"

typedef struct Horizon
{
	List *checkpoints; /* surveys whose ends the offsets have yet to reach */
	TimestampTz surveyed_at;
	TimestampTz caught_up_to;	   /* 0 until a checkpoint has been reached */
	EventAddress open_transaction; /* the start of one that the worker has come up against */
	bool drained;
	int64 revision; /* grows with each survey */
} Horizon;

/* Takes the feeds' ends from a survey that has them all.  Allocates in the current context. */
extern void horizon_add_survey(Horizon *horizon, Live *live, const Survey *survey);

/* Looks at the offsets as they are now committed. */
extern void horizon_update(Horizon *horizon, const Live *live);

#endif
