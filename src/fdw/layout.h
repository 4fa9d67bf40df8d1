/*
 * The ways in which a topic's values may hold rows, and which of them a sample fits.
 */
#ifndef EVENT_INGEST_LAYOUT_H
#define EVENT_INGEST_LAYOUT_H

#include "fdw/sample.h"
#include "fdw/shape.h"

/* The first three are options of a topic table, or NULL. */
typedef struct Layout
{
	const char *format;
	const char *envelope;
	const char *rows;
	bool takes_scalars; /* its rows need not be objects */
} Layout;

/* From the one that says most about a message to the one that says least. */
extern const Layout layouts[];
extern const int layout_count;

typedef struct Fit
{
	Shape *shape;  /* of the rows, or NULL if the layout is not the topic's */
	Sample sample; /* the messages that fit */

	/* The first that did not, and the reason, unless it merely has another layout. */
	const Message *misfit;
	const char *reason;
} Fit;

/* The layout is the topic's if all messages fit, or with skip_bad_events most of them. */
extern Fit layout_fit(const Layout *layout, Sample sample, Oid server);

#endif
