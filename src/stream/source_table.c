/*
 * Finding a stream's topic table, and noticing when it changes.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/sinval.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/varlena.h"

#include "compat.h"
#include "base/errors.h"
#include "stream/source_table.h"

#define OWN_GROUP_PREFIX "event_ingest."

static TopicTable *followed;
static uint64 version;
static bool forgetting_plans;

TopicTable *
source_table_find(const Stream *stream)
{
	RangeVar *name =
		makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(stream->source)));
	Oid relid = RangeVarGetRelid(name, AccessShareLock, false);
	AclResult rights = pg_class_aclcheck(relid, stream->owner, ACL_SELECT);

	if (!topic_table_is(relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a topic table", name->relname),
				errhint("A stream's source is a foreign table on a server of event_ingest."));

	/* Rights on some columns are not enough, for dead letters show whole messages. */
	if (rights != ACLCHECK_OK)
		aclcheck_error(rights, OBJECT_FOREIGN_TABLE, name->relname);
	return topic_table_load(relid, stream->owner);
}

static void
note_invalidation(Datum arg, Oid relid)
{
	if (!forgetting_plans && (relid == followed->relid || !OidIsValid(relid)))
		version++;
}

const TopicTable *
source_table_follow(const Stream *stream)
{
	TopicTable *table = source_table_find(stream);

	if (followed == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		followed = topic_table_load(table->relid, stream->owner);
		MemoryContextSwitchTo(caller);
		CacheRegisterRelcacheCallback(note_invalidation, 0);
	}
	if (!topic_table_same_messages(followed, table))
		ereport(ERROR, errcode(ERRCODE_STREAM_SUPERSEDED),
				errmsg("the topics or the server of stream \"%s\" have changed", stream->name));
	if (followed->relid != table->relid)
		version++;
	followed->relid = table->relid;
	return followed;
}

uint64
source_table_version(void)
{
	return version;
}

void
source_table_forget_plans(void)
{
	SharedInvalidationMessage message = {
		.rc = {.id = SHAREDINVALRELCACHE_ID, .dbId = MyDatabaseId, .relId = followed->relid}};

	/* ResetPlanCache would also cost the plans of the catalog and of every trigger. */
	forgetting_plans = true;
	PG_TRY();
	{
		LocalExecuteInvalidationMessage(&message);
	}
	PG_FINALLY();
	{
		forgetting_plans = false;
	}
	PG_END_TRY();
}

bool
source_table_needs_order(const Stream *stream, const TopicTable *table)
{
	return stream->latest_by != NIL || table->holds_changes;
}

bool
source_table_admits_group(const Stream *stream, const TopicTable *table)
{
	return strncmp(stream->group_id, OWN_GROUP_PREFIX, strlen(OWN_GROUP_PREFIX)) == 0 ||
		   (stream->group_server != NULL && strcmp(stream->group_server, table->server->name) == 0);
}
