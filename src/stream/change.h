/*
 * The frame around every change to a stream, whether a caller or a worker makes it.
 */
#ifndef EVENT_INGEST_CHANGE_H
#define EVENT_INGEST_CHANGE_H

#include "catalog/streams.h"

/* Locks the stream and returns it as it then is, or NULL if it has been dropped. */
extern Stream *change_begin(const Stream *stream);

/* Once the transaction commits, no worker that knew the stream as it was can commit. */
extern void change_finish(const Stream *stream);

/* Each is a whole change but for change_begin. */
extern void change_start(const Stream *stream, bool draining);
extern void change_stop(const Stream *stream);
extern void change_fail(const Stream *stream, const Reason *reason);

#endif
