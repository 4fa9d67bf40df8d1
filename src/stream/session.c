/*
 * Settings are made anew in each transaction, since the stream's SQL may have changed them.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "utils/guc.h"

#include "compat.h"
#include "base/errors.h"
#include "base/settings.h"
#include "stream/session.h"

/*
 * A batch that waits for long holds back vacuum.  The deadlock check has to come sooner, for it is
 * also what makes autovacuum give way, and it picks us rather than a user as the victim.
 */
#define LOCK_TIMEOUT_MS 800
#define DEADLOCK_TIMEOUT "200ms"

static MemoryContext outside;

void
session_apply_settings(const Stream *stream)
{
	settings_override("search_path", stream->search_path);
	settings_override("TimeZone", stream->time_zone);
}

void
session_be_patient(bool patient)
{
	settings_override("lock_timeout", patient ? "0" : CppAsString2(LOCK_TIMEOUT_MS));
}

ErrorData *
session_copy_lock_timeout(void)
{
	MemoryContext caller;
	ErrorData *error;

	/* The SQL may have set a limit of its own, or asked not to wait at all. */
	if (geterrcode() != ERRCODE_LOCK_NOT_AVAILABLE || LockTimeout != LOCK_TIMEOUT_MS)
		return NULL;
	caller = MemoryContextSwitchTo(outside);
	error = CopyErrorData();
	MemoryContextSwitchTo(caller);
	if (error_was_raised_by(error, "ProcessInterrupts"))
		return error;
	FreeErrorData(error);
	return NULL;
}

void
session_begin(const Stream *stream)
{
	outside = CurrentMemoryContext;
	SetCurrentStatementStartTimestamp();
	StartTransactionCommand();
	XactIsoLevel = XACT_READ_COMMITTED;

	session_apply_settings(stream);
	session_be_patient(false);
	settings_override("deadlock_timeout", DEADLOCK_TIMEOUT);
	settings_override("jit", "off");
	settings_override("max_parallel_workers_per_gather", "0");
	if (COMPAT_HAS_TRANSACTION_TIMEOUT)
		settings_override("transaction_timeout", "0");
}

void
session_commit(void)
{
	CommitTransactionCommand();
	MemoryContextSwitchTo(outside);
}

void
session_roll_back(void)
{
	AbortCurrentTransaction();
	MemoryContextSwitchTo(outside);
}

Impersonation
session_impersonate(const Stream *stream)
{
	Impersonation before;

	GetUserIdAndSecContext(&before.user, &before.security);
	SetUserIdAndSecContext(stream->owner, before.security | SECURITY_LOCAL_USERID_CHANGE |
											  SECURITY_RESTRICTED_OPERATION);
	before.nesting = NewGUCNestLevel();
	session_apply_settings(stream);
	return before;
}

void
session_stop_impersonating(Impersonation before)
{
	AtEOXact_GUC(false, before.nesting);
	SetUserIdAndSecContext(before.user, before.security);
}
