/*
 * Shapes, from values and from schemas.
 *
 * A type is chosen for the messages to come as much as for those seen, so there are no short
 * integers and no lengths, and a number is never taken for a time.  Strings are judged by their
 * outline only: whether they really convert is found out by decoding them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "decode/connect.h"
#include "decode/convert.h"
#include "decode/debezium.h"
#include "decode/parts.h"
#include "fdw/shape.h"

/* An inner object with more keys is taken to be a map. */
#define MAX_INNER_KEYS 100

/* A recursive schema has no end of paths. */
#define MAX_SHAPES 20000

enum
{
	KIND_BOOLEAN = 1 << 0,
	KIND_WHOLE = 1 << 1,
	KIND_DECIMAL = 1 << 2,
	KIND_FLOAT = 1 << 3,
	KIND_TEXT = 1 << 4,
	KIND_UUID = 1 << 5,
	KIND_DATE = 1 << 6,
	KIND_LOCAL_TIME = 1 << 7,
	KIND_INSTANT = 1 << 8,
	KIND_TIME_OF_DAY = 1 << 9,
	KIND_DURATION = 1 << 10,
	KIND_BYTES = 1 << 11,
	KIND_ARRAY = 1 << 12,
	KIND_OBJECT = 1 << 13,
	KIND_DOCUMENT = 1 << 14, /* never taken apart */

	KINDS_OF_STRING = KIND_TEXT | KIND_UUID | KIND_DATE | KIND_LOCAL_TIME | KIND_INSTANT,
};

/* A column has the first of these that takes all of its kinds. */
static const struct
{
	Oid type;
	uint32 takes;
} types[] = {
	{BOOLOID, KIND_BOOLEAN},
	{INT8OID, KIND_WHOLE},
	{FLOAT8OID, KIND_FLOAT},
	{NUMERICOID, KIND_WHOLE | KIND_DECIMAL | KIND_FLOAT},
	{UUIDOID, KIND_UUID},
	{DATEOID, KIND_DATE},
	{TIMESTAMPOID, KIND_DATE | KIND_LOCAL_TIME},
	{TIMESTAMPTZOID, KIND_DATE | KIND_LOCAL_TIME | KIND_INSTANT},
	{TIMEOID, KIND_TIME_OF_DAY},
	{INTERVALOID, KIND_DURATION},
	{BYTEAOID, KIND_BYTES},
	{TEXTOID, KINDS_OF_STRING | KIND_TIME_OF_DAY | KIND_DURATION},
};

static const uint32 kinds_of_units[] = {
	[UNIT_DAYS] = KIND_DATE,
	[UNIT_INSTANT] = KIND_INSTANT,
	[UNIT_LOCAL_TIME] = KIND_LOCAL_TIME,
	[UNIT_TIME_OF_DAY] = KIND_TIME_OF_DAY,
	[UNIT_DURATION] = KIND_DURATION,
	[UNIT_LOCAL_TEXT] = KIND_LOCAL_TIME,
	[UNIT_JSON] = KIND_DOCUMENT,
	[UNIT_VARIABLE_DECIMAL] = KIND_DECIMAL,
	[UNIT_DECIMAL] = KIND_DECIMAL,
	[UNIT_BITS] = KIND_TEXT,
	[UNIT_UUID] = KIND_UUID,
	[UNIT_CALENDAR_SPAN] = KIND_DURATION,
};

static const uint32 kinds_of_avro[] = {
	[AVRO_BOOLEAN] = KIND_BOOLEAN, [AVRO_INT] = KIND_WHOLE,	   [AVRO_LONG] = KIND_WHOLE,
	[AVRO_FLOAT] = KIND_FLOAT,	   [AVRO_DOUBLE] = KIND_FLOAT, [AVRO_BYTES] = KIND_BYTES,
	[AVRO_STRING] = KIND_TEXT,	   [AVRO_FIXED] = KIND_BYTES,  [AVRO_ENUM] = KIND_TEXT,
	[AVRO_RECORD] = KIND_OBJECT,   [AVRO_ARRAY] = KIND_ARRAY,  [AVRO_MAP] = KIND_DOCUMENT,
};

static const struct
{
	const char *name;
	uint32 kind;
} kinds_of_connect[] = {
	{"boolean", KIND_BOOLEAN}, {"int8", KIND_WHOLE},  {"int16", KIND_WHOLE},
	{"int32", KIND_WHOLE},	   {"int64", KIND_WHOLE}, {"float", KIND_FLOAT},
	{"double", KIND_FLOAT},	   {"string", KIND_TEXT}, {"bytes", KIND_BYTES},
	{"struct", KIND_OBJECT},   {"array", KIND_ARRAY}, {"map", KIND_DOCUMENT},
};

