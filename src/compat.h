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

/* 18 has virtual generated columns, and constraints that are NOT ENFORCED. */
#if PG_VERSION_NUM >= 180000
#define compat_expand_virtual_columns(node, table) expand_generated_columns_in_expr(node, table, 1)
#define compat_check_is_enforced(check) ((check)->ccenforced)
#else
#define compat_expand_virtual_columns(node, table) (node)
#define compat_check_is_enforced(check) true
#endif

#endif
