/*
 * Dates and times in free form, made safe for PostgreSQL's parser.
 */
#ifndef EVENT_INGEST_TIME_TEXT_H
#define EVENT_INGEST_TIME_TEXT_H

#include "base/message.h"

/*
 * A copy in lower case, respelt where the parser would refuse or mistake what producers mean.
 * NULL if its time or its zone could still be misread.
 */
extern char *time_text_prepare(Bytes text);

/*
 * Whether such a copy's date can be read in one way only: it has a year in full, which either
 * comes first or goes with a month's name, and no word such as "today".
 */
extern bool time_text_has_sure_date(const char *text);

/* Makes zero the fraction of its seconds. */
extern void time_text_zero_fraction(char *text);

#endif
