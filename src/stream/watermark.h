/*
 * The event time before which a stream expects nothing more.
 */
#ifndef EVENT_INGEST_WATERMARK_H
#define EVENT_INGEST_WATERMARK_H

#include "catalog/streams.h"
#include "kafka/survey.h"

/* Keeps the ends of all the partitions, this worker's or not. */
extern void watermark_note_survey(const Survey *survey);

/*
 * Raises it to what is committed, behind the fence.  With follow_clock, and no backlog, to the
 * time that the stream has caught up to.
 */
extern void watermark_raise(const Stream *stream, bool follow_clock);

#endif
