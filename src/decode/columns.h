/*
 * A topic table's columns: where each one's value comes from.
 */
#ifndef EVENT_INGEST_COLUMNS_H
#define EVENT_INGEST_COLUMNS_H

#include "nodes/execnodes.h"

#include "decode/convert.h"
#include "decode/payload.h"

typedef enum Source
{
	/* From the message's value, so NULL in a tombstone. */
	SOURCE_VALUE,
	SOURCE_OP,
	SOURCE_UNCHANGED,
	SOURCE_RAW,

	SOURCE_TOMBSTONE,

	/* From Kafka, so unknown to decode(). */
	SOURCE_KEY_PATH,
	SOURCE_HEADER,
	SOURCE_KEY,
	SOURCE_TOPIC,
	SOURCE_PARTITION,
	SOURCE_OFFSET,
	SOURCE_TIMESTAMP,
	SOURCE_HEADERS,
} Source;

typedef struct Column
{
	Source source;
	int index; /* in a row */
	bool not_null;
	bool found;	  /* its key was in some message */
	bool repeats; /* it is the same in all the rows of a message */
	Path path;
	Member *loose;			  /* the other spellings of its name, if it has no option */
	const char *header;		  /* in UTF-8 */
	ExprState *default_value; /* or NULL */
	Target target;
	const char *name;
} Column;

/* Sets up a column that is neither dropped nor generated, and adds what it wants to the trees. */
extern void column_init(Column *column, Relation table, int index, Payload *payload,
						bool replace_invalid);

/* The value of a column that has no path, and is not the list of unchanged ones. */
extern Value column_read_metadata(const Column *column, const Message *message, bool tombstone,
								  char operation);

/* Whether its key shows that a message is this table's.  All change events have one envelope. */
static inline bool
column_must_match(const Column *column, const Payload *payload)
{
	return column->source == SOURCE_VALUE &&
		   (payload->debezium == NULL || column->path.root == payload->row);
}

extern void column_reject_rivals(const Column *column) __attribute__((noreturn, cold));

/* The value of a column that has a path; NULL if a null is on the way to it. */
static inline const Value *
column_read_member(const Column *column)
{
	const Value *value = path_follow(&column->path);

	if (column->loose == NULL || value == NULL || value->kind != VALUE_MISSING)
		return value;
	value = &column->loose->value;
	if (unlikely(column->loose->rival.kind != VALUE_MISSING && value->kind != VALUE_MISSING))
		column_reject_rivals(column);
	return value;
}

#endif
