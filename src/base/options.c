/*
 * Lists of DDL options.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "parser/scansup.h"
#include "utils/varlena.h"

#include "base/options.h"

/* varstr_levenshtein raises an error above this many characters. */
#define MAX_COMPARED_LENGTH 255

char *
options_find(List *options, const char *name)
{
	ListCell *cell;

	foreach (cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		if (strcmp(option->defname, name) == 0)
			return defGetString(option);
	}
	return NULL;
}

bool
options_listed(const char *name, List *names)
{
	ListCell *cell;

	foreach (cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

const char *
options_nearest(const char *name, List *candidates)
{
	int length = (int) strlen(name);
	int best_distance = Max(length / 2, 2) + 1;
	const char *best = NULL;
	ListCell *cell;

	foreach (cell, candidates)
	{
		const char *candidate = lfirst(cell);
		int candidate_length = (int) strlen(candidate);
		int distance;

		if (Max(length, candidate_length) > MAX_COMPARED_LENGTH)
			continue;
		distance = varstr_levenshtein(name, length, candidate, candidate_length, 1, 1, 1, false);
		if (distance < best_distance)
		{
			best_distance = distance;
			best = candidate;
		}
	}
	return best;
}

List *
options_split(const char *value)
{
	List *elements = NIL;

	for (;;)
	{
		const char *comma = value + strcspn(value, ",");
		const char *end = comma;

		while (value < end && scanner_isspace(*value))
			value++;
		while (end > value && scanner_isspace(end[-1]))
			end--;
		elements = lappend(elements, pnstrdup(value, end - value));
		if (*comma == '\0')
			return elements;
		value = comma + 1;
	}
}
