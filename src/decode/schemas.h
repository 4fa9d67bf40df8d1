/*
 * Writers' schemas: found from a message's framing, fetched from the registry, compiled once.
 */
#ifndef EVENT_INGEST_SCHEMAS_H
#define EVENT_INGEST_SCHEMAS_H

#include "decode/avro_schema.h"

/* Finds the schemas of one side of messages, keys or values. */
typedef struct SchemaFinder SchemaFinder;

/*
 * Lives in the current memory context.  Raises unless user has USAGE on the foreign server, and it
 * has a registry.
 */
extern SchemaFinder *schemas_open(Oid server, Oid user, bool for_keys);

/*
 * The writer's schema of the message's value or key, which is not null, and where in it the datum
 * starts; NULL if the message is not framed.  The type lasts until the finder's next call.
 *
 * Rejects the message if the schema is unknown or is not Avro.  A failure of the registry raises an
 * error of class 08.
 */
extern const AvroType *schemas_find(SchemaFinder *finder, const Message *message, size_t *start);

/* After ERRCODE_SCHEMA_NOT_CACHED: has this message's schema fetched too, to save a round. */
extern void schemas_foresee(SchemaFinder *finder, const Message *message);

/* Raises that error if this transaction has met it, for a user's function may have caught it. */
extern void schemas_raise_if_missed(void);

#endif
