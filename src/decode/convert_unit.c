/*
 * Values that mean more than they spell, by a schema's word or by the column option format.
 *
 * A column that cannot use a unit itself gets the value spelt out, not the bare encoding.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/formatting.h"
#include "utils/uuid.h"

#include "decode/convert.h"
#include "decode/parts.h"
#include "decode/reject.h"

#define DECIMAL_PREFIX "decimal("

static const struct
{
	const char *name;
	Format format;
} named_formats[] = {
	{"epoch_s", {UNIT_INSTANT, 0}},	 {"epoch_ms", {UNIT_INSTANT, 3}},
	{"epoch_us", {UNIT_INSTANT, 6}}, {"epoch_ns", {UNIT_INSTANT, 9}},
	{"epoch_days", {UNIT_DAYS, 0}},	 {"digits", {UNIT_NONE}},
};

Format
convert_parse_format(const char *format)
{
	size_t start = strlen(DECIMAL_PREFIX);

	if (format == NULL)
		return (Format) {UNIT_NONE};
	for (size_t i = 0; i < lengthof(named_formats); i++)
		if (strcmp(format, named_formats[i].name) == 0)
			return named_formats[i].format;
	if (strncmp(format, DECIMAL_PREFIX, start) == 0 && format[strlen(format) - 1] == ')')
	{
		int16 scale = text_to_scale((Bytes) {format + start, strlen(format) - start - 1});

		if (scale != SCALE_UNKNOWN)
			return (Format) {UNIT_DECIMAL, scale};
	}
	return (Format) {.template = cstring_to_text(format)};
}

void
convert_validate_format(const char *format)
{
	const char *month = strstr(asc_tolower(format, strlen(format)), "mm");
	const char *hint = NULL;

	if (convert_parse_format(format).template == NULL)
		return;
	if (month && strstr(month + 2, "mm"))
		hint =
			"In a to_timestamp template MM is the month, in either case. Minutes are MI, and hours HH24.";
	else if (pg_strncasecmp(format, "decimal", 7) == 0)
		hint = "Give the scale of the decimals, as in 'decimal(2)'.";
	else if (format[0] == '\0' || pg_strncasecmp(format, "epoch", 5) == 0 ||
			 !convert_template_is_usable(format))
		hint =
			"Use 'epoch_s', 'epoch_ms', 'epoch_us', 'epoch_ns', 'epoch_days', or a to_timestamp template that has a year.";
	if (hint)
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("invalid value for option \"format\": \"%s\"", format), errhint("%s", hint));
}

static bool
is_clock_or_span(const Target *target)
{
	return target->type == TIMEOID || target->type == TIMETZOID || target->type == INTERVALOID;
}

const char *
target_format_needs(const Target *target)
{
	Format format = target->format;

	if (format.template == NULL && (format.unit == UNIT_DECIMAL || format.unit == UNIT_NONE))
		return target->category == TYPCATEGORY_NUMERIC ? NULL : "numeric";
	if (target_is_dated(target) || (format.unit == UNIT_INSTANT && is_clock_or_span(target)))
		return NULL;
	return "timestamptz, timestamp or date";
}

static Value
spell_variable_decimal(const Value *object)
{
	Value digits = parts_find(object, "value");
	Value scale = parts_find(object, "scale");

	if ((digits.kind != VALUE_STRING && digits.kind != VALUE_BYTES) ||
		(scale.kind != VALUE_NUMBER && scale.kind != VALUE_INTEGER))
		reject_value(object, ERRCODE_DATA_EXCEPTION,
					 "is not a decimal with a \"scale\" and a \"value\"", NULL);
	digits.scale = text_to_scale(text_unescape(&scale));
	return convert_decimal_to_number(&digits);
}

static char *
spell_bits(const Value *value)
{
	Bytes bytes = convert_to_bytes(value);
	char *digits;

	if (value->scale < 0)
		reject_value(value, ERRCODE_DATA_EXCEPTION, "is a bit string of unknown length",
					 "Give the source column a length.");
	digits = palloc0(value->scale + 1);
	for (size_t bit = 0; bit < (size_t) value->scale; bit++)
	{
		uint8 byte = bit / 8 < bytes.len ? bytes.data[bit / 8] : 0;

		digits[value->scale - 1 - bit] = (byte >> bit % 8) & 1 ? '1' : '0';
	}
	return digits;
}

static char *
spell_uuid(const Value *value)
{
	pg_uuid_t uuid;

	memcpy(uuid.data, value->data, UUID_LEN);
	return DatumGetCString(DirectFunctionCall1(uuid_out, UUIDPGetDatum(&uuid)));
}

static char *
spell_calendar_span(const Value *value)
{
	uint32 parts[3] = {0};

	for (int i = 0; i < (int) sizeof(parts); i++)
		parts[i / 4] |= (uint32) (uint8) value->data[i] << (i % 4 * 8);
	return psprintf("P%uM%uDT%u.%03uS", parts[0], parts[1], parts[2] / 1000, parts[2] % 1000);
}

static Value
without_final_z(const Value *value)
{
	Value local = *value;

	if (value->kind == VALUE_STRING)
	{
		Bytes text = text_unescape(value);

		local = value_from_bytes(VALUE_STRING, text.data,
								 text.len - (text.len > 0 && text.data[text.len - 1] == 'Z'));
	}
	local.unit = UNIT_NONE;
	return local;
}

static bool
is_count(const Value *value)
{
	return value->unit >= UNIT_DAYS && value->unit <= UNIT_DURATION && convert_is_number(value);
}

Value
convert_spell_out(const Value *value)
{
	Value plain = *value;

	if (value->unit == UNIT_VARIABLE_DECIMAL && value->kind == VALUE_OBJECT)
		return spell_variable_decimal(value);
	if (value_is_container(value))
		return plain;
	switch (value->unit)
	{
		case UNIT_DECIMAL:
			return convert_decimal_to_number(value);
		case UNIT_BITS:
			return value_from_text(VALUE_STRING, spell_bits(value));
		case UNIT_UUID:
			return value_from_text(VALUE_STRING, spell_uuid(value));
		case UNIT_CALENDAR_SPAN:
			return value_from_text(VALUE_STRING, spell_calendar_span(value));
		case UNIT_LOCAL_TEXT:
			return without_final_z(value);
		default:
			plain.unit = UNIT_NONE;
			return is_count(value) ? convert_time_to_string(value) : plain;
	}
}

/* "1234" is also a decimal in base64, and a word such as "Infinity" is none that occurs. */
static bool
may_be_base64(const Value *value)
{
	Bytes text = text_unescape(value);

	return text.len % 4 == 0 && !memchr(text.data, '.', text.len) &&
		   !memchr(text.data, '-', text.len) && !text_is(value, "Infinity");
}

