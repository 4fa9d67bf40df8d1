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
	SIGNAL_PROBE, /* the only one that is also sent on abort */
} SignalKind;

typedef struct Signal
{
	SignalKind kind;
	StreamKey key;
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
send_pending(XactEvent event, void *arg)
{
	List *signals = pending;
	ListCell *cell;

	if (signals == NIL)
		return;
	if (event == XACT_EVENT_PRE_PREPARE)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has changed a stream"));
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT)
		return;

	pending = NIL;
	registry_lock(LW_EXCLUSIVE);
	foreach (cell, signals)
	{
		const Signal *signal = lfirst(cell);

		if (event == XACT_EVENT_ABORT && signal->kind != SIGNAL_PROBE)
			continue;
		if (signal->kind == SIGNAL_RESTART)
			dismiss_workers(&signal->key);
		if (signal->kind == SIGNAL_POKE)
			poke(&signal->key);
		else
			registry_note_change(signal->key.database);
	}
	registry_unlock();
}

static void
send_later(SignalKind kind, const StreamKey *key)
{
	static bool registered = false;
	MemoryContext caller;
	Signal *signal;

	if (registry == NULL)
		return;
	registry_attach();
	if (!registered)
		RegisterXactCallback(send_pending, NULL);
	registered = true;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	signal = palloc(sizeof(Signal));
	*signal = (Signal) {kind, *key};
	pending = lappend(pending, signal);
	MemoryContextSwitchTo(caller);
}

void
signals_restart_on_commit(const StreamKey *key)
{
	send_later(SIGNAL_RESTART, key);
}

void
signals_restart_all_on_commit(void)
{
	send_later(SIGNAL_RESTART, &(StreamKey) {MyDatabaseId, InvalidOid, ALL_STREAMS});
}

void
signals_probe_afterwards(Oid database)
{
	send_later(SIGNAL_PROBE, &(StreamKey) {database, InvalidOid, ALL_STREAMS});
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
	send_later(SIGNAL_POKE, key);
}
