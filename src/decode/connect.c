/*
 * Kafka Connect's JSON wrapper: moves the root to the payload, and takes units from the schema.
 *
 * Every message repeats its schema, so it is not parsed again, and the units stay in the tree,
 * until one brings other bytes.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"

#include "decode/connect.h"
#include "decode/json.h"
#include "decode/text.h"

static const struct
{
	const char *name;
	Unit unit;
	int16 scale;
	const char *scale_parameter;
} logical_types[] = {
	{"org.apache.kafka.connect.data.Decimal", UNIT_DECIMAL, SCALE_UNKNOWN, "scale"},
	{"org.apache.kafka.connect.data.Date", UNIT_DAYS, 0},
	{"org.apache.kafka.connect.data.Time", UNIT_TIME_OF_DAY, 3},
	{"org.apache.kafka.connect.data.Timestamp", UNIT_INSTANT, 3},
	{"io.debezium.time.Date", UNIT_DAYS, 0},
	{"io.debezium.time.Time", UNIT_TIME_OF_DAY, 3},
	{"io.debezium.time.MicroTime", UNIT_TIME_OF_DAY, 6},
	{"io.debezium.time.NanoTime", UNIT_TIME_OF_DAY, 9},
	{"io.debezium.time.Timestamp", UNIT_LOCAL_TIME, 3},
	{"io.debezium.time.MicroTimestamp", UNIT_LOCAL_TIME, 6},
	{"io.debezium.time.NanoTimestamp", UNIT_LOCAL_TIME, 9},
	{"io.debezium.time.MicroDuration", UNIT_DURATION, 6},
	{"io.debezium.time.NanoDuration", UNIT_DURATION, 9},
	{"io.debezium.time.IsoDate", UNIT_LOCAL_TEXT},
	{"io.debezium.time.IsoTime", UNIT_LOCAL_TEXT},
	{"io.debezium.time.IsoTimestamp", UNIT_LOCAL_TEXT},
	{"io.debezium.data.VariableScaleDecimal", UNIT_VARIABLE_DECIMAL},
	{"io.debezium.data.Json", UNIT_JSON},
	{"io.debezium.data.Bits", UNIT_BITS, SCALE_UNKNOWN, "length"},
};

/* What matters of one level of a schema.  Any of it may be missing, or of the wrong kind. */
typedef struct Schema
{
	Value field; /* its name in the struct that holds it */
	Value name;
	Value parameters;
	Value fields; /* of a struct */
	Value items;  /* of an array */
	Value values; /* of a map */
} Schema;

struct Connect
{
	Member *root;
	Unit without_schema;
	Member *wrapper;
	Member *schema;
	Member *payload;
	StringInfoData applied; /* the schema that the tree has its units from */
	bool applied_fully;
};

const char *
connect_find_unit(Bytes name, Value *value)
{
	for (size_t i = 0; i < lengthof(logical_types); i++)
	{
		if (!text_equal(name, text_bytes(logical_types[i].name)))
			continue;
		value->unit = logical_types[i].unit;
		value->scale = logical_types[i].scale;
		return logical_types[i].scale_parameter;
	}
	return NULL;
}

Connect *
connect_create(Member *root, Unit without_schema)
{
	Connect *connect = palloc0(sizeof(Connect));

	connect->root = root;
	connect->without_schema = without_schema;
	connect->wrapper = member_create_root();
	connect->schema = member_add_key(connect->wrapper, text_bytes("schema"));
	connect->payload = member_add_key(connect->wrapper, text_bytes("payload"));
	initStringInfo(&connect->applied);
	return connect;
}

static Schema
read_schema(const Value *object)
{
	Schema schema = {0};
	JsonReader reader;
	Value key = {0};
	Value value = {0};

	if (object->kind != VALUE_OBJECT)
		return schema;
	for (json_open(&reader, object); json_next_pair(&reader, &key, &value);)
	{
		if (text_is(&key, "field"))
			schema.field = value;
		else if (text_is(&key, "name"))
			schema.name = value;
		else if (text_is(&key, "parameters"))
			schema.parameters = value;
		else if (text_is(&key, "fields"))
			schema.fields = value;
		else if (text_is(&key, "items"))
			schema.items = value;
		else if (text_is(&key, "values"))
			schema.values = value;
	}
	return schema;
}

