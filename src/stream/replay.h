/*
 * The batch of dead letters that are due.  Settling it deletes or reschedules them.
 */
#ifndef EVENT_INGEST_REPLAY_H
#define EVENT_INGEST_REPLAY_H

#include "stream/batch.h"

extern Batch *replay_create(const Stream *stream);

/* Fills the batch anew, in the current memory context.  Returns whether any are due. */
extern bool replay_load(Batch *batch);

#endif
