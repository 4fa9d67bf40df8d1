/*
 * JSON's grammar: the only file that reads it, and the only caller of PostgreSQL's lexer.
 *
 * Every byte of a document is checked, wanted or not, but nothing is copied, unescaped or checked
 * for its encoding.  The lexer judges numbers, words and strings with anything unusual in them.
 * It is spared punctuation, strings of plain ASCII, short whole numbers, and keys that repeat the
 * bytes of one that passed before, which is most of a message.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "decode/json.h"
#include "decode/reject.h"

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

static void read_container(JsonReader *reader, Member *member, Value *value, int depth);

static void __attribute__((noreturn, cold))
reject_syntax(const JsonReader *reader, const char *expected)
{
	int position = (int) (reader->at - reader->lexer.input) + 1;

	if (reader->at == reader->end)
		reject(ERRCODE_INVALID_TEXT_REPRESENTATION,
			   errdetail("The %s is not valid JSON: expected %s at byte %d, but it ends there.",
						 reader->what, expected, position));
	reject(
		ERRCODE_INVALID_TEXT_REPRESENTATION,
		errdetail("The %s is not valid JSON: expected %s at byte %d, but found: %s", reader->what,
				  expected, position,
				  reject_show_bytes(reader->at, Min(reader->end - reader->at, 24))),
		(uint8) reader->lexer.input[0] <= 1
			? errhint(
				  "If it is Avro, set the table's option format to 'avro'. Protobuf is not supported.")
			: 0);
}

static void
start_reading(JsonReader *reader, Bytes bytes, size_t start, const char *what)
{
	reader->at = bytes.data + start;
	reader->end = bytes.data + bytes.len;
	reader->what = what;

	/* Told of a multibyte encoding, the lexer may look past the end for a bad character's rest. */
	reader->lexer = (JsonLexContext) {.input = unconstify(char *, bytes.data),
									  .input_length = (int) bytes.len,
									  .input_encoding = PG_SQL_ASCII};
}

/* Moves to the next byte that is not white space and returns it; zero at the end. */
static pg_attribute_always_inline char
peek(JsonReader *reader)
{
	for (; likely(reader->at < reader->end); reader->at++)
	{
		char c = *reader->at;

		if (likely(c > ' ') || (c != ' ' && c != '\n' && c != '\r' && c != '\t'))
			return c;
	}
	return '\0';
}

static pg_attribute_always_inline bool
accept_byte(JsonReader *reader, char c)
{
	if (peek(reader) != c)
		return false;
	reader->at++;
	return true;
}

static pg_attribute_always_inline void
set_value(Value *value, ValueKind kind, int flags, const char *start, const char *end)
{
	value->data = start;
	value->len = (int) (end - start);
	value->kind = kind;
	value->flags = flags;
}

/* Eight bytes, the first of them lowest. */
static pg_attribute_always_inline uint64
load_word(const char *at)
{
	uint64 word;

	memcpy(&word, at, sizeof(word));
#ifdef WORDS_BIGENDIAN
	word = pg_bswap64(word);
#endif
	return word;
}

/* The first quote, backslash, control character or byte beyond ASCII; else the end. */
static pg_attribute_always_inline const char *
skip_plain_text(const char *at, const char *end)
{
	for (; end - at >= (int) sizeof(uint64); at += sizeof(uint64))
	{
		uint64 word = load_word(at);
		uint64 special;

		/* A borrow can flag a byte falsely, but only after one that was flagged truly. */
		special = (word | (word - EACH_BYTE(' ')) | ((word ^ EACH_BYTE('"')) - EACH_BYTE(1)) |
				   ((word ^ EACH_BYTE('\\')) - EACH_BYTE(1))) &
				  EACH_BYTE(0x80);
		if (special)
			return at + pg_rightmost_one_pos64(special) / BITS_PER_BYTE;
	}
	while (at < end && (signed char) *at >= ' ' && *at != '"' && *at != '\\')
		at++;
	return at;
}

static void __attribute__((noreturn, cold))
reject_token(JsonReader *reader, JsonParseErrorType error)
{
	const char *stop = reader->lexer.token_terminator;

	if (reader->at == reader->end || *reader->at != '"')
		reject_syntax(reader, "a value");
	if (error == JSON_INVALID_TOKEN)
	{
		reader->at = reader->end;
		reject_syntax(reader, "a closing quote");
	}
	if (error == JSON_ESCAPING_REQUIRED)
	{
		while (reader->at < reader->end && (unsigned char) *reader->at >= ' ')
			reader->at++;
		reject_syntax(reader, "an escape in place of a control character");
	}
	while (stop > reader->at && *--stop != '\\')
		;
	reader->at = stop;
	reject_syntax(reader, "a valid escape");
}

