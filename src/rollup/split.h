/*
 * A grouping query in two halves: what each batch adds to a state, and the result of that state.
 */
#ifndef EVENT_INGEST_SPLIT_H
#define EVENT_INGEST_SPLIT_H

#include "nodes/parsenodes.h"

/* How a group's value from a batch is merged with the one that it has. */
typedef enum Merge
{
	MERGE_KEY,
	MERGE_ADD,
	MERGE_LEAST,
	MERGE_GREATEST,
	MERGE_REPLACE, /* a column of a table whose primary key is grouped by */
} Merge;

typedef struct StateColumn
{
	char *name;
	Expr *value; /* in a batch */
	Merge merge;
} StateColumn;

typedef struct Split
{
	List *columns; /* StateColumns, the keys first */
	int key_count;
	bool one_group; /* no GROUP BY: the key is a constant, and there is a result without events */
	char *time_column; /* follows the others, and says when the group last changed */
	Query *batch;	   /* gives the columns */
	Query *result;	   /* lacks its FROM, where the state must be the first relation */
} Split;

/* For a query from exact_analyze.  Raises if an aggregate cannot be merged. */
extern Split *split_query(Query *query);

#endif
