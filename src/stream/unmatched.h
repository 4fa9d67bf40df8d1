/*
 * Telling a stream's history of columns that never find their key.
 */
#ifndef EVENT_INGEST_UNMATCHED_H
#define EVENT_INGEST_UNMATCHED_H

#include "stream/decoded.h"

/* For the transaction that settles the messages. */
extern void unmatched_report(const Stream *stream, const Decoded *decoded);

#endif
