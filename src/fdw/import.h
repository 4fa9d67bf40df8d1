/*
 * IMPORT FOREIGN SCHEMA.
 */
#ifndef EVENT_INGEST_IMPORT_H
#define EVENT_INGEST_IMPORT_H

#include "nodes/parsenodes.h"

/* The statements that create a table for each chosen topic, as C strings. */
extern List *import_schema(ImportForeignSchemaStmt *statement, Oid server);

#endif
