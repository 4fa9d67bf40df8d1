/*
 * An error as the reason for a stream's state, and how long to wait before trying again.
 */
#ifndef EVENT_INGEST_TROUBLE_H
#define EVENT_INGEST_TROUBLE_H

#include "stream/batch.h"

/* batch is the one that the error came out of, or NULL. */
extern void trouble_describe(Reason *reason, const ErrorData *error, const Batch *batch);

/* In microseconds, after so many failures in a row. */
extern int64 trouble_delay(int failures);

#endif
