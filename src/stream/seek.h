/*
 * Moving a stream's positions by hand.  Asking the broker comes first and apart, so that it happens
 * before the stream is locked.
 */
#ifndef EVENT_INGEST_SEEK_H
#define EVENT_INGEST_SEEK_H

#include "catalog/offsets.h"
#include "fdw/topic_table.h"

#define ALL_PARTITIONS (-1)

typedef struct Seek Seek;

/* to is 'earliest', 'latest', an offset or a time.  topic may be NULL for all. */
extern Seek *seek_prepare(const Stream *stream, const TopicTable *table, const char *to,
						  const char *topic, int32 partition);

/* For a stream that is locked for change.  At its creation, nothing counts as skipped. */
extern void seek_apply(const Stream *stream, const Seek *seek, bool creating);

#endif
