/*
 * Avro's binary encoding: the only file that reads it.
 *
 * Every length, count and index is checked before it is used, wanted or not, and nothing is
 * allocated on their word.  A null or an empty record takes no bytes, so a message's length alone
 * does not bound the work: each part is also charged to an allowance that grows with that length.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "decode/avro.h"
#include "decode/reject.h"
#include "decode/text.h"

#define FREE_PARTS 65536
#define PARTS_PER_BYTE 16
#define MAX_BINDINGS 64

/* What the fields of one record type mean to one member. */
typedef struct AvroBinding
{
	uint64 serial;
	struct AvroBinding *next;
	KeyMatch fields[FLEXIBLE_ARRAY_MEMBER];
} AvroBinding;

static void read_container(AvroReader *reader, const AvroType *type, Member *member, int depth);

static void __attribute__((noreturn, cold))
reject_datum(const AvroReader *reader, const char *problem)
{
	reject(ERRCODE_INVALID_BINARY_REPRESENTATION,
		   errdetail("The %s is not valid Avro for its schema: %s, after byte %d.", reader->what,
					 problem, (int) (reader->at - reader->first)));
}

static pg_attribute_always_inline int64
read_long(AvroReader *reader)
{
	uint64 bits = 0;

	for (int shift = 0;; shift += 7)
	{
		uint8 byte;

		if (unlikely(reader->at == reader->end))
			reject_datum(reader, "it ends too soon");
		byte = (uint8) *reader->at++;
		if (unlikely(shift == 63 && byte > 1))
			reject_datum(reader, "a number has more than 64 bits");
		bits |= (uint64) (byte & 0x7f) << shift;
		if (likely(byte < 0x80))
			return (int64) ((bits >> 1) ^ (0 - (bits & 1)));
	}
}

static pg_attribute_always_inline int
read_index(AvroReader *reader, const AvroType *type)
{
	int64 index = read_long(reader);

	if (unlikely(index < 0 || index >= type->count))
		reject_datum(reader, type->kind == AVRO_ENUM ? "an enum has no such symbol"
													 : "a union has no such branch");
	return (int) index;
}

static pg_attribute_always_inline const char *
take(AvroReader *reader, int64 len)
{
	const char *start = reader->at;

	if (unlikely(len < 0 || len > reader->end - start))
		reject_datum(reader, len < 0 ? "a length is negative" : "it ends too soon");
	reader->at += len;
	return start;
}

static pg_attribute_always_inline void
read_bytes(AvroReader *reader, ValueKind kind, int64 len, Value *value)
{
	value->data = take(reader, len);
	value->len = (int) len;
	value->kind = kind;
}

static pg_attribute_always_inline void
read_float(AvroReader *reader, bool is_double, Value *value)
{
	uint64 bits = 0;

	memcpy(&bits, take(reader, is_double ? 8 : 4), is_double ? 8 : 4);
#ifdef WORDS_BIGENDIAN
	bits = pg_bswap64(bits);
#endif
	if (is_double)
		memcpy(&value->real, &bits, sizeof(double));
	else
	{
		uint32 low = (uint32) bits;
		float single;

		memcpy(&single, &low, sizeof(single));
		value->real = single;
	}
	value->len = is_double ? sizeof(double) : sizeof(float);
	value->kind = VALUE_FLOAT;
}

/* A big-decimal's bytes hold two more Avro values: its digits and its scale. */
static void
split_big_decimal(const AvroReader *outer, Value *value)
{
	AvroReader reader = *outer;
	int64 scale;

	reader.at = value->data;
	reader.end = value->data + value->len;
	read_bytes(&reader, VALUE_BYTES, read_long(&reader), value);
	scale = read_long(&reader);
	value->scale = (int16) (scale >= -MAX_SCALE && scale <= MAX_SCALE ? scale : SCALE_UNKNOWN);
}

