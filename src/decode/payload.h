/*
 * A message's key and value, walked into the trees that the columns read from.  The table's
 * options format, envelope and rows take effect here and nowhere else.
 */
#ifndef EVENT_INGEST_PAYLOAD_H
#define EVENT_INGEST_PAYLOAD_H

#include "decode/connect.h"
#include "decode/debezium.h"
#include "decode/parts.h"
#include "decode/path.h"
#include "decode/schemas.h"

typedef struct Document
{
	Member *root;
	bool wanted;		   /* some column reads from inside it; otherwise it is not parsed */
	Connect *connect;	   /* if it may be wrapped */
	SchemaFinder *schemas; /* if it is wanted, and the table's format is Avro */
} Document;

typedef struct Payload
{
	Document key;
	Document value;
	Member *row; /* where "$" is: the value's root, each of its rows, or the row that changed */
	bool is_avro;

	Debezium *debezium; /* or NULL */
	char operation;		/* of the value that was read last, if that is a change event; else zero */

	bool has_rows;
	Path rows;
	Parts elements;
} Payload;

extern void payload_init(Payload *payload, List *options);

/* Once the columns have said what they want.  Raises if that needs a registry and there is none. */
extern void payload_open_registry(Payload *payload, Oid server, Oid user);

/* As schemas_foresee. */
extern void payload_foresee(Payload *payload, const Message *message);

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
