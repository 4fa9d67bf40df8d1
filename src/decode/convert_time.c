/*
 * Values to dates and timestamps.
 *
 * Every spelling is first read as a Moment, which knows whether it had a zone, and one function
 * makes the column's type of that.  The result never depends on DateStyle or on the clock.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "common/string.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/datetime.h"
#include "utils/formatting.h"

#include "decode/convert.h"
#include "decode/reject.h"
#include "decode/text.h"
#include "decode/time_text.h"

#define MICROSECOND_DIGITS 6

/* Java has no infinite times.  Its drivers write them as years beyond this, the last of a date. */
#define LAST_YEAR 5874897

#define TEMPLATE_HINT                                                                              \
	"Set the column's option format to a to_timestamp template, such as 'DD/MM/YYYY HH24:MI'."

typedef struct Moment
{
	Timestamp time;
	bool zoned; /* the time is in UTC, rather than on a wall clock */
} Moment;

static void __attribute__((noreturn, cold))
reject_range(const Value *value)
{
	reject_value(value, ERRCODE_DATETIME_VALUE_OUT_OF_RANGE, "is out of range for a date or time",
				 "Check that the column's option format names the right unit.");
}

/* Negative unless both are digits, even when added to a hundred times another result. */
static inline int
two_digits(const char *at)
{
	return text_is_digit(at[0]) && text_is_digit(at[1]) ? (at[0] - '0') * 10 + (at[1] - '0')
														: -10000;
}

/* Rounds as PostgreSQL's own parser does.  Returns where the digits end, or NULL. */
static const char *
parse_iso_fraction(const char *at, const char *end, int64 *microseconds)
{
	const char *first = at;
	int digits = 0;
	int power = 1;

	for (; at < end && at - first < 9 && text_is_digit(*at); at++)
	{
		digits = digits * 10 + (*at - '0');
		power *= 10;
	}
	*microseconds = at - first <= MICROSECOND_DIGITS ? (int64) digits * (1000000 / power)
													 : (int64) rint((double) digits / power * 1e6);
	return at > first ? at : NULL;
}

static bool
parse_iso_zone(const char *at, const char *end, Moment *moment)
{
	ptrdiff_t len = end - at;
	int hours;
	int minutes;

	moment->zoned = len > 0;
	if (len == 0 || (len == 1 && (*at == 'Z' || *at == 'z')))
		return true;
	if ((*at != '+' && *at != '-') || (len != 3 && len != 5 && (len != 6 || at[3] != ':')))
		return false;
	hours = two_digits(at + 1);
	minutes = len == 3 ? 0 : two_digits(end - 2);
	if (hours < 0 || hours > MAX_TZDISP_HOUR || minutes < 0 || minutes >= MINS_PER_HOUR)
		return false;
	moment->time += (*at == '+' ? -1 : 1) * (hours * USECS_PER_HOUR + minutes * USECS_PER_MINUTE);
	return true;
}