/* member is NULL where nothing inside the value is wanted. */
static pg_attribute_always_inline void
read_value(AvroReader *reader, const AvroType *type, Member *member, Value *value, int depth)
{
	if (type->kind == AVRO_UNION)
		type = type->parts[read_index(reader, type)];
	value->flags = 0;
	value->unit = type->unit;
	value->scale = type->scale;

	switch (type->kind)
	{
		case AVRO_NULL:
			*value = (Value) {.kind = VALUE_NULL, .data = "null", .len = 4, .flags = VALUE_PLAIN};
			break;
		case AVRO_BOOLEAN:
			if (unlikely((uint8) *take(reader, 1) > 1))
				reject_datum(reader, "a boolean is neither 0 nor 1");
			*value = value_from_boolean(reader->at[-1]);
			break;
		case AVRO_INT:
		case AVRO_LONG:
			value->integer = read_long(reader);
			value->len = 0;
			value->kind = VALUE_INTEGER;
			if (unlikely(type->kind == AVRO_INT && value->integer != (int32) value->integer))
				reject_datum(reader, "an int has more than 32 bits");
			break;
		case AVRO_FLOAT:
			read_float(reader, false, value);
			break;
		case AVRO_DOUBLE:
			read_float(reader, true, value);
			break;
		case AVRO_BYTES:
			read_bytes(reader, VALUE_BYTES, read_long(reader), value);
			value->flags = VALUE_AVRO;
			if (unlikely(type->scale == SCALE_IN_VALUE))
				split_big_decimal(reader, value);
			break;
		case AVRO_STRING:
			read_bytes(reader, VALUE_STRING, read_long(reader), value);
			if (member && text_is_plain(value->data, value->len))
				value->flags = VALUE_PLAIN;
			break;
		case AVRO_FIXED:
			read_bytes(reader, VALUE_BYTES, type->count, value);
			value->flags = VALUE_AVRO;
			break;
		case AVRO_ENUM:
			*value = type->names[read_index(reader, type)];
			break;
		default:
			value->data = reader->at;
			read_container(reader, type, member, depth + 1);
			value->len = (int) (reader->at - value->data);
			value->kind = type->kind == AVRO_ARRAY ? VALUE_ARRAY : VALUE_OBJECT;
			value->flags = VALUE_AVRO;
			value->avro_type = type;
			break;
	}
}

static pg_attribute_always_inline void
charge(AvroReader *reader, int64 parts)
{
	if (unlikely(parts > reader->allowance))
		reject_datum(reader, "it claims far more values than it has bytes");
	reader->allowance -= parts;
}

/* The number of parts in an array's or a map's next block; zero at the end. */
static int64
read_block_count(AvroReader *reader)
{
	int64 count = read_long(reader);

	/* The size that follows a negative count is not needed, since every part is checked. */
	if (count < 0)
	{
		count = -Max(count, -PG_INT64_MAX);
		read_long(reader);
	}
	charge(reader, count);
	return count;
}

/* Keys are remembered by their spelling in JSON, where a backslash means something else. */
static KeyMatch
match_key(Member *object, const Value *key)
{
	const KnownKey *known = memchr(key->data, '\\', key->len) ? NULL : member_know_key(object, key);

	return known ? known->match : member_match(object, key);
}

/* The most recently used binding is kept first, and the least recently used gives way. */
static pg_noinline void
bind_record(Member *object, const AvroType *record)
{
	AvroBinding **link = &object->avro_bindings;
	AvroBinding *binding;

	for (int seen = 1; *link && (*link)->serial != record->serial && seen < MAX_BINDINGS; seen++)
		link = &(*link)->next;
	binding = *link;
	if (binding)
		*link = binding->next;

	if (binding == NULL || binding->serial != record->serial)
	{
		if (binding)
			pfree(binding);
		binding = MemoryContextAlloc(GetMemoryChunkContext(object),
									 sizeof(AvroBinding) + record->count * sizeof(KeyMatch));
		binding->serial = record->serial;
		for (int i = 0; i < record->count; i++)
			binding->fields[i] = match_key(object, &record->names[i]);
	}
	binding->next = object->avro_bindings;
	object->avro_bindings = binding;
}

static pg_attribute_always_inline void
read_matched(AvroReader *reader, const AvroType *type, const Value *key, KeyMatch match, int depth)
{
	Value unwanted;
	Value *value = match.exact ? &match.exact->value : &unwanted;

	/* A loose member has no children, so walking into it fills none. */
	read_value(reader, type, match.exact ? match.exact : match.loose, value, depth);
	if (match.loose)
	{
		member_set_loose(match.loose, key, value);
		match.loose->value = *value;
	}
}

static void
read_record(AvroReader *reader, const AvroType *record, Member *object, int depth)
{
	const KeyMatch *matches = NULL;

	charge(reader, record->count);
	if (object && object->keys)
	{
		if (unlikely(!object->avro_bindings || object->avro_bindings->serial != record->serial))
			bind_record(object, record);
		matches = object->avro_bindings->fields;
	}
	for (int i = 0; i < record->count; i++)
		read_matched(reader, record->parts[i], &record->names[i],
					 matches ? matches[i] : (KeyMatch) {0}, depth);
}

static void
read_map(AvroReader *reader, const AvroType *type, Member *object, int depth)
{
	for (int64 left = 0; left > 0 || (left = read_block_count(reader)) > 0; left--)
	{
		Value key = {0};

		CHECK_FOR_INTERRUPTS();
		read_bytes(reader, VALUE_STRING, read_long(reader), &key);
		read_matched(reader, type, &key,
					 object && object->keys ? match_key(object, &key) : (KeyMatch) {0}, depth);
	}
}

