/*
 * The SQL of a rollup, as text.  state is the qualified and quoted name of its table.
 */
#ifndef EVENT_INGEST_GENERATE_H
#define EVENT_INGEST_GENERATE_H

#include "rollup/split.h"

/* Until the nesting level of settings is left, constants are written so as to read back alike. */
extern void generate_fix_formats(void);

extern char *generate_table(const Split *split, const char *state);
extern char *generate_upsert(const Split *split, const char *state);

/* The queries of the two views.  The table must exist. */
extern char *generate_result(const Split *split, const char *state);
extern char *generate_changes(const Split *split, const char *state);

#endif
