/*
 * One transaction over a slice of a batch.
 */
#ifndef EVENT_INGEST_ATTEMPT_H
#define EVENT_INGEST_ATTEMPT_H

#include "stream/batch.h"

typedef enum AttemptPhase
{
	PHASE_BEGIN,
	PHASE_FETCH, /* of the schemas that the last try lacked, before the transaction */
	PHASE_DECODE,
	PHASE_ADMIT,
	PHASE_SQL,
	PHASE_SETTLE,
} AttemptPhase;

typedef struct Attempt
{
	Slice slice; /* the attempt may end it earlier */
	bool trial;	 /* runs the SQL even over no rows, and always rolls back */

	ErrorData *error; /* NULL on success; in the caller's memory context */
	AttemptPhase phase;
	bool saw_event; /* the SQL was handed a row */
	int suspect;	/* the message whose row it was working on, or -1 */
} Attempt;

/* Called outside any transaction.  Raises nothing: see the attempt's error. */
extern void attempt_run(Batch *batch, Attempt *attempt);

/* If the attempt has overrun batch_timeout, makes the error say so and returns true. */
extern bool attempt_blame_deadline(ErrorData *error);

/* Sets the batch's blame for an error that the attempt cannot get past. */
extern void attempt_blame_events(Batch *batch, const Attempt *attempt, int sqlstate);

/* The same for an error that ends the process.  Returns the batch, or NULL if none is under way. */
extern const Batch *attempt_cut_short(int sqlstate);

/* Has the stream's workers run their SQL one at a time for a while. */
extern void attempt_take_turns(const Stream *stream);

#endif
