/*
 * The row source of a stream: a cursor over the rows that it has bound.
 */
#include "postgres.h"

#include "access/xlog.h"
#include "utils/rel.h"

#include "fdw/source.h"

/* Nobody asks the broker while planning.  A topic is taken to dwarf the tables it is joined to. */
#define ASSUMED_TOPIC_ROWS 1e6

#define ROWS_PER_FLUSH 4096

typedef struct BoundSource
{
	RowSource source;
	uint64 serial;
	int position;
} BoundSource;

static Binding *bound;
static uint64 bindings_made;

void
source_bind(Binding *binding)
{
	bound = binding;
	bindings_made++;
}

double
source_estimate(Oid table)
{
	return bound != NULL && bound->table == table ? bound->count : ASSUMED_TOPIC_ROWS;
}

int
source_current_row(void)
{
	return bound->current_row;
}

void
source_return_to(int row)
{
	bound->current_row = row;
}

static const Rows *
next_row(RowSource *source, int *row)
{
	BoundSource *cursor = (BoundSource *) source;

	if (cursor->serial != bindings_made)
		ereport(ERROR, errcode(ERRCODE_INVALID_CURSOR_STATE),
				errmsg("a cursor over a stream's topic table cannot outlast its batch"));
	if (cursor->position == bound->count)
	{
		bound->current_row = -1;
		return NULL;
	}

	/* Has the WAL writer flush while the SQL runs, rather than leave it all to the commit. */
	if ((cursor->position + 1) % ROWS_PER_FLUSH == 0 && XactLastRecEnd != InvalidXLogRecPtr)
		XLogSetAsyncXactLSN(XactLastRecEnd);
	bound->handed_out = true;
	*row = bound->current_row = bound->visible[cursor->position++];
	return bound->rows;
}

static void
rewind_cursor(RowSource *source)
{
	((BoundSource *) source)->position = 0;
}

RowSource *
source_open_bound(Relation table)
{
	BoundSource *cursor;

	if (bindings_made == 0)
		return NULL;
	if (bound == NULL || bound->table != RelationGetRelid(table))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
			errmsg("a stream can read only one topic table, and \"%s\" is not its source",
				   RelationGetRelationName(table)),
			errhint("Load the other topic into a table with a stream of its own, and join that."));
	bound->scanned = true;

	cursor = palloc0(sizeof(BoundSource));
	cursor->source.next = next_row;
	cursor->source.rewind = rewind_cursor;
	cursor->serial = bindings_made;
	return &cursor->source;
}
