/*
 * A worker's loop.
 */
#ifndef EVENT_INGEST_TASKS_H
#define EVENT_INGEST_TASKS_H

#include "catalog/streams.h"

/* Ends only with the process. */
extern void tasks_run(const Stream *to_run, int lane) __attribute__((noreturn));

/* Marks the stream as failed, unless it has changed meanwhile, and exits. */
extern void tasks_fail(const Stream *failing, const Reason *reason) __attribute__((noreturn));

#endif
