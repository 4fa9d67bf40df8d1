/*
 * The tree of wanted members, and the matching of keys to them.
 *
 * A key is unescaped and folded the first time that it is seen, and is found by its spelling after
 * that.  What is remembered is bounded, since some producers use identifiers as keys.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/formatting.h"
#include "utils/memutils.h"

#include "base/options.h"
#include "decode/members.h"
#include "decode/reject.h"
#include "decode/text.h"

#define MAX_KNOWN_KEYS 4096
#define MAX_KNOWN_KEY_BYTES 256

/* One string can play three parts in an object, so one entry serves for all of them. */
typedef struct NameEntry
{
	Bytes text;
	Member *exact;	 /* the child that has this name */
	Member *loose;	 /* the child that has this folded name */
	KnownKey *known; /* the key that is spelt so */
	uint32 hash;
	char status;
} NameEntry;

#define SH_PREFIX names
#define SH_ELEMENT_TYPE NameEntry
#define SH_KEY_TYPE Bytes
#define SH_KEY text
#define SH_HASH_KEY(table, key) hash_bytes((const unsigned char *) (key).data, (int) (key).len)
#define SH_EQUAL(table, a, b) text_equal(a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static NameEntry *
enter_name(Member *parent, Bytes text)
{
	bool found;
	NameEntry *name;

	if (parent->names == NULL)
		parent->names = names_create(GetMemoryChunkContext(parent), 16, NULL);
	name = names_insert(parent->names, text, &found);
	if (!found)
	{
		name->exact = name->loose = NULL;
		name->known = NULL;
	}
	return name;
}

static bool
is_separator(char c)
{
	return c == '_' || c == '-' || c == ' ';
}

/* A palloc'd copy in lower case, without inner separators.  Beyond ASCII, case is lower()'s. */
static Bytes
fold(Bytes name)
{
	char *folded = palloc(name.len + 1);
	size_t first = 0;
	size_t last = name.len;
	size_t len = 0;
	bool ascii = true;

	while (first < last && is_separator(name.data[first]))
		first++;
	while (last > first && is_separator(name.data[last - 1]))
		last--;
	for (size_t i = 0; i < name.len; i++)
	{
		ascii &= !IS_HIGHBIT_SET(name.data[i]);
		if (i < first || i >= last || !is_separator(name.data[i]))
			folded[len++] = (char) pg_ascii_tolower(name.data[i]);
	}
	folded[len] = '\0';

	if (!ascii && len <= MAX_KNOWN_KEY_BYTES && GetDatabaseEncoding() == PG_UTF8 &&
		pg_verify_mbstr(PG_UTF8, folded, (int) len, true))
	{
		char *lowered = str_tolower(folded, len, DEFAULT_COLLATION_OID);

		pfree(folded);
		return (Bytes) {lowered, strlen(lowered)};
	}
	return (Bytes) {folded, len};
}

Member *
member_create_root(void)
{
	Member *root = palloc0(sizeof(Member));

	root->index = -1;
	return root;
}

static Member *
add_child(Member *parent, Member **link, Bytes name, int index)
{
	Member *child = MemoryContextAllocZero(GetMemoryChunkContext(parent), sizeof(Member));

	child->parent = parent;
	child->name = name;
	child->index = index;
	child->sibling = *link;
	*link = child;
	return child;
}

Member *
member_add_key(Member *parent, Bytes name)
{
	NameEntry *entry = enter_name(parent, name);

	if (entry->exact == NULL)
		entry->exact = add_child(parent, &parent->keys, name, -1);
	return entry->exact;
}

Member *
member_add_index(Member *parent, int index)
{
	Member **link = &parent->indexes;

	while (*link && (*link)->index < index)
		link = &(*link)->sibling;
	if (*link && (*link)->index == index)
		return *link;
	return add_child(parent, link, (Bytes) {0}, index);
}

Member *
member_add_loose(Member *exact)
{
	Member *parent = exact->parent;
	NameEntry *entry = enter_name(parent, fold(exact->name));

	if (entry->loose)
		entry->loose->only_exact = NULL;
	else
	{
		entry->loose = add_child(parent, &parent->keys, entry->text, -1);
		entry->loose->only_exact = exact;
	}
	return entry->loose;
}

