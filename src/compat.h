/*
 * The differences between PostgreSQL 15 to 18.  No other file tests a version.
 */
#ifndef EVENT_INGEST_COMPAT_H
#define EVENT_INGEST_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "event_ingest needs PostgreSQL 15 or later"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif

#endif
