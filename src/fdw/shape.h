/*
 * What many rows have in common: their keys, and the kinds of value under each.
 */
#ifndef EVENT_INGEST_SHAPE_H
#define EVENT_INGEST_SHAPE_H

#include "decode/value.h"

/* Well under PostgreSQL's limit, so that users can add some of their own. */
#define SHAPE_MAX_COLUMNS 1000

/* The most keys in a column's path. */
#define SHAPE_MAX_DEPTH 4

/* Sets of kinds. */
typedef struct Evidence
{
	uint32 declared; /* by schemas, which know better */
	uint32 seen;
} Evidence;

typedef struct Shape
{
	Bytes key;	   /* unescaped, and not checked */
	List *members; /* Shapes, in the order of their first appearance */

	/* The rest is for shape.c. */
	struct Shape *root;
	int depth;
	Evidence own;
	Evidence elements;
	int next;	   /* the member after the one that was found last */
	List *records; /* serials of the Avro types that it has been through */
	int size;	   /* of the root: how many Shapes there are */
} Shape;

/* The tree grows in the memory context that is current now. */
extern Shape *shape_create(void);

/* Adds a row that a walk has produced.  operation is that of a change event, or else zero. */
extern void shape_add_row(Shape *root, const Value *row, char operation);

/* Adds what one of Kafka Connect's schemas says of it. */
extern void shape_add_connect_schema(Shape *shape, const Value *schema);

/* Whether it is always an object or null, with keys that are names rather than data. */
extern bool shape_has_fixed_keys(const Shape *shape);

/* The type of a column for all of it. */
extern Oid shape_type(const Shape *shape);

/* The next type to try when a value does not fit; InvalidOid after the last. */
extern Oid shape_wider_type(Oid type);

#endif
