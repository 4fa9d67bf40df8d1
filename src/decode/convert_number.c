/*
 * Values to integers, floats, numerics and booleans.
 *
 * One scanner says what spells a number, because the input functions differ among themselves and
 * among versions ("0x10", "1_000").  No exact type is reached by way of a double.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/numeric.h"

#include "decode/convert.h"
#include "decode/reject.h"
#include "decode/text.h"

/* Any number of this many digits fits a uint64, and any int64 has no more. */
#define MAX_DIGITS 19
#define LEAST_OF_MAX_DIGITS UINT64CONST(1000000000000000000)

/* Far beyond every type's range, even after the longest mantissa has been taken from it. */
#define MAX_EXPONENT 100000000

#define MAX_DECIMAL_BYTES 1024

/* digits * 10^exponent */
typedef struct Decimal
{
	uint64 digits;
	int exponent;
	bool negative;
	bool inexact; /* digits other than zero were dropped from its end */
} Decimal;

static const double powers_of_ten[] = {1e0,	 1e1,  1e2,	 1e3,  1e4,	 1e5,  1e6,	 1e7,
									   1e8,	 1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
									   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};

static pg_attribute_always_inline const char *
scan_digits(const char *at, const char *end, bool fraction, Decimal *number)
{
	for (; at < end && text_is_digit(*at); at++)
	{
		if (likely(number->digits < LEAST_OF_MAX_DIGITS))
		{
			number->digits = number->digits * 10 + (*at - '0');
			number->exponent -= fraction;
		}
		else
		{
			number->inexact |= *at != '0';
			number->exponent += !fraction;
		}
	}
	return at;
}

static bool
scan_exponent(const char *at, const char *end, Decimal *number)
{
	bool negative = at < end && *at == '-';
	int exponent = 0;

	if (at < end && (*at == '-' || *at == '+'))
		at++;
	if (at == end)
		return false;
	for (; at < end && text_is_digit(*at); at++)
		exponent = Min(exponent * 10 + (*at - '0'), MAX_EXPONENT);
	number->exponent += negative ? -exponent : exponent;
	return at == end;
}

static pg_attribute_always_inline bool
scan_text(Bytes text, Decimal *number)
{
	const char *at = text.data;
	const char *end = at + text.len;
	const char *first;
	bool has_point;

	*number = (Decimal) {.negative = at < end && *at == '-'};
	if (at < end && (*at == '-' || *at == '+'))
		at++;
	first = at;
	at = scan_digits(at, end, false, number);
	has_point = at < end && *at == '.';
	if (has_point)
		at = scan_digits(at + 1, end, true, number);
	if (at - first == has_point)
		return false;
	return at == end || ((*at == 'e' || *at == 'E') && scan_exponent(at + 1, end, number));
}

static pg_attribute_always_inline bool
scan_number(const Value *value, Decimal *number)
{
	if (value->kind == VALUE_INTEGER)
	{
		uint64 bits = (uint64) value->integer;

		*number = (Decimal) {value->integer < 0 ? 0 - bits : bits, 0, value->integer < 0, false};
		return true;
	}
	return scan_text(value->kind == VALUE_NUMBER ? (Bytes) {value->data, value->len}
												 : text_trimmed(value),
					 number);
}

typedef enum Whole
{
	WHOLE,
	WHOLE_BUT_TOO_LARGE,
	NOT_WHOLE,
} Whole;

static pg_attribute_always_inline Whole
to_int64(Decimal number, int64 *result)
{
	if (number.digits == 0)
		number.exponent = 0;
	for (; number.exponent > 0; number.exponent--)
		if (pg_mul_u64_overflow(number.digits, 10, &number.digits))
			return WHOLE_BUT_TOO_LARGE;
	for (; number.exponent < 0; number.exponent++)
	{
		if (number.digits % 10 != 0)
			return NOT_WHOLE;
		number.digits /= 10;
	}
	if (number.digits > (uint64) PG_INT64_MAX + number.negative)
		return WHOLE_BUT_TOO_LARGE;
	*result = (int64) (number.negative ? 0 - number.digits : number.digits);
	return number.inexact ? NOT_WHOLE : WHOLE;
}

static void __attribute__((noreturn, cold))
reject_non_number(const Value *value)
{
	reject_value(value, ERRCODE_INVALID_TEXT_REPRESENTATION, "is not a number",
				 "Read it into a text column, and convert it in SQL.");
}

