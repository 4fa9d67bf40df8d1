/*
 * An Avro schema, compiled to a graph of types.
 */
#ifndef EVENT_INGEST_AVRO_SCHEMA_H
#define EVENT_INGEST_AVRO_SCHEMA_H

#include "decode/value.h"

typedef enum AvroKind
{
	AVRO_NULL,
	AVRO_BOOLEAN,
	AVRO_INT,
	AVRO_LONG,
	AVRO_FLOAT,
	AVRO_DOUBLE,
	AVRO_BYTES,
	AVRO_STRING,
	AVRO_FIXED,
	AVRO_ENUM,
	AVRO_UNION,
	AVRO_RECORD,
	AVRO_ARRAY,
	AVRO_MAP,
} AvroKind;

/* The scale of a big-decimal, which each value brings with it. */
#define SCALE_IN_VALUE PG_INT16_MAX

typedef struct AvroType AvroType;

/* The graph has cycles if the schema is recursive. */
struct AvroType
{
	uint8 kind; /* an AvroKind */
	uint8 unit; /* the Unit of its logical type, or of its name in Kafka Connect */
	int16 scale;
	int count;				/* of fields, branches or symbols; a fixed's bytes */
	const AvroType **parts; /* of the fields or branches; an array or a map has one */
	Value *names;			/* of the fields or symbols, as strings */
	uint64 serial;			/* of a record: no other that this process compiles has the same */
};

/*
 * Compiles a list of schemas (C strings in UTF-8), each of which may use the names that those
 * before it define, and returns the last one's type, in the current memory context.  If one is not
 * a schema, returns NULL and the reason as a clause.
 */
extern const AvroType *avro_schema_compile(List *texts, char **problem);

#endif
