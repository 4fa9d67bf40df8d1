/*
 * Keys are compared as their types' hash operator classes compare them.
 */
#include "postgres.h"

#include "access/table.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "stream/latest.h"

typedef struct KeyColumn
{
	int index;
	Oid collation;
	TypeCacheEntry *type;
} KeyColumn;

typedef struct Keys
{
	const Rows *rows;
	int count;
	KeyColumn *columns;
} Keys;

typedef struct SeenKey
{
	int row;
	uint32 hash;
	char status;
} SeenKey;

static Keys
find_keys(Oid table, List *names)
{
	Keys keys = {NULL, list_length(names), palloc(list_length(names) * sizeof(KeyColumn))};

	for (int i = 0; i < keys.count; i++)
	{
		const char *name = list_nth(names, i);
		AttrNumber attnum = get_attnum(table, name);
		KeyColumn *column = &keys.columns[i];
		Oid type;
		int32 modifier;

		if (attnum <= 0)
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
					errmsg("column \"%s\" in latest_by does not exist in topic table \"%s\"", name,
						   get_rel_name(table)));
		get_atttypetypmodcoll(table, attnum, &type, &modifier, &column->collation);
		column->index = attnum - 1;
		column->type = lookup_type_cache(type, TYPECACHE_HASH_PROC_FINFO | TYPECACHE_EQ_OPR_FINFO);
		if (!OidIsValid(column->type->hash_proc))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("column \"%s\" in latest_by cannot be a key", name),
					errdetail("Its type %s has no hash function.", format_type_be(type)));
	}
	return keys;
}

void
latest_check(Oid table, List *names)
{
	(void) find_keys(table, names);
}

static Datum
key_value(const Keys *keys, int row, const KeyColumn *column)
{
	return keys->rows->values[(size_t) row * keys->rows->natts + column->index];
}

static bool
has_key(const Keys *keys, int row)
{
	for (int i = 0; i < keys->count; i++)
		if (keys->rows->nulls[(size_t) row * keys->rows->natts + keys->columns[i].index])
			return false;
	return keys->rows->operations[row] != OPERATION_TRUNCATE;
}

static uint32
hash_key(const Keys *keys, int row)
{
	uint32 hash = 0;

	for (const KeyColumn *column = keys->columns; column < keys->columns + keys->count; column++)
		hash = hash_combine(hash, DatumGetUInt32(FunctionCall1Coll(&column->type->hash_proc_finfo,
																   column->collation,
																   key_value(keys, row, column))));
	return hash;
}

static bool
same_key(const Keys *keys, int a, int b)
{
	for (const KeyColumn *column = keys->columns; column < keys->columns + keys->count; column++)
		if (!DatumGetBool(FunctionCall2Coll(&column->type->eq_opr_finfo, column->collation,
											key_value(keys, a, column),
											key_value(keys, b, column))))
			return false;
	return true;
}

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE SeenKey
#define SH_KEY_TYPE int
#define SH_KEY row
#define SH_HASH_KEY(table, key) hash_key((table)->private_data, key)
#define SH_EQUAL(table, a, b) same_key((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

static TupleDesc
describe(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	TupleDesc descriptor = CreateTupleDescCopy(RelationGetDescr(table));

	table_close(table, NoLock);
	return descriptor;
}

void
latest_apply(Binding *binding, List *names)
{
	Keys keys = find_keys(binding->table, names);
	seen_hash *seen;
	bool *replaced;
	int *kept;
	int first;
	int last;
	int count = 0;
	Rows *completed = NULL;
	TupleDesc descriptor = NULL;

	if (binding->count < 2)
		return;
	keys.rows = binding->rows;
	first = binding->visible[0];
	last = binding->visible[binding->count - 1];
	seen = seen_create(CurrentMemoryContext, binding->count, &keys);
	replaced = palloc0((last + 1 - first) * sizeof(bool));

	for (int i = 0; i < binding->count; i++)
	{
		int row = binding->visible[i];
		SeenKey *previous;
		bool found;

		CHECK_FOR_INTERRUPTS();
		if (!has_key(&keys, row))
			continue;
		previous = seen_insert(seen, row, &found);
		if (!found)
			continue;
		if (rows_has_unchanged(keys.rows, row))
		{
			/* The rows serve later attempts too, in which the earlier event may be a dead letter.
			 */
			if (completed == NULL)
			{
				binding->rows = completed = rows_copy_range(keys.rows, first, last);
				descriptor = describe(binding->table);
			}
			rows_inherit_unchanged(completed, descriptor, row, previous->row);
		}
		replaced[previous->row - first] = true;
		previous->row = row;
	}

	kept = palloc(binding->count * sizeof(int));
	for (int i = 0; i < binding->count; i++)
		if (!replaced[binding->visible[i] - first])
			kept[count++] = binding->visible[i];
	binding->visible = kept;
	binding->count = count;
}
