/*
 * Lists of DDL options (DefElems): looking one up, and refusing one by name.
 */
#ifndef EVENT_INGEST_OPTIONS_H
#define EVENT_INGEST_OPTIONS_H

#include "nodes/pg_list.h"

/* The option's value, or NULL. */
extern char *options_find(List *options, const char *name);

/* The candidate (a list of C strings) that name is most likely a misspelling of, or NULL. */
extern const char *options_nearest(const char *name, List *candidates);

/* The elements of a comma-separated value, as C strings without surrounding spaces. */
extern List *options_split(const char *value);

#endif
