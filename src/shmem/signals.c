/*
 * Signals that wait for the end of the transaction.
 *
 * One that was asked for in a subtransaction that rolled back is sent all the same.  That costs a
 * restart of the workers, which then find nothing changed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shmem/signals.h"

#define ALL_STREAMS 0

typedef enum SignalKind
{
	SIGNAL_RESTART,
	SIGNAL_POKE,
	SIGNAL_RECONNECT,
	SIGNAL_PROBE, /* the only one that is also sent on abort, or on PREPARE */
} SignalKind;

typedef struct Signal
{
	SignalKind kind;
	StreamKey key;
	Oid owner; /* for SIGNAL_RECONNECT */
} Signal;

static List *pending;

/* They stay away until the next probe of the database says that they are wanted. */
static void
dismiss_workers(const StreamKey *key)
{
	SharedStream *stream = NULL;

	while ((stream = registry_next(stream)) != NULL)
		if (stream->key.database == key->database &&
			(key->id == ALL_STREAMS || key->id == stream->key.id))
		{
			stream->wanted = false;
			(void) registry_terminate_workers(stream);
		}
}

static void
poke(const StreamKey *key)
{
	SharedStream *stream = registry_find(key);

	if (stream == NULL)
		return;
	stream->poked_at = GetCurrentTimestamp();
	for (int i = 0; i < stream->lane_count; i++)
		if (registry_lanes(stream)[i].pid != 0)
			SetLatch(registry_lanes(stream)[i].latch);
}

static void
reconnect_workers(Oid database, Oid owner)
{
	const SharedStream *stream = NULL;

	while ((stream = registry_next(stream)) != NULL)
		if ((!OidIsValid(database) || stream->key.database == database) &&
			(!OidIsValid(owner) || stream->owner == owner))
			(void) registry_terminate_workers(stream);
}

static void
deliver(const Signal *signal)
{
	switch (signal->kind)
	{
		case SIGNAL_RESTART:
			dismiss_workers(&signal->key);
			registry_note_change(signal->key.database);
			break;
		case SIGNAL_POKE:
			poke(&signal->key);
			break;
		case SIGNAL_RECONNECT:
			reconnect_workers(signal->key.database, signal->owner);
			break;
		case SIGNAL_PROBE:
			registry_note_change(signal->key.database);
			break;
	}
}

/* The others stem from commands such as ALTER ROLE, which we have no business refusing. */
static void
check_can_prepare(void)
{
	ListCell *cell;

	foreach (cell, pending)
		if (((const Signal *) lfirst(cell))->kind == SIGNAL_RESTART)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot PREPARE a transaction that has changed a stream"));
}

static void
send_pending(XactEvent event, void *arg)
{
	List *signals = pending;
	ListCell *cell;

	if (signals == NIL)
		return;
	if (event == XACT_EVENT_PRE_PREPARE)
		check_can_prepare();
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;

	pending = NIL;
	registry_lock(LW_EXCLUSIVE);
	foreach (cell, signals)
	{
		const Signal *signal = lfirst(cell);

		if (event == XACT_EVENT_COMMIT || signal->kind == SIGNAL_PROBE)
			deliver(signal);
	}
	registry_unlock();
}

static void
send_later(Signal signal)
{
	static bool registered = false;
	MemoryContext caller;
	Signal *copy;

	if (registry == NULL)
		return;
	registry_attach();
	if (!registered)
		RegisterXactCallback(send_pending, NULL);
	registered = true;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	copy = palloc(sizeof(Signal));
	*copy = signal;
	pending = lappend(pending, copy);
	MemoryContextSwitchTo(caller);
}

void
signals_restart_on_commit(const StreamKey *key)
{
	send_later((Signal) {SIGNAL_RESTART, *key});
}

void
signals_restart_all_on_commit(void)
{
	send_later((Signal) {SIGNAL_RESTART, {MyDatabaseId, InvalidOid, ALL_STREAMS}});
}

void
signals_reconnect_on_commit(Oid database, Oid owner)
{
	send_later((Signal) {SIGNAL_RECONNECT, {database}, owner});
}

void
signals_probe_afterwards(Oid database)
{
	send_later((Signal) {SIGNAL_PROBE, {database}});
}

static bool
has_streams(Oid database)
{
	const SharedStream *stream = NULL;

	registry_lock(LW_SHARED);
	while ((stream = registry_next(stream)) != NULL)
		if (stream->key.database == database)
			break;
	registry_unlock();
	return stream != NULL;
}

void
signals_evict(Oid database)
{
	/* A needless probe of template1 would be in the way of the next CREATE DATABASE. */
	if (registry == NULL || !has_streams(database))
		return;
	signals_probe_afterwards(database);
	registry_lock(LW_EXCLUSIVE);
	dismiss_workers(&(StreamKey) {database, InvalidOid, ALL_STREAMS});
	registry_unlock();
}

void
signals_poke(const StreamKey *key)
{
	if (registry == NULL)
		return;
	registry_lock(LW_EXCLUSIVE);
	poke(key);
	registry_unlock();
}

void
signals_poke_on_commit(const StreamKey *key)
{
	send_later((Signal) {SIGNAL_POKE, *key});
}
