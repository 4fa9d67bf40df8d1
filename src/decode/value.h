/*
 * A value, as a walker found it and before any column's type is considered.  Walkers make values;
 * only the converter makes Datums of them.
 *
 * A value owns nothing.  Its bytes are the message's or last as long as the row being decoded, are
 * meant to be UTF-8, and have not been checked.
 */
#ifndef EVENT_INGEST_VALUE_H
#define EVENT_INGEST_VALUE_H

#include "base/message.h"

typedef enum ValueKind
{
	VALUE_MISSING,
	VALUE_NULL,
	VALUE_BOOLEAN, /* the bytes are "true" or "false" */
	VALUE_NUMBER,  /* the bytes are a JSON number */
	VALUE_INTEGER, /* no bytes: the number is in integer */
	VALUE_FLOAT,   /* no bytes: the number is in real, and len is the width that it came in */
	VALUE_STRING,
	VALUE_BYTES,  /* as they are for bytea, and read as text for any other type */
	VALUE_ARRAY,  /* the bytes are valid JSON from bracket to bracket, or valid Avro */
	VALUE_OBJECT, /* likewise */
} ValueKind;

/* The bytes are ASCII, with no zero byte and no escape: valid text in any server encoding. */
#define VALUE_PLAIN 0x01
/* A string whose bytes lie between the quotes of a valid JSON string. */
#define VALUE_QUOTED 0x02
/* A quoted string that has escapes. */
#define VALUE_ESCAPED 0x04
/* An array or an object that avro_type describes, or bytes that Avro says are not text. */
#define VALUE_AVRO 0x08

/* What a schema says that a value means.  On an array in JSON, it is said of the elements. */
typedef enum Unit
{
	UNIT_NONE,
	UNIT_UNKNOWN,		   /* Debezium has left out the schema, which may have named one */
	UNIT_DAYS,			   /* days since 1970-01-01, in no zone */
	UNIT_INSTANT,		   /* 10^-scale seconds since 1970-01-01 00:00 UTC */
	UNIT_LOCAL_TIME,	   /* the same on a wall clock, in no zone */
	UNIT_TIME_OF_DAY,	   /* 10^-scale seconds since midnight */
	UNIT_DURATION,		   /* 10^-scale seconds */
	UNIT_LOCAL_TEXT,	   /* ISO 8601 with a final Z that means nothing */
	UNIT_JSON,			   /* a document in a string */
	UNIT_VARIABLE_DECIMAL, /* an object with the "value" and the "scale" of a decimal */

	/* These are bytes, or base64 in a string. */
	UNIT_DECIMAL,		/* big-endian two's complement, times 10^-scale */
	UNIT_BITS,			/* little-endian, and scale is how many there are */
	UNIT_UUID,			/* 16 bytes */
	UNIT_CALENDAR_SPAN, /* months, days and milliseconds, each a little-endian uint32 */
} Unit;

#define MAX_SCALE 16383 /* numeric's */
#define SCALE_UNKNOWN PG_INT16_MIN

/* 1970-01-01 as a Timestamp. */
#define UNIX_EPOCH ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

typedef struct Value
{
	union
	{
		const char *data;
		int64 integer;
		double real;
	};
	int len;
	uint8 kind; /* a ValueKind */
	uint8 flags;
	uint8 unit; /* a Unit */
	int16 scale;
	const struct AvroType *avro_type;
} Value;

static inline Value
value_from_bytes(ValueKind kind, const char *data, size_t len)
{
	return (Value) {.kind = data ? kind : VALUE_NULL, .data = data, .len = (int) len};
}

static inline Value
value_from_text(ValueKind kind, const char *text)
{
	return value_from_bytes(kind, text, strlen(text));
}

static inline Value
value_from_boolean(bool truth)
{
	return (Value) {.kind = VALUE_BOOLEAN,
					.flags = VALUE_PLAIN,
					.data = truth ? "true" : "false",
					.len = truth ? 4 : 5};
}

static inline Value
value_from_integer(int64 integer)
{
	return (Value) {.kind = VALUE_INTEGER, .integer = integer};
}

static inline bool
value_is_container(const Value *value)
{
	return value->kind == VALUE_ARRAY || value->kind == VALUE_OBJECT;
}

static inline bool
value_is_avro_container(const Value *value)
{
	return (value->flags & VALUE_AVRO) && value_is_container(value);
}

#endif
