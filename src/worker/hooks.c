/*
 * Workers are evicted only for someone who has the right to do what they are in the way of.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog/pg_extension.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "catalog/streams.h"
#include "shmem/signals.h"
#include "worker/hooks.h"
#include "worker/launcher.h"

/* In all as long as PostgreSQL waits for a database to empty. */
#define NAP_MS 5
#define MOST_NAPS 1000

static object_access_hook_type previous_object_access;
static ProcessUtility_hook_type previous_utility;

static void
wait_briefly_until(bool (*condition)(Oid), Oid object)
{
	for (int naps = 0; naps < MOST_NAPS && !condition(object); naps++)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, NAP_MS,
						 compat_wait_event("EventIngestDrop"));
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

static bool
registry_is_current(Oid unused)
{
	bool current;

	registry_lock(LW_SHARED);
	current = registry->informed && registry->changed_count == 0;
	registry_unlock();
	return current;
}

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

	/* This waits out the transactions that are making it an owner. */
	LockSharedObject(AuthIdRelationId, role, 0, AccessExclusiveLock);
	if (OidIsValid(catalog_identity()))
		foreach (cell, streams_all())
			if (((const Stream *) lfirst(cell))->owner == role)
				refuse_to_drop_owner(role, ((const Stream *) lfirst(cell))->name, MyDatabaseId);

	wait_briefly_until(registry_is_current, InvalidOid);
	registry_lock(LW_SHARED);
	for (const SharedStream *stream = registry_next(NULL); stream; stream = registry_next(stream))
		if (stream->owner == role && stream->key.database != MyDatabaseId && !stream->dropped)
			owned = *stream;
	registry_unlock();
	if (owned.owner == role && SearchSysCacheExists1(DATABASEOID, owned.key.database))
		refuse_to_drop_owner(role, NameStr(owned.name), owned.key.database);
}

static bool
we_have_left(Oid database)
{
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
	{
		const PGPROC *process = &ProcGlobal->allProcs[i];
		pid_t pid = process->pid;
		const char *type;

		if (pid == 0 || process->databaseId != database)
			continue;
		type = GetBackgroundWorkerTypeByPid(pid);
		if (type != NULL && strncmp(type, PROCESS_TYPE_PREFIX, strlen(PROCESS_TYPE_PREFIX)) == 0)
			return false;
	}
	return true;
}

/* WITH (FORCE) fails if it finds a process that the database's owner may not terminate. */
static void
evict_for_drop(Oid database)
{
	signals_evict(database);
	wait_briefly_until(we_have_left, database);
	signals_probe_afterwards(database);
}

/* These calls come after the checks of privileges. */
static void
watch_objects(ObjectAccessType access, Oid class, Oid object, int subobject, void *arg)
{
	if (previous_object_access)
		previous_object_access(access, class, object, subobject, arg);
	if (access == OAT_POST_CREATE && class == DatabaseRelationId)
		signals_probe_afterwards(object); /* its template may have had streams */

	/* A worker would otherwise keep the settings that it connected with, even one that halts it. */
	if (access == OAT_POST_ALTER && class == DbRoleSettingRelationId)
		signals_reconnect_on_commit(object, ((const ObjectAccessPostAlter *) arg)->auxiliary_id);
	if (access != OAT_DROP)
		return;
	if (class == DatabaseRelationId)
		evict_for_drop(object);
	else if (class == AuthIdRelationId)
		check_role_drop(object);
	else if (class == ExtensionRelationId && object == get_extension_oid(EXTENSION_NAME, true))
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

/* It locks the topic tables before its hook is called, and a stuck batch would never yield them. */
static void
evict_for_extension(const DropStmt *statement)
{
	Oid extension = get_extension_oid(EXTENSION_NAME, true);

	if (OidIsValid(extension) && list_member(statement->objects, makeString(EXTENSION_NAME)) &&
		compat_extension_ownercheck(extension, GetUserId()))
		signals_evict(MyDatabaseId);
}

/* The commands on a database give other processes five seconds to leave it. */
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
	else if (IsA(statement, DropStmt) &&
			 ((const DropStmt *) statement)->removeType == OBJECT_EXTENSION)
		evict_for_extension((const DropStmt *) statement);
	previous_utility(plan, text, read_only, context, parameters, environment, destination,
					 completion);
}

void
hooks_install(void)
{
	previous_object_access = object_access_hook;
	object_access_hook = watch_objects;
	previous_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
	ProcessUtility_hook = watch_utility;
}
