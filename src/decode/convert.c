/*
 * Which conversion a type gets, and those of strings: text, uuid, bytea and input functions.
 *
 * A direct conversion gives what the type's input function would, and leaves to that function
 * whatever it does not recognise.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "common/base64.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/uuid.h"

#include "compat.h"
#include "decode/convert.h"
#include "decode/reject.h"
#include "decode/text.h"

#define UUID_TEXT_LENGTH 36

Datum
convert_keep(const Target *target, Datum datum, Rows *rows)
{
	return rows_keep(rows, datum, target->by_value, target->length);
}

Datum
convert_to_varlena(Bytes bytes, Rows *rows)
{
	char *result = rows_alloc(rows, VARHDRSZ + bytes.len);

	SET_VARSIZE(result, VARHDRSZ + bytes.len);
	memcpy(VARDATA(result), bytes.data, bytes.len);
	return PointerGetDatum(result);
}

Datum
convert_by_input_function(Target *target, const Value *value, Rows *rows)
{
	char *text = text_of_value_cstring(value, target->replace_invalid);

	if (!OidIsValid(target->input.fn_oid))
	{
		Oid function;

		getTypeInputInfo(target->type, &function, &target->input_parameter);
		fmgr_info_cxt(function, &target->input, target->context);
	}
	return convert_keep(
		target, InputFunctionCall(&target->input, text, target->input_parameter, target->typmod),
		rows);
}

static Datum
convert_text(Target *target, const Value *value, Rows *rows)
{
	if (value->flags & VALUE_PLAIN)
		return convert_to_varlena((Bytes) {value->data, value->len}, rows);
	return convert_to_varlena(text_of_value(value, target->replace_invalid), rows);
}

static Datum
convert_varchar(Target *target, const Value *value, Rows *rows)
{
	/* No character is written in less than a byte. */
	if (value->kind == VALUE_STRING && value->len <= target->typmod - VARHDRSZ)
		return convert_text(target, value, rows);
	return convert_by_input_function(target, value, rows);
}

/* The input functions of name and "char" would cut a long value short without a word. */
static Datum
convert_fixed_text(Target *target, const Value *value, Rows *rows)
{
	size_t limit = target->type == NAMEOID ? NAMEDATALEN - 1 : 1;

	if (text_of_value(value, target->replace_invalid).len > limit)
		reject_value(value, ERRCODE_STRING_DATA_RIGHT_TRUNCATION,
					 "is too long for the column's type", "Make the column text.");
	return convert_by_input_function(target, value, rows);
}

static bool
parse_uuid(const char *text, pg_uuid_t *uuid)
{
	static const uint8 positions[UUID_LEN] = {0,  2,  4,  6,  9,  11, 14, 16,
											  19, 21, 24, 26, 28, 30, 32, 34};
	int all_digits = 0;

	for (int i = 0; i < UUID_LEN; i++)
	{
		int high = text_hex_digits[(uint8) text[positions[i]]] - 1;
		int low = text_hex_digits[(uint8) text[positions[i] + 1]] - 1;

		all_digits |= high | low;
		uuid->data[i] = (uint8) (high * 16 + low);
	}
	return all_digits >= 0 && text[8] == '-' && text[13] == '-' && text[18] == '-' &&
		   text[23] == '-';
}

static Datum
convert_uuid(Target *target, const Value *value, Rows *rows)
{
	pg_uuid_t uuid;
	Value trimmed;
	Bytes text;

	if (value->kind == VALUE_STRING && value->len == UUID_TEXT_LENGTH &&
		parse_uuid(value->data, &uuid))
		return PointerGetDatum(memcpy(rows_alloc(rows, UUID_LEN), &uuid, UUID_LEN));
	if (value->kind == VALUE_BYTES && (value->flags & VALUE_AVRO) && value->len == UUID_LEN)
		return PointerGetDatum(memcpy(rows_alloc(rows, UUID_LEN), value->data, UUID_LEN));
	text = text_trimmed(value);
	trimmed = value_from_bytes(VALUE_STRING, text.data, text.len);
	return convert_by_input_function(target, &trimmed, rows);
}

