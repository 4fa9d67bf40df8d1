/*
 * Debezium's envelope: which part of an event is the row, and what in it is not a value.
 */
#include "postgres.h"

#include "decode/debezium.h"
#include "decode/parts.h"
#include "decode/reject.h"

#define PLACEHOLDER "__debezium_unavailable_value"

/* As text, as bytes in JSON, as an hstore, and as the UUID that is made of its MD5. */
static const char *const spellings[] = {
	PLACEHOLDER,
	"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
	"{\"" PLACEHOLDER "\":\"" PLACEHOLDER "\"}",
	"b68a35a7-17ad-35b3-af2a-ae46edb4545a",

	/* With binary.handling.mode=hex. */
	"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565",
};

Debezium *
debezium_create(Member *event)
{
	Debezium *debezium = palloc(sizeof(Debezium));

	debezium->event = event;
	debezium->op = member_add_key(event, text_bytes("op"));
	debezium->before = member_add_key(event, text_bytes("before"));
	debezium->after = member_add_key(event, text_bytes("after"));
	debezium->row = member_create_root();

	/* Both have one schema, so the row takes its units from either. */
	debezium->after->each = debezium->row;
	return debezium;
}

static char
read_operation(const Debezium *debezium)
{
	static const char *const operations[] = {"c", "u", "d", "r", "t"};

	if (debezium->op->value.kind == VALUE_MISSING)
		reject_value(
			&debezium->event->value, ERRCODE_DATA_EXCEPTION,
			"is not a Debezium change event, as it has no \"op\"",
			"If a transform has flattened the events, drop the table's option envelope or set it to 'connect'.");
	for (size_t i = 0; i < lengthof(operations); i++)
		if (text_is(&debezium->op->value, operations[i]))
			return operations[i][0];
	reject_value(&debezium->op->value, ERRCODE_DATA_EXCEPTION,
				 "is not one of the operations c, r, u, d and t", NULL);
}

char
debezium_read_row(Debezium *debezium)
{
	char operation = read_operation(debezium);
	const Value *image = operation == 'd' ? &debezium->before->value : &debezium->after->value;

	if (image->kind == VALUE_OBJECT)
		parts_walk(image, debezium->row);
	else if (debezium_removes(operation) && image->kind <= VALUE_NULL)
		debezium->row->value.kind = VALUE_NULL;
	else
		reject_value(image, ERRCODE_DATA_EXCEPTION,
					 psprintf("is not an object, and the changed row belongs in \"%s\"",
							  operation == 'd' ? "before" : "after"),
					 NULL);
	return operation;
}

static bool
spells_placeholder(const Value *value)
{
	Bytes text;

	/* No spelling is longer, however it is escaped. */
	if ((value->kind != VALUE_STRING && value->kind != VALUE_BYTES) ||
		value->len < (int) strlen(PLACEHOLDER) || value->len > 512)
		return false;
	text = text_unescape(value);
	for (size_t i = 0; i < lengthof(spellings); i++)
		if (text_equal(text, text_bytes(spellings[i])))
			return true;
	return false;
}

static bool
is_code_of(const Value *element, char letter)
{
	if (element->kind == VALUE_NUMBER)
		return text_equal(text_unescape(element), text_bytes(psprintf("%d", letter)));
	return element->kind == VALUE_INTEGER && element->integer == letter;
}

/* An array of integers or of dates has the placeholder's bytes as its elements. */
static bool
array_is_placeholder(const Value *array)
{
	const char *letter = PLACEHOLDER;
	Value element = {0};
	Parts parts;
	bool more;

	parts_open(&parts, array);
	more = parts_next_element(&parts, &element);
	if (more && spells_placeholder(&element))
		return !parts_next_element(&parts, &element);
	for (; more && *letter && is_code_of(&element, *letter); letter++)
		more = parts_next_element(&parts, &element);
	return !more && *letter == '\0';
}

bool
debezium_is_placeholder(const Value *field)
{
	if (field->kind == VALUE_ARRAY)
		return array_is_placeholder(field);
	if (field->kind == VALUE_OBJECT)
		return parts_find(field, PLACEHOLDER).kind != VALUE_MISSING;
	return spells_placeholder(field);
}
