/*
 * From a message's bytes to filled trees: framing, the format's walker, the envelope, the rows.
 */
#include "postgres.h"

#include "base/options.h"
#include "decode/payload.h"
#include "decode/reject.h"
#include "decode/text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define MAX_LISTED_KEYS 12

static const char *const formats[] = {"json", "avro", NULL};
static const char *const envelopes[] = {"connect", "debezium", NULL};

const char *
payload_choice(List *options, const char *name, const char *const *values)
{
	const char *value = options_find(options, name);
	StringInfoData valid;

	if (value == NULL)
		return NULL;
	for (int i = 0; values[i]; i++)
		if (strcmp(value, values[i]) == 0)
			return value;

	initStringInfo(&valid);
	for (int i = 0; values[i]; i++)
		appendStringInfo(&valid, "%s'%s'", i > 0 ? ", " : "", values[i]);
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid value for option \"%s\": \"%s\"", name, value),
			errhint("Valid values are: %s.", valid.data));
}

static bool
format_is_avro(List *options)
{
	const char *format = options_find(options, "format");

	if (format && pg_strcasecmp(format, "protobuf") == 0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("Protobuf is not supported"),
			errhint(
				"Publish the events as JSON or Avro, or keep their bytes in a bytea column with metadata 'raw'."));
	payload_choice(options, "format", formats);
	return format && strcmp(format, "avro") == 0;
}

void
payload_init(Payload *payload, List *options)
{
	const char *envelope = payload_choice(options, "envelope", envelopes);
	const char *rows = options_find(options, "rows");

	*payload = (Payload) {.key.root = member_create_root(),
						  .value.root = member_create_root(),
						  .is_avro = format_is_avro(options)};
	payload->row = payload->value.root;

	if (envelope && strcmp(envelope, "debezium") == 0)
	{
		if (rows)
			ereport(
				ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
				errmsg("a table cannot have both option \"rows\" and envelope 'debezium'"),
				errhint(
					"A change event is one row. Read its array into a column, and unnest that."));
		payload->debezium = debezium_create(payload->value.root);
		payload->row = payload->debezium->row;
	}
	if (envelope)
	{
		Unit without_schema = payload->debezium ? UNIT_UNKNOWN : UNIT_NONE;

		payload->key.connect = connect_create(payload->key.root, without_schema);
		payload->value.connect = connect_create(payload->value.root, without_schema);
	}
	if (rows)
	{
		payload->rows = path_compile("rows", rows, payload->value.root, payload->value.root, true);
		payload->row = path_end(&payload->rows)->each = member_create_root();
		payload->has_rows = payload->value.wanted = true;
	}
}

void
payload_open_registry(Payload *payload, Oid server, Oid user)
{
	if (payload->is_avro && payload->value.wanted)
		payload->value.schemas = schemas_open(server, user, false);
	if (payload->is_avro && payload->key.wanted)
		payload->key.schemas = schemas_open(server, user, true);
}

void
payload_foresee(Payload *payload, const Message *message)
{
	if (payload->value.schemas && message->value.data)
		schemas_foresee(payload->value.schemas, message);
	if (payload->key.schemas && message->key.data)
		schemas_foresee(payload->key.schemas, message);
}

/* The length of what precedes the JSON: a schema's id or GUID, and a byte order mark. */
static size_t
prefix_length(Bytes bytes)
{
	size_t length = 0;

	if (bytes.len > 5 && bytes.data[0] == 0)
		length = 5;
	else if (bytes.len > 17 && bytes.data[0] == 1)
		length = 17;
	if (bytes.len >= length + 3 && memcmp(bytes.data + length, BYTE_ORDER_MARK, 3) == 0)
		length += 3;
	return length;
}

/* Returns whether the document was in Kafka Connect's wrapper. */
static bool
walk_json(Document *document, Bytes bytes, const char *what)
{
	if (document->connect)
		return connect_walk(document->connect, bytes, prefix_length(bytes), what);
	json_walk(bytes, prefix_length(bytes), what, document->root);
	return false;
}

/* Returns whether the document was framed as Avro. */
static bool
walk_avro(Document *document, const Message *message, Bytes bytes, const char *what)
{
	size_t start;
	const AvroType *type = schemas_find(document->schemas, message, &start);

	if (type)
		avro_walk(type, bytes, start, what, document->root);
	return type != NULL;
}

/* Keys have a serializer of their own, so beside any value one may be JSON, wrapped or not. */
void
payload_read_key(Payload *payload, const Message *message)
{
	Document *key = &payload->key;

	if (!key->wanted)
		return;
	if (message->key.data == NULL)
	{
		key->root->value.kind = VALUE_MISSING;
		return;
	}
	if (key->schemas)
	{
		if (walk_avro(key, message, message->key, "key"))
			return;
		member_set_units(key->root, UNIT_NONE);
		if (key->connect)
			connect_forget_schema(key->connect);
	}
	walk_json(key, message->key, "key");
}