Datum
convert_integer(Target *target, const Value *value, Rows *rows)
{
	Whole whole = WHOLE;
	int64 integer = 0;
	Decimal number;

	if (value->kind == VALUE_INTEGER)
		integer = value->integer;
	else if (likely(scan_number(value, &number)))
		whole = to_int64(number, &integer);
	else
		reject_non_number(value);

	if (likely(whole == WHOLE))
	{
		if (target->type == INT4OID && integer == (int32) integer)
			return Int32GetDatum((int32) integer);
		if (target->type == INT2OID && integer == (int16) integer)
			return Int16GetDatum((int16) integer);
		if (target->type == INT8OID)
			return FLOAT8PASSBYVAL ? Int64GetDatum(integer)
								   : convert_keep(target, Int64GetDatum(integer), rows);
	}
	if (whole == NOT_WHOLE)
		reject_value(value, ERRCODE_INVALID_TEXT_REPRESENTATION, "is not a whole number",
					 "Make the column numeric or double precision.");
	reject_value(value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
				 psprintf("is out of range for type %s", format_type_be(target->type)),
				 whole == WHOLE ? "Make the column bigint." : "Make the column numeric.");
}

/* What has no digit may yet be NaN or Infinity, which the input function knows how to spell. */
static Datum
convert_word(Target *target, const Value *value, Rows *rows)
{
	Bytes text = text_trimmed(value);
	size_t sign = text.len > 0 && (text.data[0] == '-' || text.data[0] == '+');

	if (text_is(value, "POSITIVE_INFINITY") || text_is(value, "NEGATIVE_INFINITY"))
	{
		/* Debezium's spelling. */
		Value word = value_from_text(VALUE_STRING, text.data[0] == 'P' ? "inf" : "-inf");

		return convert_by_input_function(target, &word, rows);
	}
	if (text.len < sign + 3 || (pg_strncasecmp(text.data + sign, "inf", 3) != 0 &&
								(text.len != 3 || pg_strncasecmp(text.data, "nan", 3) != 0)))
		reject_non_number(value);
	return convert_by_input_function(target, value, rows);
}

/* When the digits and the power of ten are both exact, one operation rounds as strtod does. */
Datum
convert_float(Target *target, const Value *value, Rows *rows)
{
	Decimal number;
	int magnitude;

	if (value->kind == VALUE_FLOAT && target->type == FLOAT8OID)
		return convert_keep(target, Float8GetDatum(value->real), rows);
	if (value->kind == VALUE_FLOAT && value->len == sizeof(float))
		return Float4GetDatum((float) value->real);
	if (!scan_number(value, &number))
		return convert_word(target, value, rows);

	magnitude = abs(number.exponent);
	if (target->type == FLOAT8OID && number.digits <= UINT64CONST(1) << 53 && magnitude <= 22)
	{
		double digits = number.negative ? -(double) number.digits : (double) number.digits;
		double power = powers_of_ten[magnitude];

		return convert_keep(
			target, Float8GetDatum(number.exponent < 0 ? digits / power : digits * power), rows);
	}
	if (target->type == FLOAT4OID && number.digits <= 1 << 24 && magnitude <= 10)
	{
		float digits = number.negative ? -(float) number.digits : (float) number.digits;
		float power = (float) powers_of_ten[magnitude];

		return Float4GetDatum(number.exponent < 0 ? digits / power : digits * power);
	}
	return convert_by_input_function(target, value, rows);
}

