/*
 * Names for imported tables and columns.
 */
#ifndef EVENT_INGEST_NAMES_H
#define EVENT_INGEST_NAMES_H

#include "nodes/pg_list.h"

/* "eventID" and "event-id" as "event_id".  It may be too long for an identifier. */
extern char *names_snake_case(const char *text);

/* The name cut to an identifier's length, numbered if it is in taken, and then added to that. */
extern char *names_take(List **taken, const char *name);

#endif
