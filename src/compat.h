/*
 * The differences between PostgreSQL 15 to 18.  No other file tests a version.
 */
#ifndef EVENT_INGEST_COMPAT_H
#define EVENT_INGEST_COMPAT_H

#if PG_VERSION_NUM < 150000
#error "event_ingest needs PostgreSQL 15 or later"
#endif

#include "utils/acl.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM >= 160000
#include "catalog/pg_database.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_foreign_server.h"
#include "varatt.h"
#define compat_server_aclcheck(server, user, mode)                                                 \
	object_aclcheck(ForeignServerRelationId, server, user, mode)
#define compat_database_ownercheck(database, user)                                                 \
	object_ownercheck(DatabaseRelationId, database, user)
#define compat_extension_ownercheck(extension, user)                                               \
	object_ownercheck(ExtensionRelationId, extension, user)
#define compat_can_set_role(member, role) member_can_set_role(member, role)
#define compat_flatten_join_aliases(query, node) flatten_join_alias_vars(NULL, query, node)
#else
#define compat_server_aclcheck(server, user, mode) pg_foreign_server_aclcheck(server, user, mode)
#define compat_database_ownercheck(database, user) pg_database_ownercheck(database, user)
#define compat_extension_ownercheck(extension, user) pg_extension_ownercheck(extension, user)
#define compat_can_set_role(member, role) is_member_of_role(member, role)
#define compat_flatten_join_aliases(query, node) flatten_join_alias_vars(query, node)
#endif

/* 16 adds many pages to a table at a time, and has reshaped the executor's insert. */
#if PG_VERSION_NUM >= 160000
#define COMPAT_EXTENDS_BY_MANY_PAGES true
#define compat_root_to_partition_map(partition, estate) ExecGetRootToChildMap(partition, estate)
#define compat_insert_index_tuples(target, slot, estate)                                           \
	ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL, false)
#else
#define COMPAT_EXTENDS_BY_MANY_PAGES false
#define compat_root_to_partition_map(partition, estate) ((partition)->ri_RootToPartitionMap)
#define compat_insert_index_tuples(target, slot, estate)                                           \
	ExecInsertIndexTuples(target, slot, estate, false, false, NULL, NIL)
#endif

/* From 17 the planner drops tests for NULL on columns that are NOT NULL. */
#if PG_VERSION_NUM >= 170000
#define compat_distrust_not_null(rel) ((rel)->notnullattnums = NULL)
#else
#define compat_distrust_not_null(rel) ((void) 0)
#endif

/* 17 has named wait events, workers for roles that cannot log in, and transaction_timeout. */
#if PG_VERSION_NUM >= 170000
#define compat_wait_event(name) WaitEventExtensionNew(name)
#define COMPAT_BYPASS_LOGIN BGWORKER_BYPASS_ROLELOGINCHECK
#define COMPAT_HAS_TRANSACTION_TIMEOUT true
#define compat_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode, false)
#else
#define compat_wait_event(name) PG_WAIT_EXTENSION
#define COMPAT_BYPASS_LOGIN 0
#define COMPAT_HAS_TRANSACTION_TIMEOUT false
#define compat_lock_held_by_me(tag, mode) LockHeldByMe(tag, mode)
#endif

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#define compat_foreign_path(root, rel, startup, total)                                             \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, 0, startup, total, NIL,                  \
							(rel)->lateral_relids, NULL, NIL, NIL)
#elif PG_VERSION_NUM >= 170000
#define compat_foreign_path(root, rel, startup, total)                                             \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, startup, total, NIL,                     \
							(rel)->lateral_relids, NULL, NIL, NIL)
#else
#define compat_foreign_path(root, rel, startup, total)                                             \
	create_foreignscan_path(root, rel, NULL, (rel)->rows, startup, total, NIL,                     \
							(rel)->lateral_relids, NULL, NIL)
#endif

/* From 18 a query refers to its grouping keys through an entry of its range table. */
#if PG_VERSION_NUM >= 180000
#define compat_flatten_group_keys(query, node) flatten_group_exprs(NULL, query, node)
#else
#define compat_flatten_group_keys(query, node) (node)
#endif

/* 18 has virtual generated columns, and constraints that are NOT ENFORCED. */
#if PG_VERSION_NUM >= 180000
#define compat_expand_virtual_columns(node, table) expand_generated_columns_in_expr(node, table, 1)
#define compat_check_is_enforced(check) ((check)->ccenforced)
#else
#define compat_expand_virtual_columns(node, table) (node)
#define compat_check_is_enforced(check) true
#endif

#endif