static void
read_array(AvroReader *reader, const AvroType *type, Member *wanted, int depth)
{
	int64 index = 0;
	Value unwanted;

	for (int64 left = 0; left > 0 || (left = read_block_count(reader)) > 0; left--)
	{
		Member *member = wanted && wanted->index == index++ ? wanted : NULL;

		CHECK_FOR_INTERRUPTS();
		read_value(reader, type, member, member ? &member->value : &unwanted, depth);
		if (member)
			wanted = wanted->sibling;
	}
}

static void
read_container(AvroReader *reader, const AvroType *type, Member *member, int depth)
{
	if (unlikely(depth > UNCHECKED_NESTING))
		reject_if_too_deep(depth, reader->what, (int) (reader->at - reader->first));
	CHECK_FOR_INTERRUPTS();
	if (member)
		member_forget_children(member);

	if (type->kind == AVRO_RECORD)
		read_record(reader, type, member, depth);
	else if (type->kind == AVRO_MAP)
		read_map(reader, type->parts[0], member, depth);
	else
		read_array(reader, type->parts[0], member ? member->indexes : NULL, depth);
}

static void
read_outermost(AvroReader *reader, const AvroType *type, Member *member, Value *value)
{
	read_value(reader, type, member, value, 0);
}

void
avro_walk(const AvroType *type, Bytes bytes, size_t start, const char *what, Member *root)
{
	AvroReader reader = {.at = bytes.data + start,
						 .end = bytes.data + bytes.len,
						 .first = bytes.data,
						 .what = what,
						 .allowance = FREE_PARTS + PARTS_PER_BYTE * (int64) bytes.len};

	/* Confluent's serializers give no length to a message that is nothing but bytes. */
	if (type->kind == AVRO_BYTES && type->unit == UNIT_NONE)
	{
		root->value = value_from_bytes(VALUE_BYTES, reader.at, reader.end - reader.at);
		root->value.flags = VALUE_AVRO;
		return;
	}
	read_outermost(&reader, type, root, &root->value);
	if (unlikely(reader.at < reader.end))
		reject_datum(&reader, "it goes on when the schema has ended");
}

void
avro_open(AvroReader *reader, const Value *container)
{
	const AvroType *type = container->avro_type;

	/* The walk that found the container has paid for it. */
	*reader = (AvroReader) {.at = container->data,
							.end = container->data + container->len,
							.first = container->data,
							.what = "value",
							.allowance = PG_INT64_MAX,
							.container = type,
							.left = type->kind == AVRO_RECORD ? type->count : 0};
}

void
avro_walk_value(const Value *container, Member *root)
{
	AvroReader reader;

	avro_open(&reader, container);
	read_outermost(&reader, reader.container, root, &root->value);
}

/* Moves to the next part and reads its key, if it has one.  Returns its type; NULL at the end. */
static const AvroType *
next_part(AvroReader *reader, Value *key)
{
	const AvroType *container = reader->container;
	int64 part = 0;

	if (reader->left == 0 &&
		(container->kind == AVRO_RECORD || (reader->left = read_block_count(reader)) == 0))
		return NULL;
	if (container->kind == AVRO_RECORD)
	{
		part = container->count - reader->left;
		*key = container->names[part];
	}
	else if (container->kind == AVRO_MAP)
	{
		*key = (Value) {0};
		read_bytes(reader, VALUE_STRING, read_long(reader), key);
	}
	reader->left--;
	return container->parts[part];
}

bool
avro_next(AvroReader *reader, Value *key, Member *root, Value *value)
{
	const AvroType *type = next_part(reader, key);

	if (type)
		read_outermost(reader, type, root, value);
	return type != NULL;
}

static void
visit_container(AvroReader *reader, AvroVisitor visit, void *arg)
{
	bool is_array = reader->container->kind == AVRO_ARRAY;
	const AvroType *type;
	Value key = {0};
	Value scalar = {0};

	check_stack_depth();
	visit(is_array ? '[' : '{', NULL, arg);
	while ((type = next_part(reader, &key)) != NULL)
	{
		if (!is_array)
			visit(':', &key, arg);
		if (type->kind == AVRO_UNION)
			type = type->parts[read_index(reader, type)];
		if (type->kind >= AVRO_RECORD && type->unit == UNIT_NONE)
		{
			Value rest = {.data = reader->at, .len = reader->end - reader->at, .avro_type = type};
			AvroReader inner;

			avro_open(&inner, &rest);
			visit_container(&inner, visit, arg);
			reader->at = inner.at;
		}
		else
		{
			read_outermost(reader, type, NULL, &scalar);
			visit('\0', &scalar, arg);
		}
	}
	visit(is_array ? ']' : '}', NULL, arg);
}

void
avro_visit(const Value *container, AvroVisitor visit, void *arg)
{
	AvroReader reader;

	avro_open(&reader, container);
	visit_container(&reader, visit, arg);
}
