/*
 * Avro values as JSON text, for columns that take a record, array or map whole.
 *
 * It is the JSON that a producer would have sent instead, not Avro's own JSON encoding.
 */
#include "postgres.h"

#include <math.h>

#include "common/base64.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "decode/avro.h"
#include "decode/convert.h"
#include "decode/reject.h"
#include "decode/text.h"

typedef struct Writer
{
	StringInfoData out;
	bool needs_comma;
	MemoryContext scratch; /* for what one value takes to spell */
} Writer;

Value
avro_as_in_json(const Value *value)
{
	Value meant = value->unit == UNIT_NONE ? *value : convert_spell_out(value);

	if (meant.kind == VALUE_BYTES)
	{
		int room = pg_b64_enc_len(meant.len);
		char *digits = palloc(room);

		return value_from_bytes(VALUE_STRING, digits,
								pg_b64_encode((const void *) meant.data, meant.len, digits, room));
	}
	if (meant.kind == VALUE_FLOAT && !isfinite(meant.real))
		return value_from_text(VALUE_STRING, text_of_value_cstring(&meant, false));
	return meant;
}

static void
write_scalar(Writer *writer, const Value *value)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);
	Value meant = avro_as_in_json(value);
	Bytes text = text_unescape(&meant);

	if (meant.kind == VALUE_STRING)
		text_append_json_string(&writer->out, text);
	else
		appendBinaryStringInfo(&writer->out, text.data, (int) text.len);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
}

static void
write_token(char token, const Value *value, void *arg)
{
	Writer *writer = arg;

	CHECK_FOR_INTERRUPTS();

	/* Names come from the schema, so a short message can spell out to any length. */
	if ((Size) writer->out.len > MAX_DECODED_BYTES)
		reject_decoded_size();
	if (writer->needs_comma && token != ']' && token != '}')
		appendStringInfoChar(&writer->out, ',');
	if (value)
		write_scalar(writer, value);
	if (token)
		appendStringInfoChar(&writer->out, token);
	writer->needs_comma = token != '[' && token != '{' && token != ':';
}

Bytes
avro_to_json(const Value *container)
{
	Writer writer = {.scratch = AllocSetContextCreate(CurrentMemoryContext, "event_ingest scalar",
													  ALLOCSET_SMALL_SIZES)};

	initStringInfo(&writer.out);
	avro_visit(container, write_token, &writer);
	MemoryContextDelete(writer.scratch);
	return (Bytes) {writer.out.data, writer.out.len};
}
