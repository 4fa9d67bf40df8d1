/*
 * Getting a batch through, slice by slice and in order, around the events that are bad.
 */
#ifndef EVENT_INGEST_ISOLATE_H
#define EVENT_INGEST_ISOLATE_H

#include "stream/batch.h"

/*
 * Commits at least one slice, and goes on until the batch is done or a second has passed.  Raises,
 * with the batch's blame set, what is no event's fault.  Leaves garbage in the current context.
 */
extern void isolate_run(Batch *batch);

#endif
