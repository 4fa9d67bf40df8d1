/*
 * Avro schemas, from JSON to types.
 *
 * Only what decides how bytes are read is checked.  Defaults, aliases, orders and the spelling of
 * names play no part, so a schema that some registry accepted is not refused for them.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "base/tree.h"
#include "decode/avro_schema.h"
#include "decode/connect.h"
#include "decode/reject.h"
#include "decode/text.h"

#define ANY_SIZE 0

/* Full names repeat their namespace, so the length of the text does not bound them. */
#define MAX_NAMES_BYTES ((Size) 64 * 1024 * 1024)

typedef struct Compiler
{
	MemoryContext context; /* of the types; the current one is for what is needed only now */
	HTAB *named;
	char *problem;
} Compiler;

typedef struct NamedType
{
	const char *name;
	const AvroType *type;
} NamedType;

static const char *const primitives[] = {
	[AVRO_NULL] = "null",	[AVRO_BOOLEAN] = "boolean", [AVRO_INT] = "int",
	[AVRO_LONG] = "long",	[AVRO_FLOAT] = "float",		[AVRO_DOUBLE] = "double",
	[AVRO_BYTES] = "bytes", [AVRO_STRING] = "string",
};

/* On any other type a logical type is ignored, as the specification says. */
static const struct
{
	const char *name;
	AvroKind kind;
	int size;
	Unit unit;
	int16 scale;
} logical_types[] = {
	{"decimal", AVRO_BYTES, ANY_SIZE, UNIT_DECIMAL, 0},
	{"decimal", AVRO_FIXED, ANY_SIZE, UNIT_DECIMAL, 0},
	{"big-decimal", AVRO_BYTES, ANY_SIZE, UNIT_DECIMAL, SCALE_IN_VALUE},
	{"uuid", AVRO_FIXED, 16, UNIT_UUID, 0},
	{"duration", AVRO_FIXED, 12, UNIT_CALENDAR_SPAN, 0},
	{"date", AVRO_INT, ANY_SIZE, UNIT_DAYS, 0},
	{"time-millis", AVRO_INT, ANY_SIZE, UNIT_TIME_OF_DAY, 3},
	{"time-micros", AVRO_LONG, ANY_SIZE, UNIT_TIME_OF_DAY, 6},
	{"timestamp-millis", AVRO_LONG, ANY_SIZE, UNIT_INSTANT, 3},
	{"timestamp-micros", AVRO_LONG, ANY_SIZE, UNIT_INSTANT, 6},
	{"timestamp-nanos", AVRO_LONG, ANY_SIZE, UNIT_INSTANT, 9},
	{"local-timestamp-millis", AVRO_LONG, ANY_SIZE, UNIT_LOCAL_TIME, 3},
	{"local-timestamp-micros", AVRO_LONG, ANY_SIZE, UNIT_LOCAL_TIME, 6},
	{"local-timestamp-nanos", AVRO_LONG, ANY_SIZE, UNIT_LOCAL_TIME, 9},
};

static uint64 records_compiled;

static const AvroType *compile(Compiler *compiler, const Tree *node, const char *space, int depth);

static uint32
hash_name(const void *key, Size size)
{
	const char *name = *(const char *const *) key;

	return hash_bytes((const unsigned char *) name, (int) strlen(name));
}

static int
compare_names(const void *a, const void *b, Size size)
{
	return strcmp(*(const char *const *) a, *(const char *const *) b);
}

static AvroType *
fail(Compiler *compiler, const char *problem, const char *name)
{
	compiler->problem = name ? psprintf("\"%s\" %s", reject_show_bytes(name, strlen(name)), problem)
							 : pstrdup(problem);
	return NULL;
}

static const char *
string_member(const Tree *object, const char *key)
{
	return tree_string(tree_member(object, key));
}

static AvroType *
new_type(Compiler *compiler, AvroKind kind)
{
	AvroType *type = MemoryContextAllocZero(compiler->context, sizeof(AvroType));

	type->kind = kind;
	return type;
}

static void
make_room_for_parts(Compiler *compiler, AvroType *type, int count)
{
	type->count = count;
	type->parts = MemoryContextAlloc(compiler->context, count * sizeof(AvroType *));
}

