/*
 * Whether an error is an event's own fault.
 */
#ifndef EVENT_INGEST_VERDICT_H
#define EVENT_INGEST_VERDICT_H

#include "stream/attempt.h"

/* Whether one of the attempt's events may be to blame for its failure. */
extern bool verdict_may_be_an_event(const Attempt *attempt);

/*
 * Looks for an excuse for a message that has failed alone.  Returns NULL if there is none, and
 * otherwise the attempt whose error stands in the stream's way.
 */
extern const Attempt *verdict_acquit(Batch *batch, const Attempt *attempt, int message);

/* Runs the SQL over one message, or over none for -1, and rolls back. */
extern Attempt *verdict_try(Batch *batch, int message, bool *undecodable);

#endif
