/*
 * Which queries can be computed batch by batch.
 */
#ifndef EVENT_INGEST_EXACT_H
#define EVENT_INGEST_EXACT_H

#include "nodes/parsenodes.h"

/*
 * Analyses the text of one SELECT, and raises unless the rows that it groups are the same wherever
 * batches end and whenever they run.  Views are left unexpanded in the result.
 */
extern Query *exact_analyze(const char *text);

/* hint may be NULL. */
extern void exact_refuse(const char *what, const char *detail, const char *hint)
	__attribute__((noreturn));

#endif