/* The usual forms of ISO 8601; false for all else, right or wrong. */
static bool
parse_iso(Bytes text, bool keep_fraction, Moment *moment)
{
	const char *at = text.data;
	const char *end = at + text.len;
	int year, month, day, hour, minute, second;
	int64 fraction = 0;

	if ((text.len != 10 && text.len < 19) || at[4] != '-' || at[7] != '-')
		return false;
	year = two_digits(at) * 100 + two_digits(at + 2);
	month = two_digits(at + 5);
	day = two_digits(at + 8);
	if (year < 1 || month < 1 || month > MONTHS_PER_YEAR || day < 1 ||
		day > day_tab[isleap(year)][month - 1])
		return false;
	*moment = (Moment) {(date2j(year, month, day) - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY, false};
	if (text.len == 10)
		return true;

	if ((at[10] != 'T' && at[10] != ' ' && at[10] != 't') || at[13] != ':' || at[16] != ':')
		return false;
	hour = two_digits(at + 11);
	minute = two_digits(at + 14);
	second = two_digits(at + 17);
	if ((hour | minute | second) < 0 || hour >= HOURS_PER_DAY || minute >= MINS_PER_HOUR ||
		second >= SECS_PER_MINUTE)
		return false;
	at += 19;
	if (at < end && (*at == '.' || *at == ','))
		at = parse_iso_fraction(at + 1, end, &fraction);
	moment->time += hour * USECS_PER_HOUR + minute * USECS_PER_MINUTE + second * USECS_PER_SEC +
					(keep_fraction ? fraction : 0);
	return at && parse_iso_zone(at, end, moment);
}

/*
 * ISO 8601's years with a sign, in which 1 BC is zero.  The calendar repeats every 400 years, so
 * the rest is read as if it were in a year of four digits.
 */
static bool
parse_iso_signed_year(const Value *value, Bytes text, Moment *moment)
{
	const int64 cycle = INT64CONST(146097) * USECS_PER_DAY;
	char *copy = pnstrdup(text.data, Min(text.len, MAXDATELEN));
	char *rest;
	int64 year = strtoi64(copy, &rest, 10);
	int64 shift;

	if (strlen(copy) != text.len || (*copy != '+' && *copy != '-') || rest - copy < 5 ||
		rest - copy > 11 ||
		!parse_iso(text_bytes(psprintf("%d%s", (int) (2000 + year % 400), rest)), true, moment))
		return false;
	if (year > LAST_YEAR || year < -LAST_YEAR)
		moment->time = year > 0 ? DT_NOEND : DT_NOBEGIN;
	else if (pg_mul_s64_overflow(year / 400 - 5, cycle, &shift) ||
			 pg_add_s64_overflow(moment->time, shift, &moment->time) ||
			 !IS_VALID_TIMESTAMP(moment->time))
		reject_range(value);
	return true;
}

static Timestamp
call_input_function(PGFunction function, const char *text)
{
	return DatumGetTimestamp(DirectFunctionCall3(function, CStringGetDatum(text),
												 ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

static Timestamp
change_zone(PGFunction cast, Timestamp time)
{
	return DatumGetTimestamp(DirectFunctionCall1(cast, TimestampGetDatum(time)));
}

void
convert_reject_bare_count(const Value *value)
{
	reject_value(
		value, ERRCODE_INVALID_DATETIME_FORMAT, "is a number, and its unit is not known",
		"Set the column's option format to 'epoch_s', 'epoch_ms', 'epoch_us' or 'epoch_ns'.");
}

static Moment
read_unusual(const Value *value, Bytes text, bool keep_fraction)
{
	char *lower = time_text_prepare(text);
	Timestamp wall_clock;
	TimestampTz instant;
	bool is_basic_date = value->kind == VALUE_STRING && lower && text.len == 8 &&
						 strspn(lower, "0123456789") == 8 &&
						 (two_digits(lower) == 19 || two_digits(lower) == 20);

	if (convert_is_number(value) && !is_basic_date)
		convert_reject_bare_count(value);
	if (lower == NULL || !time_text_has_sure_date(lower))
		reject_value(value, ERRCODE_INVALID_DATETIME_FORMAT,
					 "is not a date in ISO 8601, or with a month's name and a full year",
					 TEMPLATE_HINT);
	if (!keep_fraction)
		time_text_zero_fraction(lower);

	/* timestamp_in ignores a zone, so the two disagree only if the text has one that matters. */
	instant = call_input_function(timestamptz_in, lower);
	wall_clock = call_input_function(timestamp_in, lower);
	if (change_zone(timestamp_timestamptz, wall_clock) == instant)
		return (Moment) {wall_clock, false};
	return (Moment) {instant, true};
}

static int
year_of(Timestamp time)
{
	int year, month, day;

	j2date((int) (time / USECS_PER_DAY) + POSTGRES_EPOCH_JDATE, &year, &month, &day);
	return year;
}

/* Strictly, unlike to_timestamp, which passes over text that is left over or missing. */
static bool
parse_by_template(text *input, text *template, Moment *moment)
{
	Oid type;
	int32 typmod;
	int zone;
	Datum parsed =
		parse_datetime(input, template, DEFAULT_COLLATION_OID, true, &type, &typmod, &zone, NULL);

	if (type == DATEOID)
		parsed = DirectFunctionCall1(date_timestamp, parsed);
	else if (type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		return false;
	*moment = (Moment) {DatumGetTimestamp(parsed), type == TIMESTAMPTZOID};
	return true;
}

static Moment
read_by_template(const Value *value, text *template)
{
	char *input = text_of_value_cstring(value, false);
	Moment moment;

	if (!parse_by_template(cstring_to_text(input), template, &moment))
		reject_value(value, ERRCODE_INVALID_DATETIME_FORMAT, "has no date", TEMPLATE_HINT);

	/* YYYY takes "27" for the year 27. */
	if (year_of(moment.time) < 100 && !strstr(input, "000"))
		reject_value(value, ERRCODE_INVALID_DATETIME_FORMAT, "does not give its year in full",
					 "Write YY for a year of two digits in the column's option format.");
	return moment;
}

static int64
read_microseconds(const Value *value, Unit unit, int scale)
{
	int64 microseconds;

	if (!convert_scale_number(value, unit == UNIT_DAYS ? SECS_PER_DAY : 1,
							  MICROSECOND_DIGITS - (unit == UNIT_DAYS ? 0 : scale), &microseconds))
		reject_range(value);
	return microseconds;
}

/* The counts that Debezium has for infinity: of days, of milliseconds and of microseconds. */
static bool
is_endless(const Value *value, Unit unit, int scale, Timestamp *time)
{
	int64 count;

	if (scale > MICROSECOND_DIGITS || !convert_scale_number(value, 1, 0, &count))
		return false;
	*time = count > 0 ? DT_NOEND : DT_NOBEGIN;
	if (unit == UNIT_DAYS)
		return count == 2146033979 || count == -2147472691;
	return count == INT64CONST(9223372036825200000) || count == INT64CONST(-9223372036832400000) ||
		   count == PG_INT64_MAX || count == PG_INT64_MIN;
}

static Moment
read_epoch(const Value *value, Unit unit, int scale)
{
	Moment moment = {.zoned = unit == UNIT_INSTANT};

	if (unit == UNIT_TIME_OF_DAY || unit == UNIT_DURATION)
		reject_value(value, ERRCODE_INVALID_DATETIME_FORMAT,
					 unit == UNIT_DURATION ? "is a length of time"
										   : "is a time of day, with no date",
					 unit == UNIT_DURATION ? "Make the column interval." : "Make the column time.");
	if (value->unit != UNIT_NONE && is_endless(value, unit, scale, &moment.time))
		return moment;
	if (pg_add_s64_overflow(read_microseconds(value, unit, scale), UNIX_EPOCH, &moment.time) ||
		!IS_VALID_TIMESTAMP(moment.time))
		reject_range(value);
	return moment;
}

static Moment
read_moment(const Target *target, const Value *value)
{
	/* The message's own schema knows better than the table what this producer meant. */
	Format count = value->unit > UNIT_UNKNOWN && !value_is_container(value)
					   ? (Format) {value->unit, value->scale}
					   : target->format;
	Moment moment;
	Bytes text;

	if (count.unit != UNIT_NONE)
	{
		moment = read_epoch(value, count.unit, count.scale);
		if (target->from_debezium && target->type != TIMESTAMPTZOID)
			moment.zoned = false;
		return moment;
	}
	if (target->format.template)
		return read_by_template(value, target->format.template);

	/* Rounding must not carry the last instant of a day into the next date. */
	text = text_trimmed(value);
	if (likely(parse_iso(text, target->type != DATEOID, &moment)))
		return moment;
	if (parse_iso_signed_year(value, text, &moment))
		return moment;
	return read_unusual(value, text, target->type != DATEOID);
}

Datum
convert_dated(Target *target, const Value *value, Rows *rows)
{
	Moment moment = read_moment(target, value);
	Datum result;

	if (moment.zoned != (target->type == TIMESTAMPTZOID))
		moment.time =
			change_zone(moment.zoned ? timestamptz_timestamp : timestamp_timestamptz, moment.time);
	result = TimestampGetDatum(moment.time);
	if (target->type == DATEOID)
		return DirectFunctionCall1(timestamp_date, result);
	if (target->typmod >= 0)
		result = DirectFunctionCall2(timestamp_scale, result, Int32GetDatum(target->typmod));
	return FLOAT8PASSBYVAL ? result : convert_keep(target, result, rows);
}

Value
convert_time_to_string(const Value *value)
{
	char *text = palloc(MAXDATELEN + 1);
	struct pg_tm fields;
	fsec_t fraction;

	if (value->unit == UNIT_DURATION)
	{
		int64 length = read_microseconds(value, value->unit, value->scale);
		struct pg_itm span;

		interval2itm((Interval) {.time = length}, &span);
		EncodeInterval(&span, INTSTYLE_ISO_8601, text);
	}
	else if (value->unit == UNIT_TIME_OF_DAY)
	{
		int64 time = read_microseconds(value, value->unit, value->scale);

		if (time < 0 || time > USECS_PER_DAY)
			reject_range(value);
		time2tm(time, &fields, &fraction);
		EncodeTimeOnly(&fields, fraction, false, 0, USE_XSD_DATES, text);
	}
	else
	{
		Moment moment = read_epoch(value, value->unit, value->scale);

		if (TIMESTAMP_NOT_FINITE(moment.time))
			return value_from_text(VALUE_STRING, moment.time > 0 ? "infinity" : "-infinity");
		if (timestamp2tm(moment.time, NULL, &fields, &fraction, NULL, NULL) != 0)
			reject_range(value);
		fields.tm_isdst = 0;
		if (value->unit == UNIT_DAYS)
			EncodeDateOnly(&fields, USE_XSD_DATES, text);
		else
			EncodeDateTime(&fields, fraction, moment.zoned, 0, NULL, USE_XSD_DATES, text);
	}
	return value_from_text(VALUE_STRING, text);
}

static void
template_error_context(void *format)
{
	errcontext("option \"format\" with value \"%s\", read as a to_timestamp template",
			   (char *) format);
}

/* A template that cannot read back what it wrote would reject every event. */
bool
convert_template_is_usable(const char *format)
{
	ErrorContextCallback context = {error_context_stack, template_error_context,
									unconstify(char *, format)};
	text *template = cstring_to_text(format);

	/* A Wednesday in September, so that no name is padded. */
	Timestamp sample = call_input_function(timestamptz_in, "2027-09-15 10:34:56");
	Datum written;
	Moment moment;
	bool usable;

	error_context_stack = &context;
	written = DirectFunctionCall2Coll(timestamptz_to_char, DEFAULT_COLLATION_OID,
									  TimestampTzGetDatum(sample), PointerGetDatum(template));
	usable = parse_by_template(DatumGetTextPP(written), template, &moment) &&
			 abs(year_of(moment.time) - year_of(sample)) <= 1;
	error_context_stack = context.previous;
	return usable;
}
