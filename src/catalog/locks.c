/*
 * A stream's heavyweight locks.  In pg_locks they are objects of the table of definitions.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/pg_authid.h"
#include "storage/lock.h"

#include "compat.h"
#include "base/errors.h"
#include "catalog/locks.h"
#include "shmem/signals.h"

typedef enum LockPurpose
{
	LOCK_DEFINITION,
	LOCK_TURN,
	LOCK_ATTENDANCE,
} LockPurpose;

static LOCKTAG
tag_of(const Stream *stream, LockPurpose purpose)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, stream->key.database, stream->key.catalog, stream->key.id, purpose);
	return tag;
}

static bool
acquire(const Stream *stream, LockPurpose purpose, LOCKMODE mode, bool wait)
{
	LOCKTAG tag = tag_of(stream, purpose);

	return LockAcquire(&tag, mode, false, !wait) != LOCKACQUIRE_NOT_AVAIL;
}

void
locks_take_for_change(const Stream *stream)
{
	(void) acquire(stream, LOCK_DEFINITION, ExclusiveLock, true);
}

void
locks_keep_owner(Oid role)
{
	shdepLockAndCheckObject(AuthIdRelationId, role);
}

void
locks_supersede(const Stream *stream)
{
	(void) catalog_query(
		"UPDATE event_ingest.stream_definition SET generation = generation + 1 WHERE id = $1",
		ARG_INT4(stream->key.id));
	signals_restart_on_commit(&stream->key);
}

void
locks_fence(const Stream *stream)
{
	if (!acquire(stream, LOCK_DEFINITION, ShareLock, false))
		ereport(ERROR, errcode(ERRCODE_STREAM_BEING_CHANGED),
				errmsg("a transaction is changing stream \"%s\"", stream->name));
	if (catalog_query("SELECT FROM event_ingest.stream_definition"
					  " WHERE id = $1 AND generation = $2 AND tableoid = $3",
					  ARG_INT4(stream->key.id), ARG_INT8(stream->generation),
					  ARG_OID(stream->key.catalog))
			.count == 0)
		ereport(ERROR, errcode(ERRCODE_STREAM_SUPERSEDED),
				errmsg("stream \"%s\" has changed", stream->name));
	if (stream->draining && !locks_is_attended(stream))
		ereport(ERROR, errcode(ERRCODE_STREAM_SUPERSEDED),
				errmsg("the call that ran stream \"%s\" has ended", stream->name));
}

void
locks_wait_out_change(const Stream *stream)
{
	(void) acquire(stream, LOCK_DEFINITION, ShareLock, true);
}

void
locks_take_turn(const Stream *stream)
{
	(void) acquire(stream, LOCK_TURN, ExclusiveLock, true);
}

void
locks_attend(const Stream *stream)
{
	LOCKTAG tag = tag_of(stream, LOCK_ATTENDANCE);

	(void) LockAcquire(&tag, ExclusiveLock, true, false);
}

void
locks_stop_attending(const Stream *stream)
{
	LOCKTAG tag = tag_of(stream, LOCK_ATTENDANCE);

	(void) LockRelease(&tag, ExclusiveLock, true);
}

bool
locks_is_attended(const Stream *stream)
{
	LOCKTAG tag = tag_of(stream, LOCK_ATTENDANCE);

	if (compat_lock_held_by_me(&tag, ExclusiveLock) ||
		!acquire(stream, LOCK_ATTENDANCE, ShareLock, false))
		return true;
	(void) LockRelease(&tag, ShareLock, false);
	return false;
}
