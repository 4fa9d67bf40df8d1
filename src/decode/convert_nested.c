/*
 * Values to json, jsonb and arrays.
 *
 * Their parts are built in the current memory context, whose size is watched: a message of tiny
 * elements takes many times its own length there.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/json.h"
#include "utils/jsonb.h"

#include "decode/convert.h"
#include "decode/parts.h"
#include "decode/reject.h"
#include "decode/text.h"

#define PARTS_BETWEEN_CHECKS 64

static void
count_part(int64 count)
{
	if (count % PARTS_BETWEEN_CHECKS == PARTS_BETWEEN_CHECKS - 1)
	{
		CHECK_FOR_INTERRUPTS();
		reject_if_memory_exceeded();
	}
}

/* Bare bytes, as of a header, are taken to hold a document where a column expects one. */
static Value
as_document(const Value *value)
{
	Member root = {0};

	if (value->kind == VALUE_FLOAT || (value->flags & VALUE_AVRO))
		return avro_as_in_json(value);
	if (value->kind != VALUE_BYTES)
		return *value;
	json_walk((Bytes) {value->data, value->len}, 0, "value", &root);
	return root.value;
}

Datum
convert_json(Target *target, const Value *value, Rows *rows)
{
	Value document = as_document(value);

	if (document.flags & VALUE_QUOTED)
		document = value_from_bytes(VALUE_BYTES, document.data - 1, document.len + 2);
	else if (document.kind == VALUE_STRING)
	{
		StringInfoData quoted;

		initStringInfo(&quoted);
		escape_json(&quoted, text_of_value_cstring(&document, target->replace_invalid));
		return convert_to_varlena((Bytes) {quoted.data, quoted.len}, rows);
	}
	return convert_to_varlena(text_of_value(&document, target->replace_invalid), rows);
}

static JsonbValue
jsonb_scalar(const Target *target, const Value *value)
{
	Bytes text;

	switch (value->kind)
	{
		case VALUE_NULL:
			return (JsonbValue) {.type = jbvNull};
		case VALUE_BOOLEAN:
			return (JsonbValue) {.type = jbvBool, .val.boolean = value->data[0] == 't'};
		case VALUE_NUMBER:
		case VALUE_INTEGER:
		case VALUE_FLOAT:
			return (JsonbValue) {.type = jbvNumeric,
								 .val.numeric = DatumGetNumeric(convert_number_to_numeric(value))};
		default:
			text = text_of_value(value, target->replace_invalid);
			return (JsonbValue) {.type = jbvString,
								 .val.string = {(int) text.len, unconstify(char *, text.data)}};
	}
}

typedef struct JsonbBuilder
{
	const Target *target;
	JsonbParseState *state;
	JsonbValue *closed; /* the container that was closed last */
	bool after_key;
	int64 count;
	Size text_bytes;
} JsonbBuilder;

/* Takes a bracket, or zero with a key or a scalar. */
static void
add_token(JsonbBuilder *builder, char bracket, const Value *scalar)
{
	JsonbParseState **state = &builder->state;
	bool is_key = false;

	count_part(builder->count++);
	if (bracket == '{' || bracket == '[')
		pushJsonbValue(state, bracket == '{' ? WJB_BEGIN_OBJECT : WJB_BEGIN_ARRAY, NULL);
	else if (bracket != '\0')
		builder->closed =
			pushJsonbValue(state, bracket == '}' ? WJB_END_OBJECT : WJB_END_ARRAY, NULL);
	else
	{
		JsonbValue part = jsonb_scalar(builder->target, scalar);

		is_key = !builder->after_key && *state && (*state)->contVal.type == jbvObject;
		pushJsonbValue(state, is_key ? WJB_KEY : builder->after_key ? WJB_VALUE : WJB_ELEM, &part);
	}
	builder->after_key = is_key;
}

static void
add_avro_token(char token, const Value *value, void *arg)
{
	JsonbBuilder *builder = arg;
	Value scalar = value ? avro_as_in_json(value) : (Value) {0};

	/* The schema's names are not copied until the end, when it would be too late to count them. */
	if (scalar.kind == VALUE_STRING && (builder->text_bytes += scalar.len) > MAX_DECODED_BYTES)
		reject_decoded_size();
	add_token(builder, value ? '\0' : token, &scalar);
}