static bool
set_name(Compiler *compiler, AvroType *type, int index, const char *name)
{
	if (name == NULL)
		return false;
	if (index == 0)
		type->names = MemoryContextAlloc(compiler->context, type->count * sizeof(Value));
	type->names[index] =
		value_from_bytes(VALUE_STRING, MemoryContextStrdup(compiler->context, name), strlen(name));
	if (text_is_plain(name, strlen(name)))
		type->names[index].flags = VALUE_PLAIN;
	return true;
}

static const char *
full_name(const char *name, const char *space)
{
	if (name[0] == '.')
		return name + 1;
	return strchr(name, '.') || space[0] == '\0' ? name : psprintf("%s.%s", space, name);
}

static AvroType *
compile_primitive(Compiler *compiler, const char *name)
{
	for (size_t kind = 0; kind < lengthof(primitives); kind++)
		if (strcmp(name, primitives[kind]) == 0)
			return new_type(compiler, kind);
	return NULL;
}

static const AvroType *
find_named(Compiler *compiler, const char *name, const char *space)
{
	const char *full = full_name(name, space);
	const NamedType *found = hash_search(compiler->named, &full, HASH_FIND, NULL);

	/* Java's library writes a type that has no namespace so, even inside one. */
	if (found == NULL)
		found = hash_search(compiler->named, &name, HASH_FIND, NULL);
	return found ? found->type : fail(compiler, "is not a type that it defines", name);
}

static AvroType *
compile_fields(Compiler *compiler, AvroType *record, const Tree *fields, const char *name,
			   int depth)
{
	const char *dot = strrchr(name, '.');
	const char *space = pnstrdup(name, dot ? dot - name : 0);

	if (!tree_is_array(fields))
		return fail(compiler, "has no fields", name);
	record->serial = ++records_compiled;
	make_room_for_parts(compiler, record, tree_length(fields));
	for (int i = 0; i < record->count; i++)
	{
		const Tree *field = tree_element(fields, i);

		if (!set_name(compiler, record, i, string_member(field, "name")))
			return fail(compiler, "has a field with no name", name);
		record->parts[i] = compile(compiler, tree_member(field, "type"), space, depth + 1);
		if (record->parts[i] == NULL)
			return NULL;
	}
	return record;
}

static AvroType *
compile_named(Compiler *compiler, AvroKind kind, const Tree *node, const char *space, int depth)
{
	const char *name = string_member(node, "name");
	const char *own_space = string_member(node, "namespace");
	const Tree *symbols = tree_member(node, "symbols");
	AvroType *type = new_type(compiler, kind);

	if (name == NULL)
		return fail(compiler, "a record, enum or fixed has no name", NULL);
	name = full_name(name, own_space ? own_space : space);
	((NamedType *) hash_search(compiler->named, &name, HASH_ENTER, NULL))->type = type;

	if (kind == AVRO_RECORD)
		return compile_fields(compiler, type, tree_member(node, "fields"), name, depth);
	if (kind == AVRO_FIXED)
		return tree_integer(tree_member(node, "size"), &type->count) && type->count >= 0
				   ? type
				   : fail(compiler, "has no size", name);

	type->count = tree_length(symbols);
	for (int i = 0; i < type->count; i++)
		if (!set_name(compiler, type, i, tree_string(tree_element(symbols, i))))
			return fail(compiler, "has a symbol that is not a string", name);
	return type;
}

static AvroType *
compile_collection(Compiler *compiler, AvroKind kind, const Tree *part, const char *space,
				   int depth)
{
	AvroType *type = new_type(compiler, kind);

	make_room_for_parts(compiler, type, 1);
	type->parts[0] = compile(compiler, part, space, depth + 1);
	return type->parts[0] ? type : NULL;
}

static AvroType *
compile_union(Compiler *compiler, const Tree *branches, const char *space, int depth)
{
	AvroType *type = new_type(compiler, AVRO_UNION);

	make_room_for_parts(compiler, type, tree_length(branches));
	for (int i = 0; i < type->count; i++)
	{
		type->parts[i] = compile(compiler, tree_element(branches, i), space, depth + 1);
		if (type->parts[i] == NULL)
			return NULL;
		if (type->parts[i]->kind == AVRO_UNION)
			return fail(compiler, "a union is directly inside another", NULL);
	}
	return type;
}

