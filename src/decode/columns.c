/*
 * The column options, and the values that come from beside a message's value.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "base/options.h"
#include "decode/columns.h"
#include "decode/constraints.h"
#include "decode/reject.h"
#include "decode/text.h"

static const char *const source_options[] = {"path", "key_path", "header", "metadata"};

static const char *const metadata_names[] = {"raw",		  "tombstone", "key",		"topic",
											 "partition", "offset",	   "timestamp", "headers",
											 "op",		  "unchanged", NULL};

/* In the order of the names. */
static const struct
{
	Source source;
	Oid types[4]; /* TEXTOID stands for any string type */
	const char *advice;
} metadata_kinds[] = {
	{SOURCE_RAW, {TEXTOID, BYTEAOID}, "text or bytea, or read the parsed value with path '$'"},
	{SOURCE_TOMBSTONE, {BOOLOID}, "boolean"},
	{SOURCE_KEY, {TEXTOID, BYTEAOID, UUIDOID}, "text or bytea, or parse the key with key_path"},
	{SOURCE_TOPIC, {TEXTOID}, "text"},
	{SOURCE_PARTITION, {INT2OID, INT4OID, INT8OID, NUMERICOID}, "integer"},
	{SOURCE_OFFSET, {INT8OID, NUMERICOID}, "bigint"},
	{SOURCE_TIMESTAMP, {TIMESTAMPTZOID, TIMESTAMPOID, DATEOID}, "timestamptz"},
	{SOURCE_HEADERS, {JSONBOID, JSONOID}, "jsonb"},
	{SOURCE_OP, {TEXTOID, CHAROID}, "text"},
	{SOURCE_UNCHANGED, {TEXTARRAYOID}, "text[]"},
};

StaticAssertDecl(lengthof(metadata_names) == lengthof(metadata_kinds) + 1, "one kind a name");

void
decoder_validate_column_options(List *options)
{
	const char *format = options_find(options, "format");
	const char *chosen = NULL;

	for (size_t i = 0; i < lengthof(source_options); i++)
	{
		const char *name = source_options[i];
		const char *value = options_find(options, name);

		if (value == NULL)
			continue;
		if (chosen)
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("a column cannot have both options \"%s\" and \"%s\"", chosen, name),
					errhint("Keep the one that says where its value comes from."));
		chosen = name;
		if (strstr(name, "path"))
			path_compile(name, value, member_create_root(), member_create_root(), false);
	}
	if (payload_choice(options, "metadata", metadata_names) && format)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
				errmsg("a column cannot have both options \"metadata\" and \"format\""),
				errhint("Drop the option format."));
	if (format)
		convert_validate_format(format);
}

static void __attribute__((noreturn))
refuse_type(const Column *column, Relation table, const char *option, const char *value,
			const char *advice)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_DATA_TYPE),
			errmsg("column \"%s\" of topic table \"%s\" cannot have %s '%s'", column->name,
				   RelationGetRelationName(table), option, value),
			errdetail("Its type is %s.", format_type_be(column->target.type)),
			errhint("Make the column %s.", advice));
}

static Source
metadata_source(const Column *column, Relation table, const char *name)
{
	Oid type = column->target.category == TYPCATEGORY_STRING ? TEXTOID : column->target.type;
	size_t kind = 0;

	while (kind < lengthof(metadata_kinds) - 1 && strcmp(metadata_names[kind], name) != 0)
		kind++;
	for (size_t i = 0; i < lengthof(metadata_kinds[kind].types); i++)
		if (metadata_kinds[kind].types[i] == type)
			return metadata_kinds[kind].source;
	refuse_type(column, table, "metadata", name, metadata_kinds[kind].advice);
}

static void
check_metadata(const Column *column, Relation table, const char *name, Payload *payload)
{
	if (column->source == SOURCE_RAW && payload->is_avro && column->target.type != BYTEAOID)
		refuse_type(column, table, "metadata", name, "bytea, since Avro is not text");
	if (column->source != SOURCE_OP && column->source != SOURCE_UNCHANGED)
		return;
	if (payload->debezium == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("column \"%s\" of topic table \"%s\" cannot have metadata '%s'",
					   column->name, RelationGetRelationName(table), name),
				errhint("Set the table's option envelope to 'debezium'."));
	payload->value.wanted = true;
}

static void
choose_source(Column *column, Relation table, List *options, Payload *payload)
{
	const char *metadata = payload_choice(options, "metadata", metadata_names);
	const char *header = options_find(options, "header");
	const char *key_path = options_find(options, "key_path");
	const char *path = options_find(options, "path");

	if (metadata)
	{
		column->source = metadata_source(column, table, metadata);
		check_metadata(column, table, metadata, payload);
	}
	else if (header)
	{
		column->source = SOURCE_HEADER;
		column->header = text_to_utf8(header, strlen(header)).data;
	}
	else if (key_path)
	{
		column->source = SOURCE_KEY_PATH;
		column->path =
			path_compile("key_path", key_path, payload->key.root, payload->key.root, false);
		payload->key.wanted = true;
	}
	else
	{
		column->source = SOURCE_VALUE;
		if (path)
			column->path = path_compile("path", path, payload->row, payload->value.root, false);
		else
		{
			column->path = path_of_key(payload->row, column->name);
			column->loose = member_add_loose(path_end(&column->path));
		}
		payload->value.wanted = true;
	}
}

