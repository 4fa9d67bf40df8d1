/*
 * The option latest_by: of the rows with one key, only the last.
 */
#ifndef EVENT_INGEST_LATEST_H
#define EVENT_INGEST_LATEST_H

#include "fdw/source.h"

/* Raises unless the names are of columns of the table that can be keys. */
extern void latest_check(Oid table, List *names);

/*
 * Takes from the binding the rows that a later one replaces.  As in a unique index, a key with a
 * NULL in it equals no other, and a truncate has none.  Columns that Debezium left out as unchanged
 * get their values from the rows that are taken.
 */
extern void latest_apply(Binding *binding, List *names);

#endif
