/*
 * A topic table's expressions: defaults, generated columns and CHECK constraints.
 */
#ifndef EVENT_INGEST_CONSTRAINTS_H
#define EVENT_INGEST_CONSTRAINTS_H

#include "nodes/execnodes.h"

#include "decode/rows.h"

typedef struct Constraints Constraints;

/* The column's DEFAULT or its domain's, ready to run; NULL if there is none. */
extern ExprState *constraints_prepare_default(Relation table, AttrNumber attnum);

/* NULL if the table has no generated column and no CHECK. */
extern Constraints *constraints_create(Relation table, ExprContext *context);

/* Rejects if a generated column reads one of these columns, whose values are not known. */
extern void constraints_refuse_unchanged(const Constraints *constraints,
										 const Bitmapset *unchanged);

typedef enum Exemption
{
	EXEMPT_FROM_NOTHING,
	EXEMPT_FROM_NOT_NULL, /* a tombstone */
	EXEMPT_FROM_ALL,	  /* a delete or a truncate, whose values may be made up */
} Exemption;

/* Fills in a row's generated columns and checks it, or rejects. */
extern void constraints_apply(Constraints *constraints, Datum *values, bool *nulls, Rows *rows,
							  Exemption exemption);

#endif
