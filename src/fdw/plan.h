/*
 * Planning a scan of a topic table.
 */
#ifndef EVENT_INGEST_PLAN_H
#define EVENT_INGEST_PLAN_H

#include "nodes/pathnodes.h"
#include "nodes/plannodes.h"

/*
 * What each of a plan's fdw_exprs says about the messages to read.  They only save work: the
 * conditions that they come from are still checked on every row.
 */
typedef enum SeekKind
{
	SEEK_PARTITION, /* a condition on the topic and partition columns alone */
	SEEK_OFFSET,	/* a bigint that the offset is compared with, or an array: with any of them */
	SEEK_TIMESTAMP, /* likewise, a timestamptz */
} SeekKind;

/* The members of fdw_private. */
typedef enum PlanPrivate
{
	PLAN_USER,		 /* a list of one OID: whose rights apply, or InvalidOid for the caller's */
	PLAN_KINDS,		 /* the SeekKind of each expression */
	PLAN_STRATEGIES, /* and its B-tree strategy, with the column on the left */
} PlanPrivate;

/* Keeps the planner from trusting constraints that tombstones and deletes are exempt from. */
extern void plan_install_hook(void);

extern void plan_estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table);
extern void plan_add_path(PlannerInfo *root, RelOptInfo *rel, Oid table);
extern ForeignScan *plan_create(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
								List *target_list, List *clauses, Plan *outer_plan);

#endif
