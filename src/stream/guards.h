/*
 * What a stream's SQL may not do, because its offsets would advance without lasting effects.
 */
#ifndef EVENT_INGEST_GUARDS_H
#define EVENT_INGEST_GUARDS_H

#include "nodes/plannodes.h"

/* Raises if the plan has a LIMIT over a topic table, or a target that is not durable. */
extern void guards_check_plan(const PlannedStmt *statement);

/*
 * Between these two, every statement that this process runs is checked, however deeply nested.
 * The second returns how many rows they wrote, leaving out those of triggers.
 */
extern void guards_begin(void);
extern int64 guards_end(void);

#endif
