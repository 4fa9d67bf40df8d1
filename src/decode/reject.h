/*
 * Errors that are a message's own fault, and the limits past which a message is one.
 */
#ifndef EVENT_INGEST_REJECT_H
#define EVENT_INGEST_REJECT_H

#include "decode/value.h"

#define MAX_NESTING 1000
#define UNCHECKED_NESTING 16 /* real documents are shallower, and pay for no checks */
#define MAX_MESSAGE_BYTES ((Size) 64 * 1024 * 1024)
#define MAX_DECODED_BYTES ((Size) 256 * 1024 * 1024)

/*
 * Raises an error with a detail and perhaps a hint.  The decoder, which knows the table and the
 * column, catches it and supplies the primary message.
 */
#define reject(sqlstate, ...) ereport(ERROR, errcode(sqlstate), reject_errmsg(), __VA_ARGS__)
extern int reject_errmsg(void);

/* Rejects with "The value ... <problem>."; hint may be NULL. */
extern void reject_value(const Value *value, int sqlstate, const char *problem, const char *hint)
	__attribute__((noreturn, cold));

extern void reject_decoded_size(void) __attribute__((noreturn, cold));

/* For a walker that is deeper than UNCHECKED_NESTING in a "value" or "key". */
extern void reject_if_too_deep(int depth, const char *what, int position);

/* Rejects if a value under construction has filled the current memory context. */
extern void reject_if_memory_exceeded(void);

/* The start of untrusted bytes, or of a value, as short and valid text in the server's encoding. */
extern char *reject_show_bytes(const char *data, size_t len);
extern char *reject_show_value(const Value *value);

/* Whose code was running when an error was raised. */
typedef enum Stage
{
	STAGE_READ,		  /* ours */
	STAGE_CONVERT,	  /* ours, or a type's input function */
	STAGE_EXPRESSION, /* a CHECK or a generated column, on the message's values */
	STAGE_DEFAULT,	  /* a DEFAULT, which sees nothing of the message */
} Stage;

extern bool reject_is_fault_of_message(const ErrorData *error, Stage stage);

/*
 * The final form of such an error, in context: class 22 or 23, naming the table and the column and
 * value if there are any, all of it bounded and validly encoded.  Reads no catalog.
 */
extern ErrorData *reject_finish(const ErrorData *cause, const char *table, const char *column,
								const Value *value, MemoryContext context);

#endif
