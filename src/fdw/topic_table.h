/*
 * Where a topic table's messages come from.
 */
#ifndef EVENT_INGEST_TOPIC_TABLE_H
#define EVENT_INGEST_TOPIC_TABLE_H

#include "access/attnum.h"

#include "kafka/survey.h"

typedef struct TopicTable
{
	Oid relid;
	Oid server_oid;
	KafkaServer *server;
	TopicSet topics;
	bool holds_changes; /* its events are changes to rows, so their order matters */
} TopicTable;

/* Whether the relation is a foreign table of this wrapper. */
extern bool topic_table_is(Oid relid);

/* Raises unless user has USAGE on the table's server. */
extern TopicTable *topic_table_load(Oid relid, Oid user);

/* The topics that a table's options name; raises if they do not make sense. */
extern TopicSet topic_table_topics(List *options);

/* Whether both read the same topics with the same connection settings. */
extern bool topic_table_same_messages(const TopicTable *a, const TopicTable *b);

/* The value of a column's option metadata, or NULL. */
extern const char *topic_table_metadata(Oid relid, AttrNumber attnum);

#endif
