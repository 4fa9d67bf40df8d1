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

/* Fills in a row's generated columns and checks it, or rejects. */
extern void constraints_apply(Constraints *constraints, Datum *values, bool *nulls, Rows *rows,
							  bool allow_nulls);

#endif