/* In an outline 9 stands for a digit, f for a hexadecimal one, and T for itself or a space. */
static bool
starts_like(Bytes text, const char *outline)
{
	if (text.len < strlen(outline))
		return false;
	for (const char *c = text.data; *outline; outline++, c++)
		if (*outline == '9'	  ? !text_is_digit(*c)
			: *outline == 'f' ? !text_hex_digits[(uint8) *c]
			: *outline == 'T' ? *c != 'T' && *c != ' '
							  : *c != *outline)
			return false;
	return true;
}

static bool
looks_like(Bytes text, const char *outline)
{
	return text.len == strlen(outline) && starts_like(text, outline);
}

static uint32
kind_of_text(Bytes text)
{
	static const char minute[] = "9999-99-99T99:99";

	if (looks_like(text, "ffffffff-ffff-ffff-ffff-ffffffffffff"))
		return KIND_UUID;
	if (looks_like(text, "9999-99-99"))
		return KIND_DATE;
	if (!starts_like(text, minute))
		return KIND_TEXT;
	for (size_t i = strlen(minute); i < text.len; i++)
		if (!text_is_digit(text.data[i]) && !strchr(":.,", text.data[i]))
			return KIND_INSTANT;
	return KIND_LOCAL_TIME;
}

static bool
is_digits(Bytes text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!text_is_digit(text.data[i]) && (i > 0 || text.data[i] != '-'))
			return false;
	return text.len > 0 && text_is_digit(text.data[text.len - 1]);
}

static uint32
kind_of_value(const Value *value)
{
	int64 whole;

	if (value->unit > UNIT_UNKNOWN && value->kind > VALUE_NULL && !value_is_container(value))
		return kinds_of_units[value->unit];
	switch (value->kind)
	{
		case VALUE_BOOLEAN:
			return KIND_BOOLEAN;
		case VALUE_INTEGER:
			return KIND_WHOLE;
		case VALUE_FLOAT:
			return KIND_FLOAT;
		case VALUE_BYTES:
			return KIND_BYTES;
		case VALUE_NUMBER:
			return is_digits(text_unescape(value)) && convert_scale_number(value, 1, 0, &whole)
					   ? KIND_WHOLE
					   : KIND_DECIMAL;
		case VALUE_STRING:
			return kind_of_text(text_unescape(value));
		case VALUE_ARRAY:
			return KIND_ARRAY;
		case VALUE_OBJECT:
			return KIND_OBJECT;
		default:
			return 0;
	}
}

Shape *
shape_create(void)
{
	Shape *root = palloc0(sizeof(Shape));

	return root->root = root;
}

static bool
has_room_for(const Shape *object, Bytes key)
{
	if (object->depth == 0)
		return list_length(object->members) < SHAPE_MAX_COLUMNS;
	return object->depth < SHAPE_MAX_DEPTH && list_length(object->members) < MAX_INNER_KEYS &&
		   object->root->size < MAX_SHAPES && !is_digits(key) && kind_of_text(key) == KIND_TEXT;
}

/* NULL if the object is a map, or has just turned out to be one. */
static Shape *
find_member(Shape *object, const Value *name)
{
	Bytes key = text_unescape(name);
	int count = list_length(object->members);
	MemoryContext caller;
	Shape *member;

	CHECK_FOR_INTERRUPTS();
	if (object->own.declared & KIND_DOCUMENT)
		return NULL;
	for (int tried = 0; tried < count; tried++)
	{
		object->next %= count;
		member = list_nth(object->members, object->next++);
		if (text_equal(member->key, key))
			return member;
	}
	if (!has_room_for(object, key))
	{
		object->own.declared |= KIND_DOCUMENT;
		return NULL;
	}

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(object));
	member = palloc(sizeof(Shape) + key.len);
	*member = (Shape) {.root = object->root, .depth = object->depth + 1};
	member->key = (Bytes) {memcpy(member + 1, key.data, key.len), key.len};
	object->members = lappend(object->members, member);
	object->root->size++;
	MemoryContextSwitchTo(caller);
	return member;
}

static uint32
kinds_of_avro_type(const AvroType *type)
{
	uint32 kinds = 0;

	if (type->kind != AVRO_UNION)
		return type->unit != UNIT_NONE ? kinds_of_units[type->unit] : kinds_of_avro[type->kind];
	for (int i = 0; i < type->count; i++)
		kinds |= kinds_of_avro_type(type->parts[i]);
	return kinds;
}

static bool
is_new_record(Shape *shape, const AvroType *record)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(shape));
	int known = list_length(shape->records);

	shape->records = list_append_unique_oid(shape->records, (Oid) record->serial);
	MemoryContextSwitchTo(caller);
	return list_length(shape->records) > known;
}