static void
lex_scalar(JsonReader *reader, Value *value)
{
	const char *start = reader->at;
	JsonParseErrorType error;
	const char *end;

	reader->lexer.token_terminator = unconstify(char *, start);
	error = json_lex(&reader->lexer);
	if (unlikely(error != JSON_SUCCESS))
		reject_token(reader, error);
	end = reader->lexer.token_terminator;

	switch (reader->lexer.token_type)
	{
		case JSON_TOKEN_STRING:
			set_value(value, VALUE_STRING,
					  VALUE_QUOTED | (memchr(start, '\\', end - start) ? VALUE_ESCAPED : 0),
					  start + 1, end - 1);
			break;
		case JSON_TOKEN_NUMBER:
			set_value(value, VALUE_NUMBER, VALUE_PLAIN, start, end);
			break;
		case JSON_TOKEN_TRUE:
		case JSON_TOKEN_FALSE:
			set_value(value, VALUE_BOOLEAN, VALUE_PLAIN, start, end);
			break;
		case JSON_TOKEN_NULL:
			set_value(value, VALUE_NULL, VALUE_PLAIN, start, end);
			break;
		default:
			reject_syntax(reader, "a value");
	}
	reader->at = end;
}

static pg_attribute_always_inline void
read_string(JsonReader *reader, Value *value)
{
	const char *start = reader->at + 1;
	const char *stop = skip_plain_text(start, reader->end);

	if (likely(stop < reader->end && *stop == '"'))
	{
		set_value(value, VALUE_STRING, VALUE_QUOTED | VALUE_PLAIN, start, stop);
		reader->at = stop + 1;
	}
	else
		lex_scalar(reader, value);
}

/* How many of these eight bytes are digits before the first that is not. */
static pg_attribute_always_inline int
count_digits(const char *at)
{
	uint64 word = load_word(at) ^ EACH_BYTE('0');
	uint64 others = (word | (word + EACH_BYTE(0x80 - 10))) & EACH_BYTE(0x80);

	return others ? pg_rightmost_one_pos64(others) / BITS_PER_BYTE : (int) sizeof(word);
}

/* For what begins with a digit from 1 to 9. */
static pg_attribute_always_inline void
read_number(JsonReader *reader, Value *value)
{
	const char *start = reader->at;

	if (likely(reader->end - start > (int) sizeof(uint64)))
	{
		const char *stop = start + count_digits(start);

		if (*stop == ',' || *stop == '}' || *stop == ']')
		{
			set_value(value, VALUE_NUMBER, VALUE_PLAIN, start, stop);
			reader->at = stop;
			return;
		}
	}
	lex_scalar(reader, value);
}

/* member is NULL where nothing inside the value is wanted. */
static pg_attribute_always_inline void
read_value(JsonReader *reader, Member *member, Value *value, int depth)
{
	char c = peek(reader);

	if (c == '"')
		read_string(reader, value);
	else if (c >= '1' && c <= '9')
		read_number(reader, value);
	else if (c == '{' || c == '[')
		read_container(reader, member, value, depth + 1);
	else
		lex_scalar(reader, value);
}

static pg_attribute_always_inline void
read_key(JsonReader *reader, Value *key)
{
	if (unlikely(peek(reader) != '"'))
		reject_syntax(reader, "a key in double quotes");
	read_string(reader, key);
}

static pg_attribute_always_inline void
read_colon(JsonReader *reader)
{
	if (unlikely(!accept_byte(reader, ':')))
		reject_syntax(reader, "\":\"");
}

/* Most keys are too short to be worth a call. */
static pg_attribute_always_inline bool
same_bytes(const char *a, const char *b, int len)
{
	if (len >= 8 && len <= 16)
		return memcmp(a, b, 8) == 0 && memcmp(a + len - 8, b + len - 8, 8) == 0;
	if (len >= 4 && len < 8)
		return memcmp(a, b, 4) == 0 && memcmp(a + len - 4, b + len - 4, 4) == 0;
	return memcmp(a, b, len) == 0;
}

static pg_attribute_always_inline bool
accept_key(JsonReader *reader, const KnownKey *key)
{
	int len = key->spelling.len;

	if (peek(reader) != '"' || reader->end - reader->at < len + 2 || reader->at[len + 1] != '"' ||
		!same_bytes(reader->at + 1, key->spelling.data, len))
		return false;
	reader->at += len + 2;
	return true;
}

