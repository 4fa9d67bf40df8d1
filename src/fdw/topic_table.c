/*
 * Reading a topic table's definition.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "utils/lsyscache.h"

#include "base/options.h"
#include "fdw/plan.h"
#include "fdw/topic_table.h"

bool
topic_table_is(Oid relid)
{
	Oid handler;

	if (get_rel_relkind(relid) != RELKIND_FOREIGN_TABLE)
		return false;
	handler = GetForeignDataWrapper(GetForeignServer(GetForeignServerIdByRelId(relid))->fdwid)
				  ->fdwhandler;
	return OidIsValid(handler) && GetFdwRoutine(handler)->GetForeignPlan == plan_create;
}

TopicSet
topic_table_topics(List *options)
{
	const char *names = options_find(options, "topic");
	TopicSet topics = {NIL, options_find(options, "topic_pattern")};
	ListCell *cell;

	if ((names == NULL) == (topics.pattern == NULL))
		ereport(
			ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
			errmsg(
				"a topic table needs either the option \"topic\" or the option \"topic_pattern\""));
	if (names == NULL)
		return topics;

	foreach (cell, options_split(names))
	{
		char *name = lfirst(cell);

		kafka_check_topic_name(name);
		if (!options_listed(name, topics.names))
			topics.names = lappend(topics.names, name);
	}
	return topics;
}

TopicTable *
topic_table_load(Oid relid, Oid user)
{
	ForeignTable *foreign = GetForeignTable(relid);
	TopicTable *table = palloc0(sizeof(TopicTable));
	const char *envelope = options_find(foreign->options, "envelope");

	table->relid = relid;
	table->server_oid = foreign->serverid;
	table->server = kafka_server_load(foreign->serverid, user);
	table->topics = topic_table_topics(foreign->options);
	table->holds_changes = envelope != NULL && strcmp(envelope, "debezium") == 0;
	return table;
}

bool
topic_table_same_messages(const TopicTable *a, const TopicTable *b)
{
	ListCell *name_a;
	ListCell *name_b;

	if (!equal(a->server->properties, b->server->properties) ||
		a->holds_changes != b->holds_changes ||
		list_length(a->topics.names) != list_length(b->topics.names))
		return false;
	forboth (name_a, a->topics.names, name_b, b->topics.names)
		if (strcmp(lfirst(name_a), lfirst(name_b)) != 0)
			return false;
	return a->topics.pattern == NULL || strcmp(a->topics.pattern, b->topics.pattern) == 0;
}

const char *
topic_table_metadata(Oid relid, AttrNumber attnum)
{
	return attnum > 0 ? options_find(GetForeignColumnOptions(relid, attnum), "metadata") : NULL;
}