static void
add_avro_type(Shape *shape, const AvroType *type)
{
	uint32 kinds = kinds_of_avro_type(type);
	Shape *member;

	shape->own.declared |= kinds;
	if (type->kind == AVRO_UNION)
		for (int i = 0; i < type->count; i++)
			add_avro_type(shape, type->parts[i]);
	else if (kinds == KIND_ARRAY)
		shape->elements.declared |= kinds_of_avro_type(type->parts[0]);
	else if (kinds == KIND_OBJECT && is_new_record(shape, type))
		for (int i = 0; i < type->count && (member = find_member(shape, &type->names[i])); i++)
			add_avro_type(member, type->parts[i]);
}

static uint32
kind_of_connect_schema(const Value *schema)
{
	Value meaning = {0};
	Value name;

	if (schema->kind != VALUE_OBJECT)
		return 0;
	name = parts_find(schema, "name");
	if (name.kind == VALUE_STRING)
		(void) connect_find_unit(text_unescape(&name), &meaning);
	if (meaning.unit != UNIT_NONE)
		return kinds_of_units[meaning.unit];
	name = parts_find(schema, "type");
	for (size_t i = 0; i < lengthof(kinds_of_connect); i++)
		if (text_is(&name, kinds_of_connect[i].name))
			return kinds_of_connect[i].kind;
	return 0;
}

void
shape_add_connect_schema(Shape *shape, const Value *schema)
{
	uint32 kind = kind_of_connect_schema(schema);
	Value field = {0};
	Value inner;
	Parts parts;

	shape->own.declared |= kind;
	if (kind != KIND_ARRAY && kind != KIND_OBJECT)
		return;
	inner = parts_find(schema, kind == KIND_ARRAY ? "items" : "fields");
	if (kind == KIND_ARRAY)
		shape->elements.declared |= kind_of_connect_schema(&inner);
	else if (inner.kind == VALUE_ARRAY)
		for (parts_open(&parts, &inner); parts_next_element(&parts, &field);)
		{
			Value name = field.kind == VALUE_OBJECT ? parts_find(&field, "field") : (Value) {0};
			Shape *member = name.kind == VALUE_STRING ? find_member(shape, &name) : NULL;

			if (member != NULL)
				shape_add_connect_schema(member, &field);
		}
}

/* What Debezium puts where it has no value says nothing about the column. */
static bool
is_filler(const Value *field, char operation)
{
	return operation != '\0' &&
		   (debezium_is_placeholder(field) || (debezium_removes(operation) && text_is(field, "")));
}

static void
add_value(Shape *shape, const Value *value, char operation)
{
	Value key = {0};
	Value part = {0};
	Shape *member;
	Parts parts;

	shape->own.seen |= kind_of_value(value);
	if (!value_is_container(value))
		return;
	parts_open(&parts, value);
	if (value->kind == VALUE_ARRAY)
		while (parts_next_element(&parts, &part))
		{
			CHECK_FOR_INTERRUPTS();
			shape->elements.seen |= kind_of_value(&part);
		}
	else
		while (parts_next_pair(&parts, &key, &part) && (member = find_member(shape, &key)))
			if (!is_filler(&part, operation))
				add_value(member, &part, '\0');
}

void
shape_add_row(Shape *root, const Value *row, char operation)
{
	if (value_is_avro_container(row))
		add_avro_type(root, row->avro_type);
	add_value(root, row, operation);
}

/* A schema that says only "string" leaves it to the values whether they are times or UUIDs. */
static uint32
weigh(Evidence evidence)
{
	if (evidence.declared == KIND_TEXT && (evidence.seen & KINDS_OF_STRING))
		return evidence.seen;
	return evidence.declared ? evidence.declared : evidence.seen;
}

bool
shape_has_fixed_keys(const Shape *shape)
{
	return weigh(shape->own) == KIND_OBJECT && shape->members != NIL;
}

static Oid
type_for(uint32 kinds)
{
	for (size_t i = 0; kinds != 0 && i < lengthof(types); i++)
		if ((kinds & ~types[i].takes) == 0)
			return types[i].type;
	return JSONBOID;
}

Oid
shape_type(const Shape *shape)
{
	uint32 kinds = weigh(shape->own);
	Oid element = type_for(weigh(shape->elements));

	/* What has always been null is most often a string, and text takes anything else too. */
	if (kinds == 0)
		return TEXTOID;
	return kinds == KIND_ARRAY && element != JSONBOID ? get_array_type(element) : type_for(kinds);
}

Oid
shape_wider_type(Oid type)
{
	if (type == TEXTOID)
		return InvalidOid;
	if (type == TEXTARRAYOID)
		return JSONBOID;
	return type_is_array(type) ? TEXTARRAYOID : TEXTOID;
}
