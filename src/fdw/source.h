/*
 * Where a scan's rows come from: the batch that a stream has bound, or else the topic itself.
 */
#ifndef EVENT_INGEST_SOURCE_H
#define EVENT_INGEST_SOURCE_H

#include "nodes/execnodes.h"

#include "decode/decoder.h"

struct ExplainState;

/* Each scan node has its own. */
typedef struct RowSource RowSource;
struct RowSource
{
	/* The rows that hold the next one, and its index in them; NULL at the end. */
	const Rows *(*next)(RowSource *source, int *row);
	void (*rewind)(RowSource *source);

	/* These may be NULL. */
	void (*finish)(RowSource *source); /* not called after an error */
	void (*explain)(RowSource *source, struct ExplainState *explain);
};

/* What a topic table holds during one attempt of a stream. */
typedef struct Binding
{
	Oid table;
	const Rows *rows;
	const int *visible; /* indexes into rows, in order */
	int count;

	/* What the scans did. */
	bool scanned;
	bool handed_out;
	int current_row; /* the last handed out, or -1 if the scan has since reached its end */
} Binding;

/* From the first call on, the process reads no topic but through a binding.  NULL unbinds. */
extern void source_bind(Binding *binding);

/* For a writer that holds rows back: the binding's current_row, and making it an earlier one. */
extern int source_current_row(void);
extern void source_return_to(int row);

/* NULL in a process that has never bound a batch. */
extern RowSource *source_open_bound(Relation table);

extern RowSource *source_open_topic(ForeignScanState *node);

/* The rows that a scan of the table is expected to yield. */
extern double source_estimate(Oid table);

#endif
