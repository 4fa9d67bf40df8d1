/*
 * Workers are evicted only for someone who has the right to do what they are in the way of.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "catalog/streams.h"
#include "shmem/signals.h"
#include "worker/hooks.h"

static object_access_hook_type previous_object_access;
static ProcessUtility_hook_type previous_utility;

static void
refuse_to_drop_owner(Oid role, const char *stream, Oid database)
{
	ereport(
		ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
		errmsg("role \"%s\" cannot be dropped because it owns a stream",
			   GetUserNameFromId(role, false)),
		errdetail("It owns stream \"%s\" in database \"%s\".", stream, get_database_name(database)),
		errhint("Drop the stream, or give it another owner with alter_stream."));
}

/* The owner would be dumped as a bare OID, which after a restore may be another role's. */
static void
check_role_drop(Oid role)
{
	SharedStream owned = {0};
	ListCell *cell;

	if (OidIsValid(catalog_identity()))
		foreach (cell, streams_all())
			if (((const Stream *) lfirst(cell))->owner == role)
				refuse_to_drop_owner(role, ((const Stream *) lfirst(cell))->name, MyDatabaseId);

	registry_lock(LW_SHARED);
	for (const SharedStream *stream = registry_next(NULL); stream; stream = registry_next(stream))
		if (stream->owner == role && stream->key.database != MyDatabaseId && !stream->dropped)
			owned = *stream;
	registry_unlock();
	if (owned.owner == role && SearchSysCacheExists1(DATABASEOID, owned.key.database))
		refuse_to_drop_owner(role, NameStr(owned.name), owned.key.database);
}

/* These calls come after the checks of privileges. */
static void
watch_drops(ObjectAccessType access, Oid class, Oid object, int subobject, void *arg)
{
	if (previous_object_access)
		previous_object_access(access, class, object, subobject, arg);
	if (access == OAT_POST_CREATE && class == DatabaseRelationId)
		signals_evict(object); /* for the probe that follows: a template may bring streams */
	if (access != OAT_DROP)
		return;
	if (class == DatabaseRelationId)
		signals_evict(object);
	else if (class == AuthIdRelationId)
		check_role_drop(object);
	else if (class == ExtensionRelationId && object == get_extension_oid("event_ingest", true))
		signals_restart_all_on_commit();
}

static DefElem *
find_option(List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0 &&
			lfirst_node(DefElem, cell)->arg)
			return lfirst(cell);
	return NULL;
}

static bool
is_template(Oid database)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(database));
	bool result = HeapTupleIsValid(tuple) && ((Form_pg_database) GETSTRUCT(tuple))->datistemplate;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return result;
}

static bool
may_create_databases(void)
{
	HeapTuple tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetUserId()));
	bool result = HeapTupleIsValid(tuple) && ((Form_pg_authid) GETSTRUCT(tuple))->rolcreatedb;

	if (HeapTupleIsValid(tuple))
		ReleaseSysCache(tuple);
	return result || superuser();
}

static void
evict_for_copy(const CreatedbStmt *statement)
{
	DefElem *option = find_option(statement->options, "template");
	Oid template = get_database_oid(option ? defGetString(option) : "template1", true);

	if (OidIsValid(template) && may_create_databases() &&
		(is_template(template) || compat_database_ownercheck(template, GetUserId())))
		signals_evict(template);
}

static void
evict_for_owner(const char *name)
{
	Oid database = get_database_oid(name, true);

	if (OidIsValid(database) && compat_database_ownercheck(database, GetUserId()))
		signals_evict(database);
}

/* These commands give other processes five seconds to leave the database. */
static void
watch_utility(PlannedStmt *plan, const char *text, bool read_only, ProcessUtilityContext context,
			  ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *destination,
			  QueryCompletion *completion)
{
	const Node *statement = plan->utilityStmt;

	if (IsA(statement, CreatedbStmt))
		evict_for_copy((const CreatedbStmt *) statement);
	else if (IsA(statement, RenameStmt) &&
			 ((const RenameStmt *) statement)->renameType == OBJECT_DATABASE)
		evict_for_owner(((const RenameStmt *) statement)->subname);
	else if (IsA(statement, AlterDatabaseStmt) &&
			 find_option(((const AlterDatabaseStmt *) statement)->options, "tablespace"))
		evict_for_owner(((const AlterDatabaseStmt *) statement)->dbname);
	previous_utility(plan, text, read_only, context, parameters, environment, destination,
					 completion);
}

void
hooks_install(void)
{
	previous_object_access = object_access_hook;
	object_access_hook = watch_drops;
	previous_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = watch_utility;
}