/* For lack of a schema, Debezium's value is taken to be of the column's own type. */
static Unit
presume_unit(const Target *target, const Value *value)
{
	if (target->category == TYPCATEGORY_NUMERIC && value->kind == VALUE_OBJECT)
		return UNIT_VARIABLE_DECIMAL;
	if (target->category == TYPCATEGORY_NUMERIC && value->kind == VALUE_STRING &&
		may_be_base64(value))
		reject_value(
			value, ERRCODE_DATA_EXCEPTION,
			"may be a decimal in base64, and the message has no schema to give its scale",
			"Set the column's option format to the scale, as in 'decimal(2)', or to 'digits' if the connector has decimal.handling.mode=string.");
	if (value->kind != VALUE_STRING)
		return UNIT_UNKNOWN;
	if (target->type == JSONOID || target->type == JSONBOID)
		return UNIT_JSON;
	if ((target->type == TIMESTAMPOID || target->type == DATEOID || target->type == TIMEOID) &&
		!target->format.template && target->format.unit == UNIT_NONE)
		return UNIT_LOCAL_TEXT;
	return UNIT_UNKNOWN;
}

Datum
convert_with_unit(Target *target, const Value *value, Rows *rows)
{
	Value meant = *value;

	if (meant.unit <= UNIT_UNKNOWN && target->applies_format)
	{
		meant.unit = target->format.unit;
		meant.scale = target->format.scale;
		if (meant.unit == UNIT_INSTANT)
			meant.unit = target->type == INTERVALOID ? UNIT_DURATION : UNIT_TIME_OF_DAY;
	}
	else if (meant.unit == UNIT_UNKNOWN)
		meant.unit = presume_unit(target, value);

	if (meant.unit == UNIT_JSON && meant.kind == VALUE_STRING &&
		(target->type == JSONOID || target->type == JSONBOID))
	{
		Bytes document = text_unescape(&meant);

		meant = value_from_bytes(VALUE_BYTES, document.data, document.len);
	}
	else if (meant.unit != UNIT_UNKNOWN &&
			 !((target_is_dated(target) || target->category == TYPCATEGORY_NUMERIC) &&
			   is_count(&meant)))
		meant = convert_spell_out(&meant);
	return target->convert(target, &meant, rows);
}
