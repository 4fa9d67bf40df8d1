/*
 * A column is reported once its key has been missing from every event that this worker has read:
 * at once if some key resembles it, and otherwise after enough events to make chance unlikely.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "catalog/history.h"
#include "stream/unmatched.h"

#define ENOUGH_OBJECTS 20
#define KIND "column"

static uint64 table_version;
static int64 objects_seen;
static Bitmapset *undecided; /* neither matched nor reported so far */
static bool reported_in_transaction;

/* An entry that is rolled back has to be made again, so the watch starts over. */
static void
end_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_ABORT && reported_in_transaction)
		objects_seen = 0;
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_COMMIT)
		reported_in_transaction = false;
}

static void
report(const Stream *stream, const UnmatchedColumn *column)
{
	static bool watching;
	char *fact = psprintf("column \"%s\" of topic table %s has found its key in no event",
						  column->name, stream->source);
	char *detail = column->nearest_key
					   ? psprintf("%s; the nearest key seen is \"%s\"", fact, column->nearest_key)
					   : fact;

	if (!watching)
		RegisterXactCallback(end_transaction, NULL);
	watching = reported_in_transaction = true;
	if (!history_has(stream, KIND, detail))
		history_add(stream, KIND, detail, fact);
}

void
unmatched_report(const Stream *stream, const Decoded *decoded)
{
	bool first = objects_seen == 0 || table_version != decoded->table_version;
	Bitmapset *remaining = NULL;
	MemoryContext caller;
	ListCell *cell;

	if (decoded->objects_seen == 0 || (!first && undecided == NULL))
		return;
	objects_seen = (first ? 0 : objects_seen) + decoded->objects_seen;
	table_version = decoded->table_version;
	foreach (cell, decoded->unmatched)
	{
		const UnmatchedColumn *column = lfirst(cell);

		if (!first && !bms_is_member(column->attnum, undecided))
			continue;
		if (column->nearest_key != NULL || objects_seen >= ENOUGH_OBJECTS)
			report(stream, column);
		else
			remaining = bms_add_member(remaining, column->attnum);
	}

	caller = MemoryContextSwitchTo(TopMemoryContext);
	remaining = bms_copy(remaining);
	bms_free(undecided);
	undecided = remaining;
	MemoryContextSwitchTo(caller);
}
