/*
 * How far a stream has come, apart from its offsets.
 */
#ifndef EVENT_INGEST_PROGRESS_H
#define EVENT_INGEST_PROGRESS_H

#include "catalog/streams.h"
#include "shmem/statistics.h"

/* For batches that move no offset. */
extern void progress_add_rows(const Stream *stream, int64 rows_written);

/* Returns false if the snapshot sees no such stream.  DT_NOBEGIN stands for no watermark. */
extern bool progress_read_watermark(const char *name, Snapshot snapshot, TimestampTz *watermark);

/* Neither moves back, except by forgetting. */
extern void progress_raise_caught_up_to(const Stream *stream, TimestampTz time);
extern void progress_raise_watermark(const Stream *stream, TimestampTz time);
extern void progress_forget_caught_up_to(const Stream *stream);
extern void progress_forget_watermark(const Stream *stream);

/* Returns whether this changed it.  A judgment from an older caught_up_to than the saved one does
 * not. */
extern bool progress_set_sla_breached(const Stream *stream, bool breached,
									  TimestampTz caught_up_to);

/* As last saved. */
extern Verdicts progress_verdicts(const Stream *stream);

/* Keeps the ends that the workers have seen, so that a stream's lag does not vanish with them. */
extern void progress_save_ends(const Stream *stream);

/* Copies from shared memory what may have changed since then. */
extern void progress_save_statistics(const Stream *stream, TimestampTz since);

#endif
