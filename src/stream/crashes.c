/*
 * A crash wipes shared memory and loses the transaction, so the count is kept in a file.  It need
 * not survive the machine, and is in a folder that backups leave out.
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/fd.h"
#include "storage/ipc.h"

#include "base/errors.h"
#include "stream/crashes.h"

#define CRASHES_BEFORE_CARE 2
#define CRASHES_BEFORE_FAILURE 3

typedef struct Tally
{
	int crashes;
	bool progressed; /* since the last of them */
	int careful_for; /* messages */
} Tally;

typedef struct Ledger
{
	bool alive; /* first, for the signal handler to clear */
	Oid catalog;
	int64 generation;
	Tally tallies[BATCH_KINDS];

	/* What the worker is at.  Outside any batch it is fetching, which counts as live. */
	BatchKind kind;
	int size;
	EventAddress alone;
} Ledger;

static Ledger ledger;
static char path[MAXPGPATH];
static int file = -1;

static bool
save(void)
{
	return pwrite(file, &ledger, sizeof(ledger), 0) == sizeof(ledger);
}

/* Some other process has crashed, or the server is told to stop at once. */
static void
handle_quit(SIGNAL_ARGS)
{
	ssize_t written pg_attribute_unused() = pwrite(file, &(bool) {false}, sizeof(bool), 0);

	SignalHandlerForCrashExit(postgres_signal_arg);
}

static void
remove_ledger(int status, Datum arg)
{
	(void) unlink(path);
}

static void
count_crash(Tally *tally)
{
	if (!tally->progressed)
		tally->crashes++;
	tally->crashes = Max(tally->crashes, 1);
	tally->progressed = false;
	if (tally->crashes >= CRASHES_BEFORE_CARE)
		tally->careful_for = Max(tally->careful_for, ledger.size);
}

static Reason *
describe_failure(void)
{
	Reason *reason = palloc(sizeof(Reason));
	const EventAddress *event = &ledger.alone;

	reason_set(reason, ERRCODE_CRASH_SHUTDOWN,
			   psprintf("a worker crashed %d times without progress%s. "
						"Find the cause in the server's log, then call start_stream.",
						CRASHES_BEFORE_FAILURE,
						ledger.kind == BATCH_REPLAY ? ", while replaying a dead letter" : ""),
			   NULL);
	if (event->topic[0] != '\0')
		reason_name_event(reason, event, ledger.kind == BATCH_LIVE);
	return reason;
}

Reason *
crashes_open(const Stream *stream, int lane)
{
	snprintf(path, sizeof(path), PG_STAT_TMP_DIR "/event_ingest.%u.%d.%d", stream->key.database,
			 stream->key.id, lane);
	file = BasicOpenFile(path, O_RDWR | O_CREAT | O_CLOEXEC);
	if (file < 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not open file \"%s\": %m", path));
	if (read(file, &ledger, sizeof(ledger)) != sizeof(ledger) ||
		ledger.catalog != stream->key.catalog || ledger.generation != stream->generation)
		ledger = (Ledger) {false, stream->key.catalog, stream->generation};

	if (ledger.alive)
		count_crash(&ledger.tallies[ledger.kind]);
	if (ledger.tallies[ledger.kind].crashes >= CRASHES_BEFORE_FAILURE)
		return describe_failure();

	/* Not on_proc_exit, which would run when another worker may already have the lane. */
	before_shmem_exit(remove_ledger, 0);
	pqsignal(SIGQUIT, handle_quit);
	ledger.alive = true;
	crashes_note_rest();
	if (!save())
		ereport(ERROR, errcode_for_file_access(), errmsg("could not write file \"%s\": %m", path));
	return NULL;
}

void
crashes_note_attempt(const Batch *batch, const Slice *slice)
{
	ledger.kind = batch->kind;
	ledger.size = slice->to - slice->from;
	ledger.alone = ledger.size == 1 ? batch_address(batch, slice->from) : (EventAddress) {""};
	(void) save();
}

void
crashes_note_progress(BatchKind kind, int messages)
{
	Tally *tally = &ledger.tallies[kind];

	if (tally->crashes == 0)
		return;
	tally->progressed = true;
	tally->careful_for -= messages;
	if (tally->careful_for <= 0 || messages == 0)
		*tally = (Tally) {0};
	(void) save();
}

void
crashes_note_rest(void)
{
	if (ledger.kind == BATCH_LIVE && ledger.size == 0)
		return;
	ledger.kind = BATCH_LIVE;
	ledger.size = 0;
	ledger.alone.topic[0] = '\0';
	(void) save();
}

bool
crashes_call_for_care(BatchKind kind)
{
	return ledger.tallies[kind].careful_for > 0;
}
