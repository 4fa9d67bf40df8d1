/*
 * How far a stream has come, apart from its offsets.
 */
#ifndef EVENT_INGEST_PROGRESS_H
#define EVENT_INGEST_PROGRESS_H

#include "catalog/streams.h"

/* For batches that move no offset. */
extern void progress_add_rows(const Stream *stream, int64 rows_written);

/* Neither moves back, except by forgetting. */
extern void progress_raise_caught_up_to(const Stream *stream, TimestampTz time);
extern void progress_raise_watermark(const Stream *stream, TimestampTz time);
extern void progress_forget_caught_up_to(const Stream *stream);
extern void progress_forget_watermark(const Stream *stream);

/* Returns whether this changed it. */
extern bool progress_set_sla_breached(const Stream *stream, bool breached);

/* Copies the minutes that have not ended before since from shared memory, and prunes old ones. */
extern void progress_save_latency(const Stream *stream, TimestampTz since);

#endif
