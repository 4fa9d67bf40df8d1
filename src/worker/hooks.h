/*
 * Keeping workers out of the way of DDL, and DDL from orphaning streams.
 */
#ifndef EVENT_INGEST_HOOKS_H
#define EVENT_INGEST_HOOKS_H

extern void hooks_install(void);

#endif
