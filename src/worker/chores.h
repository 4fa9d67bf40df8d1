/*
 * What a worker records about its stream between batches.
 */
#ifndef EVENT_INGEST_CHORES_H
#define EVENT_INGEST_CHORES_H

#include "stream/intake.h"

/* Whether there is news that someone may be waiting for. */
extern bool chores_are_urgent(const Intake *intake);

/* Called outside any transaction. */
extern void chores_run(const Intake *intake);

#endif