static void
require_object(const Payload *payload, const Member *root)
{
	const char *hint = NULL;

	if (likely(root->value.kind == VALUE_OBJECT || root->keys == NULL))
		return;
	if (root->value.kind == VALUE_ARRAY && !payload->has_rows && !payload->debezium)
		hint = "Set the table's option rows to '$[*]' to make a row of each element.";
	else if (root->value.kind == VALUE_STRING && root->value.len > 0 && root->value.data[0] == '{')
		hint =
			"The producer has encoded its JSON twice. Read it into a text column with path '$', and pass that to event_ingest.decode().";
	reject_value(&root->value, ERRCODE_DATA_EXCEPTION,
				 "is not an object, and the table looks for keys in it", hint);
}

static void __attribute__((noreturn, cold))
reject_unframed(Bytes bytes)
{
	Value value = value_from_bytes(VALUE_BYTES, bytes.data, bytes.len);

	reject_value(
		&value, ERRCODE_INVALID_BINARY_REPRESENTATION,
		"has no schema's id, before it or in the header __value_schema_id",
		"Publish it with a Schema Registry serializer. If it is JSON, drop the table's option format.");
}

bool
payload_read_value(Payload *payload, const Message *message)
{
	Document *value = &payload->value;
	bool is_enveloped = value->connect != NULL;

	payload->operation = '\0';
	if (message->value.data == NULL)
		return false;
	if (!value->wanted)
		return true;

	if (value->schemas)
	{
		if (unlikely(!walk_avro(value, message, message->value, "value")))
			reject_unframed(message->value);
	}
	else if (!walk_json(value, message->value, "value") && is_enveloped && !payload->debezium)
		reject_value(&value->root->value, ERRCODE_DATA_EXCEPTION,
					 "does not have Kafka Connect's \"schema\" and \"payload\"",
					 "Drop the table's option envelope if the producer has schemas.enable=false.");

	if (is_enveloped && value->root->value.kind == VALUE_NULL)
		return false;
	require_object(payload, value->root);
	if (payload->debezium)
		payload->operation = debezium_read_row(payload->debezium);
	return true;
}

static char *
describe_keys(const Value *object)
{
	StringInfoData list;
	Parts parts;
	Value key = {0};
	Value value = {0};
	int count = 0;

	if (object->kind != VALUE_OBJECT)
		return psprintf("It is %s.", reject_show_value(object));

	initStringInfo(&list);
	parts_open(&parts, object);
	while (count <= MAX_LISTED_KEYS && parts_next_pair(&parts, &key, &value))
	{
		appendStringInfoString(&list, count > 0 ? ", " : "Its keys are ");
		appendStringInfoString(&list,
							   count++ < MAX_LISTED_KEYS ? reject_show_value(&key) : "and more");
	}
	return count > 0 ? psprintf("%s.", list.data) : pstrdup("It has no keys.");
}

bool
payload_open_rows(Payload *payload)
{
	const Value *array = path_follow(&payload->rows);

	/* Some languages write an empty list as null. */
	if (array == NULL || (array->kind == VALUE_NULL && payload->rows.length > 0))
		return false;
	if (array->kind == VALUE_MISSING)
		reject(ERRCODE_DATA_EXCEPTION,
			   errdetail("The message does not have the array that the option rows names. %s",
						 describe_keys(&payload->value.root->value)),
			   errhint("Correct the table's option rows."));
	if (array->kind != VALUE_ARRAY)
		reject_value(array, ERRCODE_DATA_EXCEPTION,
					 "is not an array, and the option rows looks for one there",
					 "Correct the table's option rows.");
	parts_open(&payload->elements, array);
	return true;
}

bool
payload_next_row(Payload *payload)
{
	if (!parts_walk_next_element(&payload->elements, payload->row))
		return false;
	require_object(payload, payload->row);
	return true;
}

void
payload_reject_unknown_row(const Payload *payload)
{
	char *keys = describe_keys(&payload->row->value);
	const char *hint = "Name the columns after the keys, or give them the option path.";

	if (strstr(keys, "\"schema\"") && strstr(keys, "\"payload\""))
		hint = "Set the table's option envelope to 'connect', or to 'debezium' for change events.";
	else if (strstr(keys, "\"after\"") && strstr(keys, "\"op\""))
		hint = "Set the table's option envelope to 'debezium'.";
	reject(ERRCODE_DATA_EXCEPTION,
		   errdetail("No column finds its key in %s. %s",
					 payload->has_rows ? "one of the message's rows" : "the message", keys),
		   errhint("%s", hint));
}
