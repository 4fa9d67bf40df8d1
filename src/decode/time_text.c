/*
 * PostgreSQL's parser takes nearly anything for some time.  What it would guess at is refused here.
 */
#include "postgres.h"

#include "common/string.h"
#include "utils/datetime.h"
#include "utils/formatting.h"

#include "decode/text.h"
#include "decode/time_text.h"

#define GO_OFFSET_LENGTH 5 /* +0100 */

static size_t
count_digits(const char *text)
{
	return strspn(text, "0123456789");
}

static size_t
count_letters(const char *text)
{
	return strspn(text, "abcdefghijklmnopqrstuvwxyz");
}

static bool
is_sign(char c)
{
	return c == '+' || c == '-';
}

/* The parser's type for the word that starts the text.  Names of zones are unknown to it. */
static int
word_type(const char *text)
{
	size_t letters = count_letters(text);
	int meaning;

	return letters > 0 ? DecodeSpecial(0, pnstrdup(text, letters), &meaning) : UNKNOWN_FIELD;
}

/* Java and JavaScript put one before "PM". */
static void
blank_narrow_spaces(char *text)
{
	static const char narrow[] = "\xe2\x80\xaf";

	while ((text = strstr(text, narrow)) != NULL)
		memset(text, ' ', sizeof(narrow) - 1);
}

/* Java and JavaScript follow an offset with the zone's name in brackets, which adds nothing. */
static void
drop_zone_comment(char *text)
{
	char *bracket = text + strcspn(text, "[(");
	char *end = bracket;
	char *offset;

	if (*bracket == '\0' || !strchr(")]", text[strlen(text) - 1]))
		return;
	while (end > text && end[-1] == ' ')
		end--;
	for (offset = end; offset > text && (text_is_digit(offset[-1]) || offset[-1] == ':');)
		offset--;
	if (offset > text && memchr(text, ':', offset - text) &&
		(offset == end ? offset[-1] == 'z' : is_sign(offset[-1])))
		*end = '\0';
}

/* So does Go, without brackets: "03:04:05 +0100 cet", or "+0300 +03", and then perhaps "m=+0.1". */
static void
drop_zone_name(char *text)
{
	char *offset = strchr(text + strcspn(text, ":"), ' ');
	const char *name;
	size_t length;

	if (offset == NULL || !is_sign(*++offset) || count_digits(offset + 1) != GO_OFFSET_LENGTH - 1 ||
		offset[GO_OFFSET_LENGTH] != ' ')
		return;
	name = offset + GO_OFFSET_LENGTH + 1;
	length = strcspn(name, " ");
	if ((strncmp(name, offset, length) == 0 ||
		 (count_letters(name) == length && word_type(name) == UNKNOWN_FIELD)) &&
		(name[length] == '\0' || strncmp(name + length, " m=", 3) == 0))
		offset[GO_OFFSET_LENGTH] = '\0';
}

/*
 * The parser follows POSIX in taking any word with a number for a zone that far west of Greenwich.
 * Producers mean "gmt+2" as east, so its letters are blanked.  Returns false for other words.
 */
static bool
respell_posix_zone(char *text)
{
	for (char *at = text; *at; at += Max(count_letters(at), 1))
	{
		size_t letters = count_letters(at);
		const char *number = at + letters + is_sign(at[letters]);
		bool in_region = at > text && at[-1] == '/';

		if (letters == 0 || !text_is_digit(*number) || in_region || word_type(at) != UNKNOWN_FIELD)
			continue;
		if (strncmp(at, "gmt", letters) != 0 && strncmp(at, "utc", letters) != 0)
			return false;
		if (number != at + strlen("gmt+"))
			return false;
		memset(at, ' ', letters);
	}
	return true;
}

/* To ISO 8601 "03:04.5" is four and a half minutes past three, and to the parser past midnight. */
static bool
has_fraction_of_minute(const char *text)
{
	const char *colon = strchr(text, ':');

	return colon != NULL && colon[1 + count_digits(colon + 1)] == '.';
}

char *
time_text_prepare(Bytes text)
{
	char *lower = asc_tolower(text.data, Min(text.len, MAXDATELEN));

	if (strlen(lower) != text.len)
		return NULL;
	blank_narrow_spaces(lower);
	drop_zone_comment(lower);
	drop_zone_name(lower);
	if (!pg_is_ascii(lower) || has_fraction_of_minute(lower) || !respell_posix_zone(lower))
		return NULL;
	return lower;
}

bool
time_text_has_sure_date(const char *text)
{
	size_t leading_digits = count_digits(text);
	bool has_year = false;
	bool has_month = false;

	for (const char *at = text; *at; at += Max(count_digits(at) + count_letters(at), 1))
	{
		int type = word_type(at);

		if (type == RESERV || type == UNITS)
			return strcmp(text, "infinity") == 0 || strcmp(text, "-infinity") == 0;
		has_month |= type == MONTH;
		has_year |= count_digits(at) == 4 && (at == text || !strchr("+:", at[-1])) &&
					(at == text || at[-1] != '-' || !memchr(text, ':', at - text));
	}
	return has_month ? has_year : leading_digits == 4 || leading_digits == 8;
}

void
time_text_zero_fraction(char *text)
{
	char *point = text + strcspn(text, ":");

	point += strspn(point, "0123456789:");
	if (*point == '.')
		memset(point + 1, '0', count_digits(point + 1));
}
