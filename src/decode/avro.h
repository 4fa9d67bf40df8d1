/*
 * The Avro walker.
 */
#ifndef EVENT_INGEST_AVRO_H
#define EVENT_INGEST_AVRO_H

#include "decode/avro_schema.h"
#include "decode/members.h"

typedef struct AvroReader
{
	const char *at;
	const char *end;
	const char *first; /* errors count positions from here */
	const char *what;  /* for errors: "value", "key" */
	int64 allowance;   /* how many more parts may be read */

	/* After avro_open. */
	const AvroType *container;
	int64 left; /* fields, or parts in the present block */
} AvroReader;

/*
 * Checks that the bytes from start on are one datum of the type, or rejects, and fills the tree
 * below root with values that point into them and into the type.
 */
extern void avro_walk(const AvroType *type, Bytes bytes, size_t start, const char *what,
					  Member *root);

/* Fills a tree from a container that a walk has produced. */
extern void avro_walk_value(const Value *container, Member *root);

/* Starts to read inside a container. */
extern void avro_open(AvroReader *reader, const Value *container);

/*
 * Reads the next part into value, and its key unless this is an array.  root, if not NULL, is the
 * member that holds value, and its tree is filled.
 */
extern bool avro_next(AvroReader *reader, Value *key, Member *root, Value *value);

/* Hears of a bracket, of ':' with a key, or of zero with any other value. */
typedef void (*AvroVisitor)(char token, const Value *value, void *arg);

/* Reads all of a container in one pass.  A record that has a unit counts as one value. */
extern void avro_visit(const Value *container, AvroVisitor visit, void *arg);

/* A value as a JSON producer would have sent it: a logical type spelt out, bytes in base64. */
extern Value avro_as_in_json(const Value *value);

/* A container as such JSON in UTF-8, palloc'd.  Its strings have not been checked. */
extern Bytes avro_to_json(const Value *container);

#endif
