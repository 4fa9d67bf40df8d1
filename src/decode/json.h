/*
 * The JSON walker.
 */
#ifndef EVENT_INGEST_JSON_H
#define EVENT_INGEST_JSON_H

#include "common/jsonapi.h"

#include "decode/members.h"

typedef struct JsonReader
{
	const char *at;
	const char *end;
	const char *what; /* for errors: "value", "key" */
	JsonLexContext lexer;
} JsonReader;

/*
 * Checks that the bytes from start on are one JSON document, or rejects, and fills the tree below
 * root with values that point into them.  Errors count positions from the first of the bytes.
 */
extern void json_walk(Bytes bytes, size_t start, const char *what, Member *root);

/* Fills a tree from a value that a walk has produced. */
extern void json_walk_value(const Value *value, Member *root);

/* Starts to read inside a VALUE_ARRAY or a VALUE_OBJECT. */
extern void json_open(JsonReader *reader, const Value *container);

/* Reads the array's next element, filling the tree below root if one is given. */
extern bool json_next_element(JsonReader *reader, Value *element);
extern bool json_walk_next_element(JsonReader *reader, Member *root);

/* Reads the object's next key and its value. */
extern bool json_next_pair(JsonReader *reader, Value *key, Value *value);

/* Reads on at any depth.  Returns a bracket, or zero for a key or scalar, which it stores. */
extern char json_next_token(JsonReader *reader, Value *scalar);

#endif