/* An object may have millions of keys, so nothing made for one is left behind. */
static void
free_unescaped(const Value *key, Bytes name)
{
	if (key->flags & VALUE_ESCAPED)
		pfree(unconstify(char *, name.data));
}

KeyMatch
member_match(const Member *parent, const Value *key)
{
	Bytes name = text_unescape(key);
	Bytes folded = fold(name);
	NameEntry *exact = names_lookup(parent->names, name);
	NameEntry *loose = names_lookup(parent->names, folded);
	KeyMatch match = {exact ? exact->exact : NULL, loose ? loose->loose : NULL};

	if (match.exact && match.loose && match.loose->only_exact == match.exact)
		match.loose = NULL;
	pfree(unconstify(char *, folded.data));
	free_unescaped(key, name);
	return match;
}

KnownKey *
member_know_key(Member *parent, const Value *key)
{
	NameEntry *name = names_lookup(parent->names, (Bytes) {key->data, key->len});
	MemoryContext caller;
	KeyMatch match;
	KnownKey *known;

	if (name && name->known)
		return name->known;
	if (key->len > MAX_KNOWN_KEY_BYTES || list_length(parent->known_keys) >= MAX_KNOWN_KEYS)
		return NULL;

	match = member_match(parent, key);
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(parent));
	known = palloc(sizeof(KnownKey) + key->len);
	*known = (KnownKey) {.spelling = *key, .match = match};
	known->spelling.data = memcpy(known + 1, key->data, key->len);
	enter_name(parent, (Bytes) {known->spelling.data, key->len})->known = known;
	parent->known_keys = lappend(parent->known_keys, known);
	MemoryContextSwitchTo(caller);
	return known;
}

static bool
same_key(const Value *a, const Value *b)
{
	Bytes a_name = text_unescape(a);
	Bytes b_name = text_unescape(b);
	bool same = text_equal(a_name, b_name);

	free_unescaped(a, a_name);
	free_unescaped(b, b_name);
	return same;
}

void
member_set_loose(Member *loose, const Value *key, const Value *value)
{
	if (loose->value.kind == VALUE_MISSING)
		loose->rival.kind = VALUE_MISSING;
	else if (!same_key(&loose->spelling, key))
		loose->rival = loose->spelling;
	loose->spelling = *key;
	loose->value.integer = value->integer; /* or data, which is no wider */
	loose->value.len = value->len;
	loose->value.kind = value->kind;
	loose->value.flags = value->flags;
}

static char *
show_folded(Bytes name)
{
	Bytes folded = fold(name);

	return reject_show_bytes(folded.data, folded.len);
}

static bool
was_seen(const Member *member)
{
	ListCell *cell;

	foreach (cell, member->parent->known_keys)
		if (((KnownKey *) lfirst(cell))->match.exact == member)
			return true;
	return false;
}

const char *
member_nearest_key(const Member *member)
{
	const Member *unseen = NULL;
	List *names = NIL;
	List *folded_names = NIL;
	const char *nearest;
	ListCell *cell;
	ListCell *folded_cell;

	for (; member->parent; member = member->parent)
		if (member->index < 0 && !was_seen(member))
			unseen = member;
	if (unseen == NULL)
		return NULL;

	foreach (cell, unseen->parent->known_keys)
	{
		KnownKey *known = lfirst(cell);
		Bytes name = text_unescape(&known->spelling);

		if (known->match.exact || known->match.loose)
			continue;
		names = lappend(names, reject_show_bytes(name.data, name.len));
		folded_names = lappend(folded_names, show_folded(name));
	}
	nearest = options_nearest(show_folded(unseen->name), folded_names);
	forboth (cell, names, folded_cell, folded_names)
		if (lfirst(folded_cell) == nearest)
			return lfirst(cell);
	return NULL;
}

void
member_set_units(Member *member, Unit unit)
{
	check_stack_depth();
	member->value.unit = unit;
	for (Member *child = member->keys; child; child = child->sibling)
		member_set_units(child, unit);
	for (Member *child = member->indexes; child; child = child->sibling)
		member_set_units(child, unit);
	if (member->each)
		member_set_units(member->each, unit);
}
