/*
 * Creating and altering streams.  The arguments are the NamedArguments of such a call.
 */
#ifndef EVENT_INGEST_DEFINE_H
#define EVENT_INGEST_DEFINE_H

#include "catalog/streams.h"

/* Raises unless a new stream can have it. */
extern void define_check_name(const char *name);

extern Stream *define_create(const char *name, const char *query, List *arguments);

/* For a stream that is locked.  replace makes the options that are not given their defaults. */
extern void define_alter(const Stream *before, List *arguments, bool replace);

#endif
