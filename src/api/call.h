/*
 * What the management calls have in common: their arguments, and finding the stream that they name.
 */
#ifndef EVENT_INGEST_CALL_H
#define EVENT_INGEST_CALL_H

#include "fmgr.h"

#include "catalog/streams.h"

/* An argument that is not NULL. */
typedef struct NamedArgument
{
	const char *name;
	Argument argument;
} NamedArgument;

/* The NamedArguments, so that an option's name and type stand only in the install script. */
extern List *call_arguments(FunctionCallInfo fcinfo);

/* NULL if it was not given. */
extern const Argument *call_find(List *arguments, const char *name);
extern char *call_text(List *arguments, const char *name);

extern char *call_required_text(List *arguments, const char *name);
extern bool call_flag(List *arguments, const char *name);

/* Raises unless the stream exists, or missing_ok, and the caller may manage it. */
extern Stream *call_stream(const char *name, bool missing_ok);

/* Begins a change of a stream that call_stream returned.  Raises if it is no longer the caller's.
 */
extern Stream *call_lock(const Stream *stream);

extern void call_check_can_run(void);
extern void call_raise_no_stream(const char *name) __attribute__((noreturn));

#endif
