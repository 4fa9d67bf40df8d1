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

#define MAX_MARKS 1024

typedef struct Mark
{
	uint32 topic_hash;
	int32 partition;
	int64 offset;
} Mark;

/* The last message of a slice in each of its partitions. */
typedef struct Reach
{
	int count;
	Mark marks[MAX_MARKS];
} Reach;

typedef struct Tally
{
	int crashes;
	bool committed; /* anything, since the last of them */
	bool excused;	/* one more, which is not counted */
	Reach suspects; /* what is left of the slice that the last one struck */
} Tally;

typedef struct Ledger
{
	bool alive; /* first, for the signal handler to clear */
	Oid catalog;
	int64 generation;

	/* What the worker is at.  Outside any batch it is fetching, which counts as live. */
	BatchKind kind;
	EventAddress alone;
	Reach reach;

	Tally tallies[BATCH_KINDS];
} Ledger;

static Ledger ledger;
static char path[MAXPGPATH];
static int file = -1;
static bool failing;

static bool
save(void)
{
	return pwrite(file, &ledger, sizeof(ledger), 0) == sizeof(ledger);
}

static void
save_activity(void)
{
	size_t size = offsetof(Ledger, reach.marks) + ledger.reach.count * sizeof(Mark);
	ssize_t written pg_attribute_unused() = pwrite(file, &ledger, size, 0);
}

static Mark *
find_mark(Reach *reach, const Mark *wanted)
{
	for (Mark *mark = reach->marks; mark < reach->marks + reach->count; mark++)
		if (mark->topic_hash == wanted->topic_hash && mark->partition == wanted->partition)
			return mark;
	return NULL;
}

static void
measure_reach(Reach *reach, const Batch *batch, const Slice *slice)
{
	reach->count = 0;
	for (int i = slice->to - 1; i >= slice->from && reach->count < MAX_MARKS; i--)
	{
		const Message *message = &batch->messages[i];
		Mark mark;

		/* A partition's messages come in long runs. */
		if (i + 1 < slice->to && message[1].partition == message->partition &&
			message[1].topic == message->topic)
			continue;
		mark = (Mark) {(uint32) registry_topic_hash(message->topic), message->partition,
					   message->offset};
		if (find_mark(reach, &mark) == NULL)
			reach->marks[reach->count++] = mark;
	}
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
	/* If the failure could not be recorded, the next worker has to try again. */
	if (!failing || status == 0)
		(void) unlink(path);
}

static void
count_crash(Tally *tally)
{
	/* Going one at a time may take long, and a kill meanwhile says nothing of the message. */
	if (tally->crashes == CRASHES_BEFORE_CARE && tally->committed && !tally->excused)
		tally->excused = true;
	else
		tally->crashes++;
	tally->committed = false;
	tally->suspects = ledger.reach;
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
	failing = ledger.tallies[ledger.kind].crashes >= CRASHES_BEFORE_FAILURE;

	/* Not on_proc_exit, which would run when another worker may already have the lane. */
	before_shmem_exit(remove_ledger, 0);
	if (failing)
		return describe_failure();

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
	ledger.alone =
		slice->to - slice->from == 1 ? batch_address(batch, slice->from) : (EventAddress) {""};
	measure_reach(&ledger.reach, batch, slice);
	save_activity();
}

void
crashes_note_commit(const Batch *batch, const Slice *slice)
{
	Tally *tally = &ledger.tallies[batch->kind];
	Reach *suspects = &tally->suspects;

	if (tally->crashes == 0)
		return;

	/* The slice may have ended earlier than it was meant to. */
	measure_reach(&ledger.reach, batch, slice);
	for (int i = suspects->count - 1; i >= 0; i--)
	{
		const Mark *reached = find_mark(&ledger.reach, &suspects->marks[i]);

		if (reached != NULL && reached->offset >= suspects->marks[i].offset)
			suspects->marks[i] = suspects->marks[--suspects->count];
	}
	tally->committed = true;
	if (suspects->count == 0)
		*tally = (Tally) {0};
	(void) save();
}

void
crashes_note_caught_up(void)
{
	if (ledger.tallies[BATCH_LIVE].crashes == 0)
		return;
	ledger.tallies[BATCH_LIVE] = (Tally) {0};
	(void) save();
}

void
crashes_note_rest(void)
{
	if (ledger.kind == BATCH_LIVE && ledger.reach.count == 0)
		return;
	ledger.kind = BATCH_LIVE;
	ledger.alone.topic[0] = '\0';
	ledger.reach.count = 0;
	save_activity();
}

bool
crashes_call_for_care(BatchKind kind)
{
	return ledger.tallies[kind].crashes >= CRASHES_BEFORE_CARE;
}
