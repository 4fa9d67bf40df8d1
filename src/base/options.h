/*
 * Lists of DDL options (DefElems): looking one up, and refusing one by name.
 */
#ifndef EVENT_INGEST_OPTIONS_H
#define EVENT_INGEST_OPTIONS_H

#include "nodes/pg_list.h"

/* For ereport: keeps the statement, which may hold a secret, out of the log. */
#define options_errhide() (errhidestmt(true), errhidecontext(true))

/* The option's value, or NULL. */
extern char *options_find(List *options, const char *name);

/* Whether the name is in a list of C strings. */
extern bool options_listed(const char *name, List *names);

/* The candidate (a list of C strings) that name is most likely a misspelling of, or NULL. */
extern const char *options_nearest(const char *name, List *candidates);

/* The elements of a comma-separated value, as C strings without surrounding spaces. */
extern List *options_split(const char *value);

#endif
