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

static const char *const formats[] = {"json", NULL};
static const char *const envelopes[] = {"connect", NULL};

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

void
payload_init(Payload *payload, List *options)
{
	const char *rows = options_find(options, "rows");

	*payload = (Payload) {.key.root = member_create_root(), .value.root = member_create_root()};
	payload->row = payload->value.root;

	payload_choice(options, "format", formats);
	if (payload_choice(options, "envelope", envelopes))
	{
		payload->key.connect = connect_create(payload->key.root);
		payload->value.connect = connect_create(payload->value.root);
	}
	if (rows)
	{
		payload->rows = path_compile("rows", rows, payload->value.root, payload->value.root, true);
		payload->row = path_end(&payload->rows)->each = member_create_root();
		payload->has_rows = payload->value.wanted = true;
	}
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
walk(Document *document, Bytes bytes, const char *what)
{
	if (document->connect)
		return connect_walk(document->connect, bytes, prefix_length(bytes), what);
	json_walk(bytes, prefix_length(bytes), what, document->root);
	return false;
}

/* Kafka Connect has a converter for keys and one for values, so a key may come unwrapped. */
void
payload_read_key(Payload *payload, const Message *message)
{
	if (!payload->key.wanted)
		return;
	if (message->key.data)
		walk(&payload->key, message->key, "key");
	else
		payload->key.root->value.kind = VALUE_MISSING;
}

static void
require_object(const Payload *payload, const Member *root)
{
	const char *hint = NULL;

	if (likely(root->value.kind == VALUE_OBJECT || root->keys == NULL))
		return;
	if (root->value.kind == VALUE_ARRAY && !payload->has_rows)
		hint = "Set the table's option rows to '$[*]' to make a row of each element.";
	else if (root->value.kind == VALUE_STRING && root->value.len > 0 && root->value.data[0] == '{')
		hint =
			"The producer has encoded its JSON twice. Read it into a text column with path '$', and pass that to event_ingest.decode().";
	reject_value(&root->value, ERRCODE_DATA_EXCEPTION,
				 "is not an object, and the table looks for keys in it", hint);
}

bool
payload_read_value(Payload *payload, const Message *message)
{
	Document *value = &payload->value;

	if (message->value.data == NULL)
		return false;
	if (!value->wanted)
		return true;

	if (walk(value, message->value, "value"))
	{
		if (value->root->value.kind == VALUE_NULL)
			return false;
	}
	else if (value->connect)
		reject_value(&value->root->value, ERRCODE_DATA_EXCEPTION,
					 "does not have Kafka Connect's \"schema\" and \"payload\"",
					 "Drop the table's option envelope if the producer has schemas.enable=false.");
	require_object(payload, value->root);
	return true;
}

static char *
describe_keys(const Value *object)
{
	StringInfoData list;
	JsonReader reader;
	Value key = {0};
	Value value;
	int count = 0;

	if (object->kind != VALUE_OBJECT)
		return psprintf("It is %s.", reject_show_value(object));

	initStringInfo(&list);
	json_open(&reader, object);
	while (count <= MAX_LISTED_KEYS && json_next_pair(&reader, &key, &value))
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
	json_open(&payload->elements, array);
	return true;
}

bool
payload_next_row(Payload *payload)
{
	if (!json_walk_next_element(&payload->elements, payload->row))
		return false;
	require_object(payload, payload->row);
	return true;
}

void
payload_reject_unknown_row(const Payload *payload)
{
	char *keys = describe_keys(&payload->row->value);
	bool looks_wrapped = strstr(keys, "\"schema\"") && strstr(keys, "\"payload\"");

	reject(ERRCODE_DATA_EXCEPTION,
		   errdetail("No column finds its key in %s. %s",
					 payload->has_rows ? "one of the message's rows" : "the message", keys),
		   looks_wrapped
			   ? errhint("Set the table's option envelope to 'connect'.")
			   : errhint("Name the columns after the keys, or give them the option path."));
}
