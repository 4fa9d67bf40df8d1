/*
 * From a message's bytes to text that PostgreSQL can store.
 *
 * Only what a column reads comes through here, so an oddity elsewhere in a message has no effect.
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "parser/scansup.h"
#include "utils/builtins.h"

#include "decode/avro.h"
#include "decode/reject.h"
#include "decode/text.h"

#define NEVER_IN_UTF8 '\xff'
#define REPLACEMENT_CHARACTER "\xef\xbf\xbd"
#define UNICODE_ESCAPE_LENGTH 6

const uint8 text_hex_digits[256] = {
	['0'] = 1,	['1'] = 2,	['2'] = 3,	['3'] = 4,	['4'] = 5,	['5'] = 6,	['6'] = 7,	['7'] = 8,
	['8'] = 9,	['9'] = 10, ['a'] = 11, ['b'] = 12, ['c'] = 13, ['d'] = 14, ['e'] = 15, ['f'] = 16,
	['A'] = 11, ['B'] = 12, ['C'] = 13, ['D'] = 14, ['E'] = 15, ['F'] = 16,
};

static pg_wchar
escaped_code_unit(const char *escape)
{
	pg_wchar unit = 0;

	for (int i = 2; i < UNICODE_ESCAPE_LENGTH; i++)
		unit = unit * 16 + text_hex_digits[(uint8) escape[i]] - 1;
	return unit;
}

/* Writes the character of the \u escape at *in, or of the surrogate pair that starts there. */
static char *
unescape_unicode(const char **in, const char *end, char *out)
{
	pg_wchar code = escaped_code_unit(*in);
	const char *next = *in + UNICODE_ESCAPE_LENGTH;

	if (is_utf16_surrogate_first(code) && next < end && next[0] == '\\' && next[1] == 'u' &&
		is_utf16_surrogate_second(escaped_code_unit(next)))
	{
		code = surrogate_pair_to_codepoint(code, escaped_code_unit(next));
		next += UNICODE_ESCAPE_LENGTH;
	}
	*in = next;
	if (is_utf16_surrogate_first(code) || is_utf16_surrogate_second(code))
	{
		*out = NEVER_IN_UTF8;
		return out + 1;
	}
	unicode_to_utf8(code, (unsigned char *) out);
	return out + pg_utf_mblen((unsigned char *) out);
}

static char
unescape_letter(char letter)
{
	switch (letter)
	{
		case 'b':
			return '\b';
		case 'f':
			return '\f';
		case 'n':
			return '\n';
		case 'r':
			return '\r';
		case 't':
			return '\t';
		default:
			return letter;
	}
}

/* The lexer has seen that every escape is complete, and none is shorter than what it means. */
static Bytes
unescape(const char *in, int len)
{
	const char *end = in + len;
	char *start = palloc(len);
	char *out = start;

	while (in < end)
	{
		const char *escape = memchr(in, '\\', end - in);
		size_t literal = (escape ? escape : end) - in;

		memcpy(out, in, literal);
		out += literal;
		in += literal;
		if (escape == NULL)
			break;
		if (escape[1] == 'u')
			out = unescape_unicode(&in, end, out);
		else
		{
			*out++ = unescape_letter(escape[1]);
			in += 2;
		}
	}
	return (Bytes) {start, out - start};
}

Bytes
text_unescape(const Value *value)
{
	if (value->flags & VALUE_ESCAPED)
		return unescape(value->data, value->len);
	if (value->kind == VALUE_INTEGER)
	{
		char *digits = palloc(MAXINT8LEN + 1);

		return (Bytes) {digits, pg_lltoa(value->integer, digits)};
	}
	if (value->kind == VALUE_FLOAT)
	{
		char *digits = palloc(DOUBLE_SHORTEST_DECIMAL_LEN);

		return (Bytes) {digits, value->len == sizeof(float)
									? float_to_shortest_decimal_bufn((float) value->real, digits)
									: double_to_shortest_decimal_bufn(value->real, digits)};
	}
	if (value_is_avro_container(value))
		return avro_to_json(value);
	return (Bytes) {value->data, value->len};
}

