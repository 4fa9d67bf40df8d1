/*
 * Values to times of day and intervals.  Their input functions do the work, once they have nothing
 * left to guess.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "decode/convert.h"
#include "decode/reject.h"
#include "decode/text.h"
#include "decode/time_text.h"

#define DIGITS "0123456789"

static Datum
convert_respelt(Target *target, const char *text, Rows *rows)
{
	Value respelt = value_from_text(VALUE_STRING, text);

	return convert_by_input_function(target, &respelt, rows);
}

Datum
convert_clock(Target *target, const Value *value, Rows *rows)
{
	const char *text = time_text_prepare(text_trimmed(value));
	const char *rest = text ? strchr(text, ':') : NULL;
	Datum result;

	if (convert_is_number(value))
		convert_reject_bare_count(value);
	if (rest == NULL)
		reject_value(value, ERRCODE_INVALID_DATETIME_FORMAT, "is not a time such as 13:04:05",
					 "Read it into a text column, and convert it in SQL.");
	result = convert_respelt(target, text, rows);

	/* With no date it cannot be converted to the stream's zone. */
	rest += strspn(rest, DIGITS ":. ");
	if (target->type == TIMEOID && *rest && strcmp(rest, "am") != 0 && strcmp(rest, "pm") != 0)
		reject_value(value, ERRCODE_INVALID_DATETIME_FORMAT, "has a zone, which would be lost",
					 "Make the column timetz.");
	return result;
}

Datum
convert_interval(Target *target, const Value *value, Rows *rows)
{
	Bytes trimmed = text_trimmed(value);
	const char *text = pnstrdup(trimmed.data, trimmed.len);
	const char *days = text + (*text == '-');
	const char *point = days + strspn(days, DIGITS);

	if (convert_is_number(value))
		convert_reject_bare_count(value);

	/* .NET writes a day and two hours as "1.02:00:00", which is 1.02 days to the input function. */
	if (point == days || *point != '.' || point[1 + strspn(point + 1, DIGITS)] != ':' ||
		strlen(text) != trimmed.len)
		return convert_by_input_function(target, value, rows);
	return convert_respelt(
		target,
		psprintf("%.*s days %s%s", (int) (point - text), text, days > text ? "-" : "", point + 1),
		rows);
}
