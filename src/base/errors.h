/*
 * The SQLSTATEs with which the layers below a worker tell it what to do, and errors as text.
 */
#ifndef EVENT_INGEST_ERRORS_H
#define EVENT_INGEST_ERRORS_H

/* Retrying cannot help: the stream fails until a person starts it again. */
#define ERRCODE_STREAM_NEEDS_DECISION MAKE_SQLSTATE('E', 'I', '0', '0', '1')

/* What the worker was started with is out of date: it exits, and a new one takes over. */
#define ERRCODE_STREAM_SUPERSEDED MAKE_SQLSTATE('E', 'I', '0', '0', '2')

/* An open transaction is changing the stream: the worker waits to see how that ends. */
#define ERRCODE_STREAM_BEING_CHANGED MAKE_SQLSTATE('E', 'I', '0', '0', '3')

/* The message, detail and hint on one line, of bounded length. */
extern char *error_describe(const ErrorData *error);

extern bool error_was_raised_by(const ErrorData *error, const char *function);

/* Whether its SQLSTATE is of a class that a value can cause. */
extern bool error_is_about_data(const ErrorData *error);

/* For PG_CATCH at the top level: takes the error into context and aborts the transaction. */
extern ErrorData *error_recover(MemoryContext context);

#endif
