/*
 * Names from keys and topics.  Like PostgreSQL's own folding of identifiers, this changes only
 * ASCII, every server encoding having that in common.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#include "base/options.h"
#include "fdw/names.h"

static bool
is_upper(char c)
{
	return c >= 'A' && c <= 'Z';
}

static bool
is_lower(char c)
{
	return c >= 'a' && c <= 'z';
}

static bool
is_in_word(char c)
{
	return is_upper(c) || is_lower(c) || (c >= '0' && c <= '9') || IS_HIGHBIT_SET(c);
}

/* "HTTPStatus" has two words, and so has "userIDs". */
static bool
starts_word(const char *c)
{
	if (!is_in_word(c[-1]))
		return true;
	return is_upper(*c) &&
		   (!is_upper(c[-1]) || (is_lower(c[1]) && (c[1] != 's' || is_lower(c[2]))));
}

char *
names_snake_case(const char *text)
{
	/* "_id" is not "id". */
	int underscores = (int) strspn(text, "_");
	StringInfoData name;

	initStringInfo(&name);
	appendBinaryStringInfo(&name, text, underscores);
	for (const char *c = text + underscores; *c; c++)
	{
		if (!is_in_word(*c))
			continue;
		if (name.len > underscores && starts_word(c))
			appendStringInfoChar(&name, '_');
		appendStringInfoChar(&name, (char) pg_ascii_tolower(*c));
	}
	return name.len > 0 ? name.data : pstrdup("unnamed");
}

static char *
with_suffix(const char *name, const char *suffix)
{
	int kept = pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1 - (int) strlen(suffix));

	return psprintf("%s%s", pnstrdup(name, kept), suffix);
}

char *
names_take(List **taken, const char *name)
{
	char *unique = with_suffix(name, "");

	for (int number = 2; options_listed(unique, *taken); number++)
	{
		CHECK_FOR_INTERRUPTS();
		unique = with_suffix(name, psprintf("_%d", number));
	}
	*taken = lappend(*taken, unique);
	return unique;
}
