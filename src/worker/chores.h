/*
 * What a worker records about its stream between batches.
 */
#ifndef EVENT_INGEST_CHORES_H
#define EVENT_INGEST_CHORES_H

#include "stream/intake.h"

/* Arranges for the last one, which is done as the process exits. */
extern void chores_begin(const Intake *intake);

/* Whether there is news that someone may be waiting for. */
extern bool chores_are_urgent(const Intake *intake);

/* Called outside any transaction. */
extern void chores_run(const Intake *intake);

#endif