static Bytes
from_base64(const Value *value)
{
	Bytes text = text_unescape(value);
	char *digits = palloc(text.len + 1);
	char *decoded = palloc(text.len);
	const char *padding;
	int count = 0;
	int len = -1;

	/* MIME encoders break their lines. */
	for (size_t i = 0; i < text.len; i++)
		if (text.data[i] != '\n' && text.data[i] != '\r')
			digits[count++] = text.data[i];
	digits[count] = '\0';

	/* pg_b64_decode would read on after the padding, and drop bytes. */
	padding = digits + strcspn(digits, "=");
	if (value->kind == VALUE_STRING && strlen(padding) <= 2 &&
		padding + strspn(padding, "=") == digits + count)
		len = pg_b64_decode(digits, count, (void *) decoded, count);
	if (len < 0)
		reject_value(value, ERRCODE_INVALID_TEXT_REPRESENTATION, "is not a string in base64",
					 "Read other encodings into a text column, and decode them in SQL.");
	return (Bytes) {decoded, len};
}

Bytes
convert_to_bytes(const Value *value)
{
	return value->kind == VALUE_BYTES ? (Bytes) {value->data, value->len} : from_base64(value);
}

static Datum
convert_bytea(Target *target, const Value *value, Rows *rows)
{
	return convert_to_varlena(convert_to_bytes(value), rows);
}

static Converter
choose_converter(const Target *target)
{
	switch (target->type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return convert_integer;
		case FLOAT4OID:
		case FLOAT8OID:
			return convert_float;
		case NUMERICOID:
			return convert_numeric;
		case BOOLOID:
			return convert_boolean;
		case TEXTOID:
			return convert_text;
		case VARCHAROID:
			return target->typmod < 0 ? convert_text : convert_varchar;
		case NAMEOID:
		case CHAROID:
			return convert_fixed_text;
		case UUIDOID:
			return convert_uuid;
		case BYTEAOID:
			return convert_bytea;
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return convert_dated;
		case TIMEOID:
		case TIMETZOID:
			return convert_clock;
		case INTERVALOID:
			return convert_interval;
		case JSONOID:
			return convert_json;
		case JSONBOID:
			return convert_jsonb;
		default:
			return target->element ? convert_array : convert_by_input_function;
	}
}

void
target_init(Target *target, Oid type, int32 typmod, const char *format, bool replace_invalid)
{
	Oid base = getBaseTypeAndTypmod(type, &typmod);
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(base));
	Form_pg_type form;
	Oid element;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", base);
	form = (Form_pg_type) GETSTRUCT(tuple);
	*target = (Target) {.type = base,
						.typmod = typmod,
						.length = form->typlen,
						.by_value = form->typbyval,
						.align = form->typalign,
						.category = form->typcategory,
						.replace_invalid = replace_invalid,
						.format = convert_parse_format(format),
						.domain = base == type ? InvalidOid : type,
						.context = CurrentMemoryContext};
	element = form->typelem;
	ReleaseSysCache(tuple);

	/* point and int2vector have elements too, but are not laid out as their arrays are. */
	if (OidIsValid(element) && get_array_type(element) == base)
	{
		target->element = palloc(sizeof(Target));
		target_init(target->element, element, typmod, format, replace_invalid);
	}
	target->convert = choose_converter(target);
	target->applies_format = format && !target->element && !target_is_dated(target);
}

bool
target_is_dated(const Target *target)
{
	return target->convert == convert_dated;
}

Target *
target_innermost(Target *target)
{
	while (target->element)
		target = target->element;
	return target;
}

void
target_check_domain(Target *target, Datum datum, bool isnull)
{
	target->checking_domain = true;
	domain_check(datum, isnull, target->domain, &target->domain_cache, target->context);
	target->checking_domain = false;
}

bool
target_failed_in_domain(Target *target)
{
	bool failed = false;

	for (; target; target = target->element)
	{
		failed |= target->checking_domain;
		target->checking_domain = false;
	}
	return failed;
}