/* Producers keep their keys in one order, so the key that came next last time is tried first. */
static void
match_pairs(JsonReader *reader, Member *object, int depth)
{
	KnownKey **expected = &object->first_key;

	do
	{
		KnownKey *known = *expected;
		const Value *key;
		KeyMatch match;
		Value new_key;
		Value unwanted;
		Value *value;

		if (unlikely(known == NULL || !accept_key(reader, known)))
		{
			CHECK_FOR_INTERRUPTS();
			read_key(reader, &new_key);
			known = member_know_key(object, &new_key);
			if (known)
				*expected = known;
		}
		if (likely(known))
		{
			key = &known->spelling;
			match = known->match;
			expected = &known->successor;
		}
		else
		{
			key = &new_key;
			match = member_match(object, key);
		}

		read_colon(reader);
		value = match.exact ? &match.exact->value : &unwanted;
		read_value(reader, match.exact, value, depth);
		if (match.loose)
			member_set_loose(match.loose, key, value);
	} while (accept_byte(reader, ','));
}

static void
skip_pairs(JsonReader *reader, int depth)
{
	Value unwanted;

	do
	{
		read_key(reader, &unwanted);
		read_colon(reader);
		read_value(reader, NULL, &unwanted, depth);
	} while (accept_byte(reader, ','));
}

static void
read_elements(JsonReader *reader, Member *wanted, int depth)
{
	Value unwanted;
	int index = 0;

	do
	{
		if (wanted && wanted->index == index++)
		{
			read_value(reader, wanted, &wanted->value, depth);
			wanted = wanted->sibling;
		}
		else
			read_value(reader, NULL, &unwanted, depth);
	} while (accept_byte(reader, ','));
}

static pg_attribute_always_inline bool
is_familiar(const JsonReader *reader, const char *start, Bytes familiar)
{
	return unlikely(familiar.len > 0) && familiar.len <= (size_t) (reader->end - start) &&
		   memcmp(start, familiar.data, familiar.len) == 0;
}

static void
read_container(JsonReader *reader, Member *member, Value *value, int depth)
{
	const char *start = reader->at++;
	bool is_object = *start == '{';
	char closing = is_object ? '}' : ']';

	if (unlikely(depth > UNCHECKED_NESTING))
		reject_if_too_deep(depth, reader->what, (int) (reader->at - reader->lexer.input));
	CHECK_FOR_INTERRUPTS();
	if (member)
		member_forget_children(member);

	if (member && is_familiar(reader, start, member->familiar))
		reader->at = start + member->familiar.len;
	else if (!accept_byte(reader, closing))
	{
		if (!is_object)
			read_elements(reader, member ? member->indexes : NULL, depth);
		else if (member && member->keys)
			match_pairs(reader, member, depth);
		else
			skip_pairs(reader, depth);
		if (unlikely(!accept_byte(reader, closing)))
			reject_syntax(reader, is_object ? "\",\" or \"}\"" : "\",\" or \"]\"");
	}
	set_value(value, is_object ? VALUE_OBJECT : VALUE_ARRAY, 0, start, reader->at);
}

void
json_walk(Bytes bytes, size_t start, const char *what, Member *root)
{
	JsonReader reader;

	start_reading(&reader, bytes, start, what);
	read_value(&reader, root, &root->value, 0);
	peek(&reader);
	if (unlikely(reader.at < reader.end))
		reject_syntax(&reader, "the end");
}

void
json_walk_value(const Value *value, Member *root)
{
	if (value->kind == VALUE_OBJECT || value->kind == VALUE_ARRAY)
		json_walk((Bytes) {value->data, value->len}, 0, "value", root);
	else
		set_value(&root->value, value->kind, value->flags, value->data, value->data + value->len);
}

void
json_open(JsonReader *reader, const Value *container)
{
	start_reading(reader, (Bytes) {container->data, container->len}, 1, "value");
}

/* An opened container is known to be valid, so its commas need no counting. */
static bool
read_next(JsonReader *reader, Member *member, Value *value)
{
	accept_byte(reader, ',');
	if (accept_byte(reader, ']') || accept_byte(reader, '}'))
		return false;
	read_value(reader, member, value, 0);
	return true;
}

bool
json_next_element(JsonReader *reader, Value *element)
{
	return read_next(reader, NULL, element);
}

bool
json_walk_next_element(JsonReader *reader, Member *root)
{
	return read_next(reader, root, &root->value);
}

bool
json_next_pair(JsonReader *reader, Value *key, Value *value)
{
	if (!read_next(reader, NULL, key))
		return false;
	read_colon(reader);
	return read_next(reader, NULL, value);
}

char
json_next_token(JsonReader *reader, Value *scalar)
{
	char c = peek(reader);

	if (c == ',' || c == ':')
	{
		reader->at++;
		c = peek(reader);
	}
	if (c == '{' || c == '}' || c == '[' || c == ']')
		return *reader->at++;
	read_value(reader, NULL, scalar, 0);
	return '\0';
}