static int16
read_scale(const Tree *scale)
{
	int result = 0;

	if (scale && (!tree_integer(scale, &result) || result < -MAX_SCALE || result > MAX_SCALE))
		return SCALE_UNKNOWN;
	return (int16) result;
}

static void
find_unit(AvroType *type, const Tree *node)
{
	const char *logical = string_member(node, "logicalType");
	const char *connect_name = string_member(node, "connect.name");
	const Tree *parameters = tree_member(node, "connect.parameters");

	for (size_t i = 0; logical && i < lengthof(logical_types); i++)
	{
		if (strcmp(logical, logical_types[i].name) != 0 || type->kind != logical_types[i].kind ||
			(logical_types[i].size != ANY_SIZE && type->count != logical_types[i].size))
			continue;
		type->unit = logical_types[i].unit;
		type->scale = logical_types[i].scale;
		if (strcmp(logical, "decimal") == 0)
			type->scale = read_scale(tree_member(node, "scale"));
		return;
	}
	if (connect_name && (type->kind < AVRO_ENUM || type->kind == AVRO_RECORD))
	{
		Value meaning = {0};
		const char *parameter = connect_find_unit(text_bytes(connect_name), &meaning);
		const char *text = parameter ? string_member(parameters, parameter) : NULL;

		if ((type->kind == AVRO_RECORD) != (meaning.unit == UNIT_VARIABLE_DECIMAL))
			return;
		type->unit = meaning.unit;
		type->scale = text ? text_to_scale(text_bytes(text)) : meaning.scale;
	}
}

static const AvroType *
compile(Compiler *compiler, const Tree *node, const char *space, int depth)
{
	const Tree *inner = tree_member(node, "type");
	const char *name = tree_string(inner ? inner : node);
	AvroType *type;

	CHECK_FOR_INTERRUPTS();
	if (depth > MAX_NESTING || stack_is_too_deep())
		return fail(compiler, "it is nested too deeply", NULL);
	if (MemoryContextMemAllocated(CurrentMemoryContext, false) > MAX_NAMES_BYTES)
		return fail(compiler, "its names are too long", NULL);
	if (tree_is_array(node))
		return compile_union(compiler, node, space, depth);
	if (name == NULL)
		return inner ? compile(compiler, inner, space, depth + 1)
					 : fail(compiler, "a type is missing", NULL);

	if (inner && (strcmp(name, "record") == 0 || strcmp(name, "error") == 0))
		type = compile_named(compiler, AVRO_RECORD, node, space, depth);
	else if (inner && strcmp(name, "enum") == 0)
		type = compile_named(compiler, AVRO_ENUM, node, space, depth);
	else if (inner && strcmp(name, "fixed") == 0)
		type = compile_named(compiler, AVRO_FIXED, node, space, depth);
	else if (inner && strcmp(name, "array") == 0)
		type = compile_collection(compiler, AVRO_ARRAY, tree_member(node, "items"), space, depth);
	else if (inner && strcmp(name, "map") == 0)
		type = compile_collection(compiler, AVRO_MAP, tree_member(node, "values"), space, depth);
	else if ((type = compile_primitive(compiler, name)) == NULL)
		return find_named(compiler, name, space);

	if (type)
		find_unit(type, node);
	return type;
}

const AvroType *
avro_schema_compile(List *texts, char **problem)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "event_ingest schema text",
												  ALLOCSET_DEFAULT_SIZES);
	Compiler compiler = {.context = MemoryContextSwitchTo(scratch)};
	HASHCTL names = {.keysize = sizeof(char *),
					 .entrysize = sizeof(NamedType),
					 .hash = hash_name,
					 .match = compare_names,
					 .hcxt = scratch};
	const AvroType *type = NULL;
	ListCell *cell;

	compiler.named = hash_create("event_ingest Avro names", 16, &names,
								 HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	foreach (cell, texts)
	{
		const char *text = lfirst(cell);
		const Tree *root = tree_parse(text_bytes(text), &compiler.problem);

		type = root ? compile(&compiler, root, "", 0) : NULL;
		if (type == NULL)
			break;
	}
	MemoryContextSwitchTo(compiler.context);
	if (compiler.problem)
		*problem = pstrdup(compiler.problem);
	MemoryContextDelete(scratch);
	return type;
}