static JsonbValue *
jsonb_container(const Target *target, const Value *container)
{
	JsonbBuilder builder = {.target = target};
	JsonReader reader;
	Value scalar = {0};

	if (container->flags & VALUE_AVRO)
	{
		avro_visit(container, add_avro_token, &builder);
		return builder.closed;
	}
	json_open(&reader, container);
	for (add_token(&builder, container->data[0], &scalar); builder.state != NULL;)
		add_token(&builder, json_next_token(&reader, &scalar), &scalar);
	return builder.closed;
}

Datum
convert_jsonb(Target *target, const Value *value, Rows *rows)
{
	Value document = as_document(value);
	JsonbValue tree = value_is_container(&document) ? *jsonb_container(target, &document)
													: jsonb_scalar(target, &document);

	return convert_keep(target, JsonbPGetDatum(JsonbValueToJsonb(&tree)), rows);
}

typedef struct ArrayBuilder
{
	Target *element;
	const Value *whole;
	bool nests;		  /* an array inside is another dimension, and not one element */
	int ndims;		  /* zero until the first element or empty array shows it */
	int dims[MAXDIM]; /* -1 until known */
	int count;
	int capacity;
	Datum *datums;
	bool *nulls;
} ArrayBuilder;

static void __attribute__((noreturn, cold))
reject_shape(const ArrayBuilder *array)
{
	reject_value(array->whole, ERRCODE_ARRAY_SUBSCRIPT_ERROR,
				 "is ragged, or has more than 6 dimensions", "Make the column jsonb.");
}

static void
require_dimensions(ArrayBuilder *array, int ndims)
{
	if (array->ndims != 0 && array->ndims != ndims)
		reject_shape(array);
	array->ndims = ndims;
}

static void
add_element(ArrayBuilder *array, const Value *element)
{
	if (array->count == array->capacity)
	{
		array->capacity *= 2;
		array->datums = repalloc(array->datums, array->capacity * sizeof(Datum));
		array->nulls = repalloc(array->nulls, array->capacity * sizeof(bool));
	}
	count_part(array->count);
	array->datums[array->count] =
		convert_value(array->element, element, NULL, &array->nulls[array->count]);
	array->count++;
}

static void
add_dimension(ArrayBuilder *array, const Value *value, int dimension)
{
	Value element = {.unit = value->unit, .scale = value->scale};
	Parts parts;
	int length = 0;

	if (dimension == MAXDIM)
		reject_shape(array);
	for (parts_open(&parts, value); parts_next_element(&parts, &element); length++)
	{
		if (element.kind == VALUE_ARRAY && array->nests)
			add_dimension(array, &element, dimension + 1);
		else
		{
			require_dimensions(array, dimension + 1);
			add_element(array, &element);
		}
	}
	if (length == 0)
		require_dimensions(array, dimension + 1);
	if (array->dims[dimension] >= 0 && array->dims[dimension] != length)
		reject_shape(array);
	array->dims[dimension] = length;
}

Datum
convert_array(Target *target, const Value *value, Rows *rows)
{
	int lower_bounds[MAXDIM] = {1, 1, 1, 1, 1, 1};
	Target *element = target->element;
	Value document = as_document(value);
	ArrayBuilder array = {.element = element, .whole = value, .capacity = 16};

	if (document.kind != VALUE_ARRAY)
		reject_value(value, ERRCODE_INVALID_TEXT_REPRESENTATION, "is not an array",
					 "Make the column jsonb if the member is not always an array.");

	for (int i = 0; i < MAXDIM; i++)
		array.dims[i] = -1;
	array.nests = element->type != JSONOID && element->type != JSONBOID && !element->element;
	array.datums = palloc(array.capacity * sizeof(Datum));
	array.nulls = palloc(array.capacity * sizeof(bool));
	add_dimension(&array, &document, 0);

	return convert_keep(target,
						PointerGetDatum(construct_md_array(
							array.datums, array.nulls, array.ndims, array.dims, lower_bounds,
							OidIsValid(element->domain) ? element->domain : element->type,
							element->length, element->by_value, element->align)),
						rows);
}
