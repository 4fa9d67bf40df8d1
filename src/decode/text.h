/*
 * A value's text: JSON's escapes, UTF-8's validity, and the server's encoding.
 */
#ifndef EVENT_INGEST_TEXT_H
#define EVENT_INGEST_TEXT_H

#include "lib/stringinfo.h"

#include "decode/value.h"

/*
 * The value's bytes with escapes resolved, still unchecked; a lone surrogate becomes a byte that
 * is invalid in UTF-8.  A binary number or container is spelt as in JSON.  What had to be
 * unescaped or spelt is palloc'd.
 */
extern Bytes text_unescape(const Value *value);

/* The same as valid text in the server's encoding.  Replaces what is invalid, or rejects. */
extern Bytes text_of_value(const Value *value, bool replace_invalid);
extern char *text_of_value_cstring(const Value *value, bool replace_invalid);

/* text_unescape without the white space around it. */
extern Bytes text_trimmed(const Value *value);

/* Text in the server's encoding as a message would spell it; perhaps the same bytes. */
extern Bytes text_to_utf8(const char *data, size_t len);

/* A whole number up to MAX_SCALE either way, or else SCALE_UNKNOWN. */
extern int16 text_to_scale(Bytes text);

/* Whether the value is this string. */
extern bool text_is(const Value *value, const char *text);

/* Unlike escape_json, passes zero bytes and invalid text on for the converter to judge. */
extern void text_append_json_string(StringInfo out, Bytes text);

extern bool text_server_takes_utf8(void);

static inline Bytes
text_bytes(const char *text)
{
	return (Bytes) {text, strlen(text)};
}

/* Whether all the bytes are from 1 to 127. */
static inline bool
text_is_plain(const char *data, size_t len)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64 flagged = 0;
	uint64 word;

	for (; len >= sizeof(word); data += sizeof(word), len -= sizeof(word))
	{
		memcpy(&word, data, sizeof(word));
		flagged |= word | (word - ones);
	}
	for (; len > 0; len--)
		flagged |= (uint8) (data[len - 1] | (data[len - 1] - 1));
	return (flagged & (ones * 0x80)) == 0;
}

static inline bool
text_equal(Bytes a, Bytes b)
{
	return a.len == b.len && memcmp(a.data, b.data, a.len) == 0;
}

static inline bool
text_is_digit(char c)
{
	return (unsigned char) (c - '0') <= 9;
}

/* Each byte's value as a hexadecimal digit plus one, and zero if it is none. */
extern const uint8 text_hex_digits[256];

#endif
