/*
 * A worker's loop.
 */
#ifndef EVENT_INGEST_TASKS_H
#define EVENT_INGEST_TASKS_H

#include "catalog/streams.h"

/* Ends only with the process. */
extern void tasks_run(const Stream *stream, int lane) __attribute__((noreturn));

/* Marks the stream as failed, unless it has changed meanwhile, and exits. */
extern void tasks_fail(const Stream *stream, const Reason *reason) __attribute__((noreturn));

#endif
