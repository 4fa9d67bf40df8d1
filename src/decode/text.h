/*
 * A value's text: JSON's escapes, UTF-8's validity, and the server's encoding.
 */
#ifndef EVENT_INGEST_TEXT_H
#define EVENT_INGEST_TEXT_H

#include "decode/value.h"

/*
 * The value's bytes with escapes resolved, still unchecked; a lone surrogate becomes a byte that
 * is invalid in UTF-8.  They are palloc'd if the value is VALUE_ESCAPED or a VALUE_INTEGER.
 */
extern Bytes text_unescape(const Value *value);

/* The same as valid text in the server's encoding.  Replaces what is invalid, or rejects. */
extern Bytes text_of_value(const Value *value, bool replace_invalid);
extern char *text_of_value_cstring(const Value *value, bool replace_invalid);

/* text_unescape without the white space around it. */
extern Bytes text_trimmed(const Value *value);

/* Text in the server's encoding as a message would spell it; perhaps the same bytes. */
extern Bytes text_to_utf8(const char *data, size_t len);

extern bool text_server_takes_utf8(void);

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
