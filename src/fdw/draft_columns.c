/*
 * A draft's first columns: a shape flattened, and the metadata.
 */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/json.h"

#include "decode/members.h"
#include "decode/text.h"
#include "fdw/draft.h"
#include "fdw/names.h"
#include "fdw/trial.h"

/* A column's options must fit a page of the catalog. */
#define MAX_KEY_BYTES 200

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

typedef struct Spelling
{
	Value key;
	char text[MAX_KEY_BYTES * MAX_CONVERSION_GROWTH + 1];
} Spelling;

static void
spell(void *arg)
{
	Spelling *spelling = arg;

	strlcpy(spelling->text, text_of_value_cstring(&spelling->key, false), sizeof(spelling->text));
}

/* The key in the server's encoding; NULL if no path can name it. */
static char *
spell_key(Bytes key)
{
	Spelling spelling = {value_from_bytes(VALUE_STRING, key.data, key.len)};

	if (key.len > MAX_KEY_BYTES || trial_run(spell, &spelling) != NULL)
		return NULL;
	return pstrdup(spelling.text);
}

static char *
extend_path(const char *path, const char *key)
{
	StringInfoData longer;

	initStringInfo(&longer);
	appendStringInfo(&longer, "%s.", path);
	if (strspn(key, LETTERS) > 0 && key[strspn(key, LETTERS "0123456789_")] == '\0')
		appendStringInfoString(&longer, key);
	else
		escape_json(&longer, key);
	return longer.data;
}

static DraftColumn *
make_column(char *name, Oid type, char *path)
{
	DraftColumn *column = palloc(sizeof(DraftColumn));

	*column = (DraftColumn) {name, type, path};
	return column;
}

/* The columns for a member and for those up to depth levels below it. */
static List *
flatten(const Shape *shape, char *name, char *path, int depth)
{
	List *whole = list_make1(make_column(name, shape_type(shape), path));
	List *columns = NIL;
	ListCell *cell;

	if (depth == 0 || !shape_has_fixed_keys(shape))
		return whole;
	foreach (cell, shape->members)
	{
		const Shape *member = lfirst(cell);
		char *key = spell_key(member->key);

		if (key == NULL)
			return whole;
		columns =
			list_concat(columns, flatten(member, psprintf("%s_%s", name, names_snake_case(key)),
										 extend_path(path, key), depth - 1));
	}
	return columns;
}

/* Whether the decoder takes that name to mean this key, and no other of those in the tree. */
static bool
finds_only(Member *tree, const char *name, Bytes key)
{
	Bytes text = text_to_utf8(name, strlen(name));
	Value spelling = value_from_bytes(VALUE_STRING, text.data, text.len);
	KeyMatch match = member_match(tree, &spelling);

	return match.loose ? match.loose->only_exact == member_add_key(tree, key)
					   : match.exact == member_add_key(tree, key);
}

static List *
flatten_row(Draft *draft, const Shape *row, int depth)
{
	Member *tree = member_create_root();
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, row->members)
		(void) member_add_loose(member_add_key(tree, ((const Shape *) lfirst(cell))->key));
	foreach (cell, row->members)
	{
		const Shape *member = lfirst(cell);
		char *key = spell_key(member->key);
		char *path;
		List *own;
		DraftColumn *first;

		if (key == NULL)
		{
			draft->whole->type = JSONBOID;
			continue;
		}
		path = extend_path("$", key);
		own = flatten(member, names_snake_case(key), path, depth);
		first = linitial(own);
		first->found_by_name = first->path == path && finds_only(tree, first->name, member->key);
		columns = list_concat(columns, own);
	}
	return columns;
}

static void
add_value_columns(Draft *draft, const Shape *row)
{
	int depth = SHAPE_MAX_DEPTH;

	draft->whole = make_column("value", InvalidOid, "$");
	if (!shape_has_fixed_keys(row))
		draft->whole->type = shape_type(row);
	else
		do
			draft->columns = flatten_row(draft, row, --depth);
		while (list_length(draft->columns) > SHAPE_MAX_COLUMNS);
	draft->columns = lappend(draft->columns, draft->whole);
}

static void
add_metadata(Draft *draft, char *name, Oid type, const char *metadata)
{
	DraftColumn *column = make_column(name, type, NULL);

	column->metadata = metadata;
	draft->columns = lappend(draft->columns, column);
}

/* text only on the evidence of some that are, and of none that is not. */
static Oid
type_of_bytes(Sample sample, bool of_keys)
{
	Oid type = BYTEAOID;

	for (int i = 0; i < sample.count; i++)
	{
		Bytes bytes = of_keys ? sample.messages[i].key : sample.messages[i].value;

		if (bytes.data == NULL)
			continue;
		if (!pg_verify_mbstr(PG_UTF8, bytes.data, (int) bytes.len, true))
			return BYTEAOID;
		type = TEXTOID;
	}
	return type;
}

static void
add_metadata_columns(Draft *draft, Sample sample)
{
	const Layout *layout = draft->layout;
	bool holds_changes = layout->envelope && strcmp(layout->envelope, "debezium") == 0;
	bool has_headers = false;
	bool has_tombstones = false;

	for (int i = 0; i < sample.count; i++)
	{
		has_headers |= message_headers(&sample.messages[i]) != NIL;
		has_tombstones |= sample.messages[i].value.data == NULL;
	}
	if (holds_changes)
	{
		add_metadata(draft, "op", TEXTOID, "op");
		add_metadata(draft, "unchanged", TEXTARRAYOID, "unchanged");
	}

	/* Each of a message's rows would have a copy of all the others. */
	if (layout->rows == NULL)
		add_metadata(draft, "raw_message", layout->format ? BYTEAOID : type_of_bytes(sample, false),
					 "raw");
	add_metadata(draft, "kafka_key", type_of_bytes(sample, true), "key");

	/* A binary header would be a reason to reject an event, for a column that nobody wanted. */
	if (has_headers)
		add_metadata(draft, "kafka_headers", JSONBOID, "headers");
	if (has_tombstones && !holds_changes)
		add_metadata(draft, "kafka_tombstone", BOOLOID, "tombstone");
	add_metadata(draft, "kafka_partition", INT4OID, "partition");
	add_metadata(draft, "kafka_offset", INT8OID, "offset");
	add_metadata(draft, "kafka_timestamp", TIMESTAMPTZOID, "timestamp");
}

static bool
is_named_as_its_key(const DraftColumn *column)
{
	return column->path != NULL && strcmp(column->path, extend_path("$", column->name)) == 0;
}

static void
take_name(DraftColumn *column, List **taken)
{
	char *wanted = column->name;

	if (SystemAttributeByName(wanted) != NULL)
		*taken = lappend(*taken, wanted);
	column->name = names_take(taken, wanted);
	column->found_by_name &= strcmp(column->name, wanted) == 0;
}

static void
make_names_unique(List *columns)
{
	List *taken = NIL;
	List *others = NIL;
	ListCell *cell;

	foreach (cell, columns)
		if (is_named_as_its_key(lfirst(cell)))
			take_name(lfirst(cell), &taken);
		else
			others = lappend(others, lfirst(cell));
	foreach (cell, others)
		take_name(lfirst(cell), &taken);
}

void
draft_choose_columns(Draft *draft, const Shape *shape, Sample sample)
{
	if (shape != NULL)
		add_value_columns(draft, shape);
	add_metadata_columns(draft, sample);
	make_names_unique(draft->columns);
}