static Datum
make_numeric(const Value *value, const Decimal *number)
{
	int64 digits = (int64) number->digits;

	/* A longer number may have lost zeros from its end, and with them its scale. */
	if (number->exponent == 0 && number->digits < LEAST_OF_MAX_DIGITS)
		return NumericGetDatum(int64_to_numeric(number->negative ? -digits : digits));
	return DirectFunctionCall3(numeric_in, CStringGetDatum(text_of_value_cstring(value, false)),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

Datum
convert_number_to_numeric(const Value *value)
{
	Decimal number;

	if (!scan_number(value, &number))
		reject_non_number(value);
	return make_numeric(value, &number);
}

Datum
convert_numeric(Target *target, const Value *value, Rows *rows)
{
	Decimal number;
	Datum result;

	if (!scan_number(value, &number))
		return convert_word(target, value, rows);
	result = make_numeric(value, &number);
	if (target->typmod >= 0)
		result = DirectFunctionCall2(numeric, result, Int32GetDatum(target->typmod));
	return convert_keep(target, result, rows);
}

Datum
convert_boolean(Target *target, const Value *value, Rows *rows)
{
	Decimal number;
	int64 integer;
	Bytes text;
	bool result;

	if (value->kind == VALUE_BOOLEAN)
		return BoolGetDatum(value->data[0] == 't');
	if (value->kind != VALUE_STRING && value->kind != VALUE_BYTES && scan_number(value, &number) &&
		to_int64(number, &integer) == WHOLE && (integer == 0 || integer == 1))
		return BoolGetDatum(integer == 1);

	text = text_trimmed(value);
	if (memchr(text.data, '\0', text.len) || !parse_bool(pnstrdup(text.data, text.len), &result))
		reject_value(value, ERRCODE_INVALID_TEXT_REPRESENTATION, "is not a boolean",
					 "Read it into a text column, and convert it in SQL.");
	return BoolGetDatum(result);
}

bool
convert_is_number(const Value *value)
{
	Decimal number;

	return value->kind == VALUE_NUMBER || scan_number(value, &number);
}

static Datum
numeric_power_of_ten(int exponent)
{
	Value power = value_from_text(VALUE_NUMBER, psprintf("1e%d", exponent));

	return convert_number_to_numeric(&power);
}

bool
convert_scale_number(const Value *value, int64 factor, int exponent, int64 *result)
{
	Decimal number;
	Datum product;

	if (!scan_number(value, &number))
		reject_non_number(value);
	number.exponent += exponent;
	if (number.digits != 0 && number.exponent >= MAX_DIGITS)
		return false;

	if (factor == 1 && number.exponent < 0)
	{
		/* Half away from zero, as numeric rounds: only the first digit dropped matters. */
		for (; number.exponent < -1 && number.digits != 0; number.exponent++)
			number.digits /= 10;
		number = (Decimal) {(number.digits + 5) / 10, 0, number.negative, false};
	}
	switch (to_int64(number, result))
	{
		case WHOLE:
			return !pg_mul_s64_overflow(*result, factor, result);
		case WHOLE_BUT_TOO_LARGE:
			return false;
		case NOT_WHOLE:
			break;
	}

	product = DirectFunctionCall2(numeric_mul, convert_number_to_numeric(value),
								  numeric_power_of_ten(exponent));
	product = DirectFunctionCall2(numeric_mul, product, NumericGetDatum(int64_to_numeric(factor)));
	*result = DatumGetInt64(DirectFunctionCall1(numeric_int8, product));
	return true;
}

/* Writes a big-endian two's complement integer in decimal, backwards from end. */
static char *
write_integer_backwards(Bytes bytes, int least_digits, char *end)
{
	uint8 magnitude[MAX_DECIMAL_BYTES];
	bool negative = IS_HIGHBIT_SET(bytes.data[0]);
	int carry = negative;
	size_t first = 0;

	for (size_t i = bytes.len; i-- > 0; carry >>= 8)
	{
		carry += (uint8) (negative ? ~bytes.data[i] : bytes.data[i]);
		magnitude[i] = (uint8) carry;
	}
	while (least_digits-- > 0 || first < bytes.len)
	{
		int remainder = 0;

		for (size_t i = first; i < bytes.len; i++)
		{
			remainder = remainder * 256 + magnitude[i];
			magnitude[i] = (uint8) (remainder / 10);
			remainder %= 10;
		}
		*--end = (char) ('0' + remainder);
		while (first < bytes.len && magnitude[first] == 0)
			first++;
	}
	if (negative)
		*--end = '-';
	return end;
}

Value
convert_decimal_to_number(const Value *value)
{
	Value number = *value;
	int fraction = Max(value->scale, 0);
	Bytes bytes;
	size_t room;
	char *end;
	char *text;

	/* Kafka Connect can be set to write its decimals as plain numbers. */
	number.unit = UNIT_NONE;
	if (value->kind == VALUE_NUMBER || value->kind == VALUE_INTEGER || value->kind == VALUE_FLOAT)
		return number;

	bytes = convert_to_bytes(value);
	if (value->scale == SCALE_UNKNOWN)
		reject_value(value, ERRCODE_DATA_EXCEPTION, "is a decimal whose schema gives no scale",
					 NULL);
	if (bytes.len == 0 || bytes.len > MAX_DECIMAL_BYTES)
		reject_value(value, ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
					 "is not a decimal of 1 to 1024 bytes", NULL);

	room = bytes.len * 3 + fraction + 2;
	end = (char *) palloc0(room + 1) + room;
	text = write_integer_backwards(bytes, fraction + 1, end);
	if (value->scale > 0)
		text = psprintf("%.*s.%s", (int) (end - text) - fraction, text, end - fraction);
	else if (value->scale < 0)
		text = psprintf("%se%d", text, -value->scale);
	return value_from_text(VALUE_NUMBER, text);
}
