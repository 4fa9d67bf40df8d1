/*
 * The transactions of a stream's worker, and the settings that its SQL runs under.
 */
#ifndef EVENT_INGEST_SESSION_H
#define EVENT_INGEST_SESSION_H

#include "catalog/streams.h"

/* Ending a transaction returns to the memory context that it was begun in. */
extern void session_begin(const Stream *stream);
extern void session_commit(void);
extern void session_roll_back(void);

/* Lets the rest of the transaction wait for locks without limit, or again for a short time. */
extern void session_be_patient(bool patient);

/*
 * For an error context callback: if that short time is what has run out, a copy of the error that
 * outlasts the transaction, or else NULL.
 */
extern ErrorData *session_copy_lock_timeout(void);

/* Takes on the stream's search_path and time zone, as settings_override does. */
extern void session_apply_settings(const Stream *stream);

/* For a management call: what it was before it became the stream's owner. */
typedef struct Impersonation
{
	Oid user;
	int security;
	int nesting;
} Impersonation;

/* Until session_stop_impersonating or an abort, no code can regain the caller's rights. */
extern Impersonation session_impersonate(const Stream *stream);
extern void session_stop_impersonating(Impersonation before);

#endif
