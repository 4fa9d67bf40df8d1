/*
 * The event time before which a stream expects nothing more.
 */
#ifndef EVENT_INGEST_WATERMARK_H
#define EVENT_INGEST_WATERMARK_H

#include "catalog/streams.h"

/*
 * Raises it to what the lanes have published, behind the fence.  With follow_clock, and no backlog,
 * to the time that the stream has caught up to.
 */
extern void watermark_raise(const Stream *stream, bool follow_clock);

#endif