void
column_init(Column *column, Relation table, int index, Payload *payload, bool replace_invalid)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), index);
	List *options = GetForeignColumnOptions(RelationGetRelid(table), attribute->attnum);
	const char *format = options_find(options, "format");
	Target *innermost;

	*column = (Column) {.index = index,
						.name = pstrdup(NameStr(attribute->attname)),
						.not_null = attribute->attnotnull,
						.default_value = constraints_prepare_default(table, attribute->attnum)};
	target_init(&column->target, attribute->atttypid, attribute->atttypmod, format,
				replace_invalid);
	choose_source(column, table, options, payload);
	column->repeats = column->path.root != payload->row && column->default_value == NULL;

	innermost = target_innermost(&column->target);
	innermost->from_debezium =
		payload->debezium && column->path.root != NULL && column->path.root != payload->value.root;
	if (format && target_format_needs(innermost))
		refuse_type(column, table, "format", format, target_format_needs(innermost));
}

static Value
value_from_message(Bytes bytes)
{
	return value_from_bytes(VALUE_BYTES, bytes.data, bytes.len);
}

static Value
read_header(const Message *message, const char *name)
{
	Value value = {.kind = VALUE_MISSING};
	ListCell *cell;

	foreach (cell, message_headers(message))
	{
		const MessageHeader *header = lfirst(cell);

		if (strcmp(header->name, name) == 0)
			value = value_from_message(header->value);
	}
	return value;
}

static Value
read_all_headers(List *headers)
{
	StringInfoData object;
	ListCell *cell;

	initStringInfo(&object);
	appendStringInfoChar(&object, '{');
	foreach (cell, headers)
	{
		const MessageHeader *header = lfirst(cell);

		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(&object, ',');
		text_append_json_string(&object, text_bytes(header->name));
		appendStringInfoChar(&object, ':');
		if (header->value.data)
			text_append_json_string(&object, header->value);
		else
			appendStringInfoString(&object, "null");
	}
	appendStringInfoChar(&object, '}');
	return value_from_bytes(VALUE_OBJECT, object.data, object.len);
}

/* Of JSON made here.  Only ASCII is sure to exist in the server's encoding; U+FFFD is not. */
static void
reduce_to_ascii(char *json)
{
	for (; *json; json++)
	{
		if (IS_HIGHBIT_SET(*json))
			*json = '?';
		else if (*json == '\\' && strncmp(++json, "u0000", 5) == 0)
		{
			json[3] = '3';
			json[4] = 'f';
		}
	}
}

Datum
decoder_headers_jsonb(List *headers)
{
	Value object = read_all_headers(headers);
	Target target;

	target_init(&target, JSONBOID, -1, NULL, true);
	if (!text_server_takes_utf8())
		reduce_to_ascii(unconstify(char *, object.data));
	return convert_jsonb(&target, &object, NULL);
}

static Value
read_timestamp(const Message *message)
{
	Value value = {.kind = VALUE_MISSING};

	if (message->timestamp != MESSAGE_NO_TIMESTAMP)
	{
		value = value_from_integer(message->timestamp - UNIX_EPOCH);
		value.unit = UNIT_INSTANT;
		value.scale = 6;
	}
	return value;
}

Value
column_read_metadata(const Column *column, const Message *message, bool tombstone, char operation)
{
	if (column->source == SOURCE_RAW)
		return value_from_message(message->value);
	if (column->source == SOURCE_TOMBSTONE)
		return value_from_boolean(tombstone);
	if (column->source == SOURCE_OP)
		return value_from_bytes(VALUE_STRING, pnstrdup(&operation, 1), 1);
	if (message->topic == NULL)
		return (Value) {.kind = VALUE_MISSING};

	switch (column->source)
	{
		case SOURCE_HEADER:
			return read_header(message, column->header);
		case SOURCE_KEY:
			return value_from_message(message->key);
		case SOURCE_TOPIC:
			return value_from_text(VALUE_STRING, message->topic);
		case SOURCE_PARTITION:
			return value_from_integer(message->partition);
		case SOURCE_OFFSET:
			return value_from_integer(message->offset);
		case SOURCE_TIMESTAMP:
			return read_timestamp(message);
		case SOURCE_HEADERS:
			return read_all_headers(message_headers(message));
		default:
			elog(ERROR, "column source %d is not metadata", column->source);
	}
}

void
column_reject_rivals(const Column *column)
{
	reject(ERRCODE_DATA_EXCEPTION,
		   errdetail("The keys %s and %s both match the column's name.",
					 reject_show_value(&column->loose->rival),
					 reject_show_value(&column->loose->spelling)),
		   errhint("Choose one with the column's option path."));
}