int16
text_to_scale(Bytes text)
{
	char digits[8] = {0};
	char *end;
	long scale;

	if (text.len == 0 || text.len >= sizeof(digits))
		return SCALE_UNKNOWN;
	memcpy(digits, text.data, text.len);
	scale = strtol(digits, &end, 10);
	return (int16) (end == digits + text.len && labs(scale) <= MAX_SCALE ? scale : SCALE_UNKNOWN);
}

bool
text_is(const Value *value, const char *text)
{
	return value->kind == VALUE_STRING && text_equal(text_unescape(value), text_bytes(text));
}

void
text_append_json_string(StringInfo out, Bytes text)
{
	appendStringInfoChar(out, '"');
	for (size_t i = 0; i < text.len; i++)
	{
		unsigned char c = text.data[i];

		if (c == '"' || c == '\\')
			appendStringInfoChar(out, '\\');
		if (c < ' ')
			appendStringInfo(out, "\\u%04x", c);
		else
			appendStringInfoCharMacro(out, (char) c);
	}
	appendStringInfoChar(out, '"');
}

/* How many bytes one U+FFFD stands for: as Unicode advises, all that could start a character. */
static size_t
invalid_length(const char *data, size_t len)
{
	unsigned char completed[4] = {data[0], 0x80, 0x80, 0x80};
	int width = pg_utf_mblen(completed);
	size_t taken = 1;

	for (; taken < len && (int) taken < width - 1; taken++)
	{
		completed[taken] = data[taken];
		if (!pg_utf8_islegal(completed, width))
			break;
	}
	return taken;
}

static Bytes
replace_invalid_text(Bytes text)
{
	StringInfoData out;

	initStringInfo(&out);
	for (size_t at = 0; at < text.len;)
	{
		int width = pg_encoding_verifymbchar(PG_UTF8, text.data + at, (int) (text.len - at));

		if (width > 0)
		{
			appendBinaryStringInfo(&out, text.data + at, width);
			at += width;
		}
		else
		{
			appendStringInfoString(&out, REPLACEMENT_CHARACTER);
			at += invalid_length(text.data + at, text.len - at);
		}
	}
	return (Bytes) {out.data, out.len};
}

/* SQL_ASCII means bytes in no known encoding, so UTF-8 goes in as it is. */
bool
text_server_takes_utf8(void)
{
	int encoding = GetDatabaseEncoding();

	return encoding == PG_UTF8 || encoding == PG_SQL_ASCII;
}

static Bytes
converted(Bytes original, const char *result)
{
	return result == original.data ? original : (Bytes) {result, strlen(result)};
}

Bytes
text_of_value(const Value *value, bool replace_invalid)
{
	Bytes text = text_unescape(value);
	size_t valid;

	if (value->flags & VALUE_PLAIN)
		return text;

	valid = pg_encoding_verifymbstr(PG_UTF8, text.data, (int) text.len);
	if (unlikely(valid < text.len))
	{
		if (!replace_invalid)
			reject_value(
				value, ERRCODE_CHARACTER_NOT_IN_REPERTOIRE,
				text.data[valid] == '\0' ? "holds a zero character, which text cannot"
										 : "holds invalid UTF-8 or a lone surrogate",
				"Set the table's option invalid_text to 'replace' to store U+FFFD in its place.");
		text = replace_invalid_text(text);
	}
	if (text_server_takes_utf8())
		return text;
	return converted(text, pg_any_to_server(text.data, (int) text.len, PG_UTF8));
}

char *
text_of_value_cstring(const Value *value, bool replace_invalid)
{
	Bytes text = text_of_value(value, replace_invalid);

	return pnstrdup(text.data, text.len);
}

Bytes
text_trimmed(const Value *value)
{
	Bytes text = text_unescape(value);

	while (text.len > 0 && text.data[0] <= ' ' && scanner_isspace(text.data[0]))
	{
		text.data++;
		text.len--;
	}
	while (text.len > 0 && text.data[text.len - 1] <= ' ' &&
		   scanner_isspace(text.data[text.len - 1]))
		text.len--;
	return text;
}

Bytes
text_to_utf8(const char *data, size_t len)
{
	Bytes text = {data, len};

	if (text_server_takes_utf8())
		return text;
	return converted(text, pg_server_to_any(data, (int) len, PG_UTF8));
}
