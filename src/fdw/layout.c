/*
 * Reading a sample as a table with some options would, with the decoder's own parts.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"

#include "base/settings.h"
#include "decode/payload.h"
#include "fdw/layout.h"
#include "fdw/trial.h"

/* Avro comes first, since a short datum may happen to be JSON behind its framing. */
const Layout layouts[] = {
	{.format = "avro", .envelope = "debezium"},
	{.format = "avro", .rows = "$[*]"},
	{.format = "avro"},
	{.format = "avro", .takes_scalars = true},
	{.envelope = "debezium"},
	{.envelope = "connect", .takes_scalars = true},
	{.rows = "$[*]"},
	{0},
	{.takes_scalars = true},
};

const int layout_count = lengthof(layouts);

typedef struct Reading
{
	const Layout *layout;
	Payload payload;
	Payload wrapped; /* the value with its envelope still on, if that is in JSON */
	const Message *message;
	Shape *shape; /* NULL until the message is known to fit */
	bool fits;
	bool has_rows;
} Reading;

static List *
add_option(List *options, char *name, const char *value)
{
	return value ? lappend(options, makeDefElem(name, (Node *) makeString(pstrdup(value)), -1))
				 : options;
}

static void
open_payload(Payload *payload, const Layout *layout, Oid server)
{
	List *options = add_option(NIL, "format", layout->format);

	options = add_option(options, "envelope", layout->envelope);
	payload_init(payload, add_option(options, "rows", layout->rows));
	payload->value.wanted = true;
	payload_open_registry(payload, server, GetUserId());
}

/* An event of some other kind may have a "schema" and a "payload" among its keys. */
static bool
is_wrapper(const Value *document)
{
	Value key = {0};
	Value value = {0};
	Parts parts;

	for (parts_open(&parts, document); parts_next_pair(&parts, &key, &value);)
		if (!text_is(&key, "schema") && !text_is(&key, "payload"))
			return false;
	return true;
}

static Value
schema_of_changed_row(const Value *schema)
{
	Value fields = schema->kind == VALUE_OBJECT ? parts_find(schema, "fields") : (Value) {0};
	Value field = {0};
	Parts parts;

	if (fields.kind == VALUE_ARRAY)
		for (parts_open(&parts, &fields); parts_next_element(&parts, &field);)
		{
			Value name = field.kind == VALUE_OBJECT ? parts_find(&field, "field") : (Value) {0};

			if (text_is(&name, "after"))
				return field;
		}
	return (Value) {0};
}

static bool
read_envelope(Reading *reading)
{
	const Payload *payload = &reading->payload;
	const Value *document = &reading->wrapped.value.root->value;
	Value schema;

	/* Likewise, others may have an "op" and an "after". */
	if (payload->debezium && parts_find(&payload->value.root->value, "source").kind != VALUE_OBJECT)
		return false;
	if (payload->is_avro)
		return true;
	(void) payload_read_value(&reading->wrapped, reading->message);
	if (!is_wrapper(document))
		return payload->debezium != NULL;

	schema = parts_find(document, "schema");
	if (payload->debezium)
		schema = schema_of_changed_row(&schema);
	if (reading->shape != NULL)
		shape_add_connect_schema(reading->shape, &schema);
	return true;
}

static void
read_row(Reading *reading)
{
	const Payload *payload = &reading->payload;
	const Value *row = &payload->row->value;

	CHECK_FOR_INTERRUPTS();
	reading->has_rows = true;
	reading->fits &= row->kind == VALUE_OBJECT || reading->layout->takes_scalars ||
					 debezium_removes(payload->operation);
	if (reading->shape != NULL)
		shape_add_row(reading->shape, row, payload->operation);
}

static void
read_message(Reading *reading)
{
	Payload *payload = &reading->payload;

	reading->fits = true;
	if (!payload_read_value(payload, reading->message))
		return;
	if (reading->layout->envelope)
		reading->fits = read_envelope(reading);
	if (!payload->has_rows)
		read_row(reading);
	else if (payload_open_rows(payload))
		while (reading->fits && payload_next_row(payload))
			read_row(reading);
}

/* A message that is passed over must leave no trace in the shape. */
static void
try_message(void *arg)
{
	Reading *reading = arg;
	Shape *shape = reading->shape;

	reading->shape = NULL;
	read_message(reading);
	reading->shape = shape;
	if (reading->fits)
		read_message(reading);
}

Fit
layout_fit(const Layout *layout, Sample sample, Oid server)
{
	Fit fit = {.sample = {0, palloc(sample.count * sizeof(Message))}};
	Reading reading = {.layout = layout};
	Shape *shape = shape_create();
	int values = 0;
	int misfits = 0;

	open_payload(&reading.payload, layout, server);
	open_payload(&reading.wrapped, &(Layout) {0}, server);
	for (int i = 0; i < sample.count; i++)
		values += sample.messages[i].value.data != NULL;

	for (int i = 0; i < sample.count; i++)
	{
		ErrorData *error;

		reading.message = &sample.messages[i];
		reading.shape = shape;
		error = trial_run(try_message, &reading);
		if (error == NULL && reading.fits)
		{
			fit.sample.messages[fit.sample.count++] = sample.messages[i];
			continue;
		}
		if (misfits++ == 0)
		{
			fit.misfit = reading.message;
			fit.reason = error ? error->detail : NULL;
		}
		if (!setting_skip_bad_events || misfits * 2 >= values)
			return fit;
	}
	fit.shape = reading.has_rows ? shape : NULL;
	return fit;
}
