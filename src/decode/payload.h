/*
 * A message's key and value, walked into the trees that the columns read from.  The table's
 * options format, envelope and rows take effect here and nowhere else.
 */
#ifndef EVENT_INGEST_PAYLOAD_H
#define EVENT_INGEST_PAYLOAD_H

#include "decode/connect.h"
#include "decode/json.h"
#include "decode/path.h"

typedef struct Document
{
	Member *root;
	bool wanted;	  /* some column reads from inside it; otherwise it is not parsed */
	Connect *connect; /* if it may be wrapped */
} Document;

typedef struct Payload
{
	Document key;
	Document value;
	Member *row; /* where "$" is: the value's root, or each element that the option rows gives */

	bool has_rows;
	Path rows;
	JsonReader elements;
} Payload;

extern void payload_init(Payload *payload, List *options);

/* These walk a document if it is wanted, or reject.  The second is false for a tombstone. */
extern void payload_read_key(Payload *payload, const Message *message);
extern bool payload_read_value(Payload *payload, const Message *message);

/* With has_rows: whether the value has an array of rows, and then the walk of each in turn. */
extern bool payload_open_rows(Payload *payload);
extern bool payload_next_row(Payload *payload);

/* Rejects a row in which no column has found anything. */
extern void payload_reject_unknown_row(const Payload *payload) __attribute__((noreturn, cold));

/* Raises unless the option, if it is set, has one of the values, a list that ends in NULL. */
extern const char *payload_choice(List *options, const char *name, const char *const *values);

#endif
