/*
 * The definition of a topic table that is being imported.
 */
#ifndef EVENT_INGEST_DRAFT_H
#define EVENT_INGEST_DRAFT_H

#include "fdw/layout.h"

typedef struct DraftColumn
{
	char *name;
	Oid type;			  /* InvalidOid once it is left out */
	char *path;			  /* NULL for metadata */
	bool found_by_name;	  /* so the path need not be given */
	const char *metadata; /* or NULL */
	ErrorData *refusal;	  /* in the last trial, or the one that had it left out */
} DraftColumn;

typedef struct Draft
{
	const char *schema;
	const char *name;
	const char *server;
	const char *topic;
	const Layout *layout;
	bool replaces_invalid;
	List *columns;
	DraftColumn *whole; /* the column for all of a row, which is left out unless it is needed */
	ErrorData *refusal; /* of a message as a whole, in the last trial */
} Draft;

/* draft_columns.c: sets the columns.  Without a shape, none reads from inside the value. */
extern void draft_choose_columns(Draft *draft, const Shape *shape, Sample sample);

/* Widens and leaves out columns until the table reads the sample; false if it never does. */
extern bool draft_settle(Draft *draft, Sample sample);

/* The CREATE FOREIGN TABLE statement. */
extern char *draft_sql(const Draft *draft);

#endif
