/*
 * What a stream's SQL may not do, because its offsets would advance without lasting effects.
 */
#ifndef EVENT_INGEST_GUARDS_H
#define EVENT_INGEST_GUARDS_H

#include "nodes/plannodes.h"

/* Raises if the plan has a LIMIT over a topic table, or a target that is not durable. */
extern void guards_check_plan(const PlannedStmt *statement);
extern void guards_check_target(Oid relid);

/* Whether the node is an extension's, and shows nothing of what is below it. */
extern bool guards_is_opaque(const PlannedStmt *statement, const Plan *plan);

#endif
