/*
 * The converter: values to Datums of a column's type.
 */
#ifndef EVENT_INGEST_CONVERT_H
#define EVENT_INGEST_CONVERT_H

#include "fmgr.h"

#include "decode/rows.h"
#include "decode/value.h"

typedef struct Target Target;

/* The value is neither missing nor null.  The Datum is in rows, or palloc'd if that is NULL. */
typedef Datum (*Converter)(Target *target, const Value *value, Rows *rows);

/* The column option format: a unit for what has none, or a template for to_timestamp, or neither.
 */
typedef struct Format
{
	Unit unit;
	int16 scale;
	text *template;
} Format;

/* A type, and how values become it. */
struct Target
{
	Converter convert;
	Oid type; /* below any domains */
	int32 typmod;
	int16 length;
	bool by_value;
	char align;
	char category;
	bool replace_invalid;
	Format format;
	bool applies_format; /* its converter knows nothing of the format */
	bool from_debezium;	 /* which writes times that have no zone as if they were in UTC */
	Target *element;	 /* of an array */

	Oid domain; /* or InvalidOid */
	void *domain_cache;
	bool checking_domain;

	MemoryContext context;
	FmgrInfo input; /* looked up at the first use */
	Oid input_parameter;
};

/* Sets a target up in the current memory context.  format may be NULL. */
extern void target_init(Target *target, Oid type, int32 typmod, const char *format,
						bool replace_invalid);

/* Whether the type is date, timestamp or timestamptz. */
extern bool target_is_dated(const Target *target);

/* The target itself, or what its arrays hold. */
extern Target *target_innermost(Target *target);

/* If the target's format does not suit its type, the types that it would suit; else NULL. */
extern const char *target_format_needs(const Target *target);

/* Raises unless the text is a value of the column option format. */
extern void convert_validate_format(const char *format);

/* Raises unless the target's domain allows the Datum. */
extern void target_check_domain(Target *target, Datum datum, bool isnull);

/* After an error: whether it came from a domain's constraints.  Readies the target for reuse. */
extern bool target_failed_in_domain(Target *target);

extern Datum convert_with_unit(Target *target, const Value *value, Rows *rows);

/* Converts a value that is not missing, or rejects it. */
static inline Datum
convert_value(Target *target, const Value *value, Rows *rows, bool *isnull)
{
	Datum datum = (Datum) 0;

	*isnull = value->kind == VALUE_NULL;
	if (!*isnull)
		datum = likely(value->unit == UNIT_NONE && !target->applies_format)
					? target->convert(target, value, rows)
					: convert_with_unit(target, value, rows);
	if (unlikely(OidIsValid(target->domain)))
		target_check_domain(target, datum, *isnull);
	return datum;
}

/* The rest is shared by the converter's own files. */

/* convert.c */
extern Datum convert_by_input_function(Target *target, const Value *value, Rows *rows);
extern Datum convert_keep(const Target *target, Datum datum, Rows *rows);
extern Datum convert_to_varlena(Bytes bytes, Rows *rows);

/* Bytes as they are, or those of a string in base64. */
extern Bytes convert_to_bytes(const Value *value);

/* convert_number.c */
extern Datum convert_integer(Target *target, const Value *value, Rows *rows);
extern Datum convert_float(Target *target, const Value *value, Rows *rows);
extern Datum convert_numeric(Target *target, const Value *value, Rows *rows);
extern Datum convert_boolean(Target *target, const Value *value, Rows *rows);

/* A VALUE_NUMBER as a numeric, in the current memory context. */
extern Datum convert_number_to_numeric(const Value *value);

/* The VALUE_NUMBER that a value of UNIT_DECIMAL stands for. */
extern Value convert_decimal_to_number(const Value *value);

/* Whether the value is a number, or a string that spells one in digits. */
extern bool convert_is_number(const Value *value);

/* Such a number times factor times 10^exponent, rounded; false if that is no int64. */
extern bool convert_scale_number(const Value *value, int64 factor, int exponent, int64 *result);

/* convert_time.c */
extern Datum convert_dated(Target *target, const Value *value, Rows *rows);

extern void convert_reject_bare_count(const Value *value) __attribute__((noreturn, cold));

/* Whether a to_timestamp template can read a date.  It may raise instead. */
extern bool convert_template_is_usable(const char *format);

/* The ISO 8601 string that a number with a unit of time stands for. */
extern Value convert_time_to_string(const Value *value);

/* convert_clock.c */
extern Datum convert_clock(Target *target, const Value *value, Rows *rows);
extern Datum convert_interval(Target *target, const Value *value, Rows *rows);

/* convert_unit.c */
extern Format convert_parse_format(const char *format);

/* The plain number or string that a value with a unit stands for. */
extern Value convert_spell_out(const Value *value);

/* convert_nested.c */
extern Datum convert_json(Target *target, const Value *value, Rows *rows);
extern Datum convert_jsonb(Target *target, const Value *value, Rows *rows);
extern Datum convert_array(Target *target, const Value *value, Rows *rows);

#endif
