/*
 * Trying something out on messages, and keeping none of its effects.
 */
#ifndef EVENT_INGEST_TRIAL_H
#define EVENT_INGEST_TRIAL_H

/*
 * Runs work in a subtransaction that is always rolled back, and in a memory context that is then
 * deleted.  Returns the error if that is a message's fault, and raises any other.
 */
extern ErrorData *trial_run(void (*work)(void *arg), void *arg);

#endif
