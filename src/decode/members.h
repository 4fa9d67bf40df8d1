/*
 * The members of a document that a table wants, as a tree that any walker follows.
 *
 * A walker stores a value in each member that it reaches.  When that value is an object or an
 * array it first calls member_forget_children, and only then: a child's value means something only
 * while its parent holds the right kind of container, so values are looked up from the root down.
 * That is also why the last of two equal keys wins, with all that is below it.
 */
#ifndef EVENT_INGEST_MEMBERS_H
#define EVENT_INGEST_MEMBERS_H

#include "decode/value.h"

typedef struct Member Member;

/* What a key of an object means to the table; either may be NULL. */
typedef struct KeyMatch
{
	Member *exact; /* wanted under this very name; it may have children */
	Member *loose; /* wanted under any spelling of it; a leaf, set by member_set_loose */
} KeyMatch;

/* A key as some message has spelt it. */
typedef struct KnownKey
{
	Value spelling;
	KeyMatch match;
	struct KnownKey *successor; /* the key that followed it last time */
} KnownKey;

struct Member
{
	/* The JSON walker leaves the unit and scale alone, so an envelope sets them once a schema. */
	Value value;

	Member *keys;	 /* the children that an object has, exact and loose */
	Member *indexes; /* the children that an array has, in order */
	Member *sibling;
	Member *each; /* the root that the rows are walked from, if they are it or its elements */

	Member *parent;
	Bytes name; /* of a child by key, in UTF-8; folded if it is loose */
	int index;	/* of a child by index, or -1 */

	/* JSON that it held before, which need not be read when it comes again.  It has no children. */
	Bytes familiar;

	/* Loose members only. */
	Member *only_exact; /* if one column reads it, the member that makes it needless */
	Value spelling;		/* the key that the value came from */
	Value rival;		/* another key that matched too, or VALUE_MISSING */

	/* Members with children by key only. */
	struct names_hash *names;
	KnownKey *first_key; /* the key that came first last time */
	List *known_keys;
	struct AvroBinding *avro_bindings;
};

/* The tree lives in the memory context that is current when its root is made. */
extern Member *member_create_root(void);

/* These find the child if it is there already.  Names are in UTF-8, and are not copied. */
extern Member *member_add_key(Member *parent, Bytes name);
extern Member *member_add_index(Member *parent, int index);

/* The member that holds the exact one's other spellings. */
extern Member *member_add_loose(Member *exact);

/* What a key (a VALUE_STRING) means in parent, which must have children by key. */
extern KeyMatch member_match(const Member *parent, const Value *key);

/* The same, remembered.  NULL if the key is new and too many, or too long, to remember. */
extern KnownKey *member_know_key(Member *parent, const Value *key);

/* Stores a value in a loose member.  The key's bytes must last as long as the value's. */
extern void member_set_loose(Member *loose, const Value *key, const Value *value);

/* Of the keys seen that nothing wants, the one most like the first never seen on the way here. */
extern const char *member_nearest_key(const Member *member);

/* Gives the member and all below it one unit. */
extern void member_set_units(Member *member, Unit unit);

static inline void
member_forget_children(Member *member)
{
	for (Member *child = member->keys; child; child = child->sibling)
		child->value.kind = VALUE_MISSING;
	for (Member *child = member->indexes; child; child = child->sibling)
		child->value.kind = VALUE_MISSING;
}

#endif
