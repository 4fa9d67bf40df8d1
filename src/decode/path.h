/*
 * The options path, key_path and rows: a way from a root to one member.
 */
#ifndef EVENT_INGEST_PATH_H
#define EVENT_INGEST_PATH_H

#include "decode/members.h"

typedef struct Path
{
	Member *root;
	Member **steps; /* each a child of the one before */
	int length;
} Path;

/*
 * Parses an option's text, or raises, and adds its steps to a tree: below here for "$", and below
 * whole for "$root".  With ends_in_each the text must end in [*], which is not one of the steps.
 */
extern Path path_compile(const char *option, const char *text, Member *here, Member *whole,
						 bool ends_in_each);

/* The path of one key, whose name is in the server's encoding. */
extern Path path_of_key(Member *root, const char *name);

static inline Member *
path_end(const Path *path)
{
	return path->length > 0 ? path->steps[path->length - 1] : path->root;
}

extern void path_reject_obstacle(const Member *step) __attribute__((noreturn, cold));

/*
 * The value at the end of the path, after a walk from its root; NULL if a null is on the way.
 * Rejects if the path runs into something that it cannot enter.
 */
static inline const Value *
path_follow(const Path *path)
{
	const Value *value = &path->root->value;

	for (int i = 0; i < path->length && value->kind != VALUE_MISSING; i++)
	{
		const Member *step = path->steps[i];

		if (unlikely(value->kind != (step->index < 0 ? VALUE_OBJECT : VALUE_ARRAY)))
		{
			if (value->kind == VALUE_NULL)
				return NULL;
			path_reject_obstacle(step);
		}
		value = &step->value;
	}
	return value;
}

#endif
