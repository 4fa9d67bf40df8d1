/*
 * Holding a stream's SQL to the guards while it runs, and counting the rows that it writes.
 */
#ifndef EVENT_INGEST_OVERSIGHT_H
#define EVENT_INGEST_OVERSIGHT_H

/*
 * Between these two, every statement that this process runs is checked, however deeply nested.
 * The second returns how many rows they wrote, leaving out those of triggers.
 */
extern void oversight_begin(void);
extern int64 oversight_end(void);

#endif
