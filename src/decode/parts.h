/*
 * The parts of an array or an object that a walk has produced, whichever format it is in.
 */
#ifndef EVENT_INGEST_PARTS_H
#define EVENT_INGEST_PARTS_H

#include "decode/avro.h"
#include "decode/json.h"
#include "decode/text.h"

typedef struct Parts
{
	bool is_avro;
	union
	{
		JsonReader json;
		AvroReader avro;
	};
} Parts;

static inline void
parts_open(Parts *parts, const Value *container)
{
	parts->is_avro = (container->flags & VALUE_AVRO) != 0;
	if (parts->is_avro)
		avro_open(&parts->avro, container);
	else
		json_open(&parts->json, container);
}

static inline bool
parts_next_element(Parts *parts, Value *element)
{
	return parts->is_avro ? avro_next(&parts->avro, NULL, NULL, element)
						  : json_next_element(&parts->json, element);
}

static inline bool
parts_next_pair(Parts *parts, Value *key, Value *value)
{
	return parts->is_avro ? avro_next(&parts->avro, key, NULL, value)
						  : json_next_pair(&parts->json, key, value);
}

/* Fills a tree from the next element. */
static inline bool
parts_walk_next_element(Parts *parts, Member *root)
{
	return parts->is_avro ? avro_next(&parts->avro, NULL, root, &root->value)
						  : json_walk_next_element(&parts->json, root);
}

/* The value under the last such key of an object; VALUE_MISSING if there is none. */
static inline Value
parts_find(const Value *object, const char *name)
{
	Value found = {0};
	Value key = {0};
	Value value = {0};
	Parts parts;

	for (parts_open(&parts, object); parts_next_pair(&parts, &key, &value);)
		if (text_is(&key, name))
			found = value;
	return found;
}

/* Fills a tree from the container itself. */
static inline void
parts_walk(const Value *container, Member *root)
{
	if (container->flags & VALUE_AVRO)
		avro_walk_value(container, root);
	else
		json_walk_value(container, root);
}

#endif