static int16
read_scale(const Value *parameters, const char *name)
{
	JsonReader reader;
	Value key = {0};
	Value value = {0};

	if (parameters->kind != VALUE_OBJECT)
		return SCALE_UNKNOWN;
	for (json_open(&reader, parameters); json_next_pair(&reader, &key, &value);)
		if (text_is(&key, name))
			return text_to_scale(text_unescape(&value));
	return SCALE_UNKNOWN;
}

/* An array has the unit of its innermost elements, as far down as an array column can reach. */
static void
apply_unit(Schema schema, Value *value)
{
	const char *parameter = NULL;

	for (int depth = 0; depth < 6 && schema.items.kind == VALUE_OBJECT; depth++)
		schema = read_schema(&schema.items);

	if (schema.name.kind == VALUE_STRING)
		parameter = connect_find_unit(text_unescape(&schema.name), value);
	if (parameter)
		value->scale = read_scale(&schema.parameters, parameter);
}

static void
apply_schema(const Schema *schema, Member *member)
{
	Schema inner;

	if (member == NULL)
		return;
	check_stack_depth();
	apply_unit(*schema, &member->value);
	if (schema->fields.kind == VALUE_ARRAY)
		apply_schema(schema, member->each);

	if (schema->items.kind == VALUE_OBJECT)
	{
		inner = read_schema(&schema->items);
		apply_schema(&inner, member->each);
		for (Member *child = member->indexes; child; child = child->sibling)
			apply_schema(&inner, child);
	}
	else if (schema->values.kind == VALUE_OBJECT)
	{
		inner = read_schema(&schema->values);
		for (Member *child = member->keys; child; child = child->sibling)
			apply_schema(&inner, child);
	}
	else if (schema->fields.kind == VALUE_ARRAY && member->keys)
	{
		JsonReader reader;
		Value field = {0};

		for (json_open(&reader, &schema->fields); json_next_element(&reader, &field);)
		{
			KeyMatch match;

			inner = read_schema(&field);
			if (inner.field.kind != VALUE_STRING)
				continue;
			match = member_match(member, &inner.field);
			apply_schema(&inner, match.exact);
			apply_schema(&inner, match.loose);
		}
	}
}

static void
use_schema(Connect *connect, const Value *value)
{
	Bytes text = {value->data, value->len};
	Schema schema;

	if (connect->applied_fully &&
		text_equal(text, (Bytes) {connect->applied.data, connect->applied.len}))
		return;

	connect->applied_fully = false;
	connect->schema->familiar.len = 0;
	member_set_units(connect->root,
					 value->kind == VALUE_OBJECT ? UNIT_NONE : connect->without_schema);
	schema = read_schema(value);
	apply_schema(&schema, connect->root);
	resetStringInfo(&connect->applied);
	appendBinaryStringInfo(&connect->applied, value->data, value->len);
	connect->applied_fully = true;
	if (value->kind == VALUE_OBJECT)
		connect->schema->familiar = (Bytes) {connect->applied.data, connect->applied.len};
}

void
connect_forget_schema(Connect *connect)
{
	connect->applied_fully = false;
}

bool
connect_walk(Connect *connect, Bytes bytes, size_t start, const char *what)
{
	static const Value no_schema = {.kind = VALUE_NULL, .data = ""};
	const Value *document = &connect->wrapper->value;
	const Value *schema = &connect->schema->value;
	const Value *payload = &connect->payload->value;
	bool wrapped;

	json_walk(bytes, start, what, connect->wrapper);
	wrapped = document->kind == VALUE_OBJECT && payload->kind != VALUE_MISSING &&
			  (schema->kind == VALUE_OBJECT || schema->kind == VALUE_NULL);
	use_schema(connect, wrapped ? schema : &no_schema);
	json_walk_value(wrapped ? payload : document, connect->root);
	return wrapped;
}
