/*
 * The process's cache of writers' schemas, and who is to blame for one that cannot be had.
 *
 * Entries are keyed by the server, its registry's URL and the credentials as well as the id, so a
 * role is served only what it could have fetched itself.  A schema stays until the cache is full.
 * That an id is unknown is believed only until the end of the transaction that uses the answer, so
 * a retry or a replay asks again.
 *
 * Only the registry's own "no such schema" is held against a message.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "base/options.h"
#include "decode/decoder.h"
#include "decode/registry_api.h"
#include "decode/reject.h"
#include "decode/schemas.h"
#include "kafka/server.h"

#define MAX_CACHE_BYTES ((Size) 32 * 1024 * 1024)
#define REPLICATION_MS 1000 /* for a new schema to reach all of a registry's nodes */
#define ROUND_MS 5000		/* after which a worker tries its batch again between requests */

typedef struct Registry
{
	char *server;
	HttpSite site;
} Registry;

typedef struct SchemaKey
{
	Registry *registry;
	SchemaId id;
} SchemaKey;

typedef struct Schema
{
	SchemaKey key;
	MemoryContext context; /* of the type or the refusal; NULL if the id is unknown */
	const AvroType *type;
	const char *refusal; /* why a schema that exists cannot be used */
	int pins;			 /* finders that have handed out the type */
	bool wanted;
	TimestampTz first_seen; /* the time of the message that first named it, or of reading that */
	uint64 unknown_in;		/* the epoch in which the registry last did not have it, or zero */
} Schema;

struct SchemaFinder
{
	Registry *registry;
	bool for_keys;
	Schema *current; /* pinned, or NULL */
	MemoryContextCallback closing;
};

static MemoryContext cache_context;
static HTAB *cache;
static List *registries;
static Size cache_bytes;
static uint64 epoch = 1;
static bool used_in_epoch;

static bool deferring;
static MemoryContext wish_context;
static List *wishes; /* of Schemas */

static Size
schema_bytes(const Schema *schema)
{
	return sizeof(Schema) +
		   (schema->context ? MemoryContextMemAllocated(schema->context, true) : 0);
}

static void
trim_cache(void)
{
	HASH_SEQ_STATUS scan;
	Schema *schema;

	if (cache_bytes <= MAX_CACHE_BYTES)
		return;
	hash_seq_init(&scan, cache);
	while ((schema = hash_seq_search(&scan)) != NULL)
	{
		if (schema->pins > 0)
			continue;
		cache_bytes -= schema_bytes(schema);
		if (schema->context)
			MemoryContextDelete(schema->context);
		hash_search(cache, &schema->key, HASH_REMOVE, NULL);
	}
}

void
schemas_raise_if_missed(void)
{
	if (wishes != NIL)
		ereport(ERROR, errcode(ERRCODE_SCHEMA_NOT_CACHED),
				errmsg("a schema has yet to be fetched from the registry"));
}

static void
end_transaction(XactEvent event, void *arg)
{
	/* The user's SQL may call decode() and swallow its errors. */
	if (event == XACT_EVENT_PRE_COMMIT)
		schemas_raise_if_missed();
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT)
		return;

	/* Nothing is forgotten while a batch is gathering its schemas, or it might never have all. */
	if (used_in_epoch && wishes == NIL)
	{
		epoch++;
		used_in_epoch = false;
		trim_cache();
	}
}

static void
create_cache(void)
{
	HASHCTL layout = {.keysize = offsetof(SchemaKey, id) + sizeof(SchemaId),
					  .entrysize = sizeof(Schema)};

	layout.hcxt = cache_context =
		AllocSetContextCreate(TopMemoryContext, "event_ingest schemas", ALLOCSET_SMALL_SIZES);
	wish_context =
		AllocSetContextCreate(cache_context, "event_ingest wanted schemas", ALLOCSET_DEFAULT_SIZES);
	cache = hash_create("event_ingest schemas", 16, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	RegisterXactCallback(end_transaction, NULL);
}

static bool
same_text(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) == 0 : a == b;
}

static char *
copy_text(const char *text)
{
	return text ? pstrdup(text) : NULL;
}

static Registry *
find_registry(const KafkaServer *server)
{
	HttpSite site = {options_find(server->options, "schema_registry"),
					 options_find(server->options, "schema_registry_ca"),
					 options_find(server->options, "schema_registry_user"),
					 options_find(server->options, "schema_registry_password")};
	MemoryContext caller;
	Registry *registry;
	ListCell *cell;

	if (site.url == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("server \"%s\" has no schema registry, which Avro needs", server->name),
				errhint("Set its option schema_registry to the registry's URL."));
	foreach (cell, registries)
	{
		registry = lfirst(cell);
		if (same_text(registry->server, server->name) && same_text(registry->site.url, site.url) &&
			same_text(registry->site.ca, site.ca) && same_text(registry->site.user, site.user) &&
			same_text(registry->site.password, site.password))
			return registry;
	}

	caller = MemoryContextSwitchTo(cache_context);
	registry = palloc0(sizeof(Registry));
	registry->server = pstrdup(server->name);
	registry->site = (HttpSite) {copy_text(site.url), copy_text(site.ca), copy_text(site.user),
								 copy_text(site.password)};
	registries = lappend(registries, registry);
	MemoryContextSwitchTo(caller);
	return registry;
}

static void
unpin(void *arg)
{
	SchemaFinder *finder = arg;

	if (finder->current)
		finder->current->pins--;
	finder->current = NULL;
}

SchemaFinder *
schemas_open(Oid server, Oid user, bool for_keys)
{
	SchemaFinder *finder = palloc0(sizeof(SchemaFinder));

	if (cache == NULL)
		create_cache();
	finder->registry = find_registry(kafka_server_load(server, user));
	finder->for_keys = for_keys;
	finder->closing = (MemoryContextCallback) {.func = unpin, .arg = finder};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &finder->closing);
	return finder;
}

/* Returns the length of the prefix, or zero if the bytes do not start with one. */
static size_t
read_prefix(Bytes bytes, SchemaId *id)
{
	*id = (SchemaId) {0};
	if (bytes.len > SCHEMA_NUMBER_BYTES && bytes.data[0] == 0 && !IS_HIGHBIT_SET(bytes.data[1]))
		memcpy(id->bytes, bytes.data + 1, id->len = SCHEMA_NUMBER_BYTES);
	else if (bytes.len > SCHEMA_GUID_BYTES && bytes.data[0] == 1)
		memcpy(id->bytes, bytes.data + 1, id->len = SCHEMA_GUID_BYTES);
	else
		return 0;
	return 1 + id->len;
}

/* The header comes first, since a datum with no prefix may well start with bytes like one. */
static bool
read_framing(const SchemaFinder *finder, const Message *message, SchemaId *id, size_t *start)
{
	const char *name = finder->for_keys ? "__key_schema_id" : "__value_schema_id";
	const MessageHeader *last = NULL;
	ListCell *cell;

	foreach (cell, message_headers(message))
		if (strcmp(((MessageHeader *) lfirst(cell))->name, name) == 0)
			last = lfirst(cell);
	*start = 0;
	if (last && last->value.data)
		return read_prefix(last->value, id) > 0;
	*start = read_prefix(finder->for_keys ? message->key : message->value, id);
	return *start > 0;
}

static Schema *
enter_schema(Registry *registry, const SchemaId *id, const Message *message)
{
	SchemaKey key = {registry, *id};
	bool found;
	Schema *schema = hash_search(cache, &key, HASH_ENTER, &found);

	if (!found)
	{
		*schema = (Schema) {.key = key, .first_seen = GetCurrentTimestamp()};
		if (message->timestamp != MESSAGE_NO_TIMESTAMP)
			schema->first_seen = Min(schema->first_seen, message->timestamp);
		cache_bytes += schema_bytes(schema);
	}
	return schema;
}

static bool
is_at_hand(const Schema *schema)
{
	return schema->context || schema->unknown_in == epoch;
}

static const char *
refusal_of_format(const char *format)
{
	if (strcmp(format, "PROTOBUF") == 0)
		return "is Protobuf, and that format is not supported";
	if (strcmp(format, "JSON") == 0)
		return "is a JSON Schema, and needs a table with format 'json'";
	return "is not an Avro schema";
}

static void
keep_source(Schema *schema, const SchemaSource *source)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "event_ingest schema", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	const AvroType *type = NULL;
	char *problem;

	if (source->texts == NIL)
		schema->refusal = refusal_of_format(source->format);
	else if ((type = avro_schema_compile(source->texts, &problem)) == NULL)
		schema->refusal = psprintf("is not a valid Avro schema: %s", problem);
	MemoryContextSwitchTo(caller);

	MemoryContextSetParent(context, cache_context);
	cache_bytes += MemoryContextMemAllocated(context, true);
	schema->context = context;
	schema->type = type;
}

static void
fetch_schema(const RegistryApi *api, Schema *schema)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "event_ingest reply", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	SchemaSource source;

	if (registry_api_get_schema(api, &schema->key.id, &source))
		keep_source(schema, &source);
	else
		schema->unknown_in = epoch;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static RegistryApi
open_api(const Registry *registry)
{
	return (RegistryApi) {registry->server, http_open(&registry->site)};
}

static void
fetch_now(Schema *schema)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "event_ingest registry", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	RegistryApi api = open_api(schema->key.registry);

	schema->pins++;
	trim_cache();
	schema->pins--;
	fetch_schema(&api, schema);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
wish_for(Schema *schema)
{
	MemoryContext caller = MemoryContextSwitchTo(wish_context);

	if (!schema->wanted)
		wishes = lappend(wishes, schema);
	schema->wanted = true;
	MemoryContextSwitchTo(caller);
}

static void __attribute__((noreturn, cold))
refuse(const SchemaFinder *finder, const Schema *schema)
{
	reject(
		ERRCODE_DATA_EXCEPTION,
		errdetail("The %s names schema %s, which %s.", finder->for_keys ? "key" : "value",
				  registry_api_show_id(&schema->key.id),
				  schema->refusal ? schema->refusal : "the registry does not have"),
		schema->refusal
			? 0
			: errhint(
				  "Check that the producer uses the registry that the server's option schema_registry names."));
}

const AvroType *
schemas_find(SchemaFinder *finder, const Message *message, size_t *start)
{
	Schema *schema = finder->current;
	SchemaId id;

	if (!read_framing(finder, message, &id, start))
		return NULL;
	used_in_epoch = true;
	if (likely(schema && memcmp(&schema->key.id, &id, sizeof(id)) == 0))
		return schema->type;

	unpin(finder);
	schema = enter_schema(finder->registry, &id, message);
	if (!is_at_hand(schema) && deferring)
	{
		wish_for(schema);
		schemas_raise_if_missed();
	}
	if (!is_at_hand(schema))
		fetch_now(schema);
	if (schema->type == NULL)
		refuse(finder, schema);
	schema->pins++;
	finder->current = schema;
	return schema->type;
}

void
schemas_foresee(SchemaFinder *finder, const Message *message)
{
	SchemaId id;
	size_t start;

	if (read_framing(finder, message, &id, &start))
	{
		Schema *schema = enter_schema(finder->registry, &id, message);

		if (!is_at_hand(schema))
			wish_for(schema);
	}
}

void
decoder_defer_fetches(void)
{
	deferring = true;
}

static void
sleep_until(TimestampTz time)
{
	long ms;

	while ((ms = TimestampDifferenceMilliseconds(GetCurrentTimestamp(), time)) > 0)
	{
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, ms,
						 PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}

	/* The wake-up may have been for the worker's loop. */
	SetLatch(MyLatch);
}

/* One registry's wishes, or as many as there is time for.  The others will be made again. */
static void
fetch_round(void)
{
	const Registry *registry = ((Schema *) linitial(wishes))->key.registry;
	TimestampTz start = GetCurrentTimestamp();
	RegistryApi api = open_api(registry);
	ListCell *cell;

	foreach (cell, wishes)
	{
		Schema *schema = lfirst(cell);
		TimestampTz replicated = TimestampTzPlusMilliseconds(schema->first_seen, REPLICATION_MS);
		bool is_new = GetCurrentTimestamp() < replicated;

		if (schema->key.registry != registry)
			continue;
		CHECK_FOR_INTERRUPTS();
		fetch_schema(&api, schema);
		if (schema->context == NULL && is_new)
		{
			schema->unknown_in = 0;
			sleep_until(replicated);
			fetch_schema(&api, schema);
		}
		if (TimestampDifferenceExceeds(start, GetCurrentTimestamp(), ROUND_MS))
			break;
	}
}

bool
decoder_has_deferred(void)
{
	return wishes != NIL;
}

void
decoder_fetch_deferred(void)
{
	MemoryContext caller;
	ListCell *cell;

	Assert(wishes != NIL && !IsTransactionState());
	used_in_epoch = false;
	foreach (cell, wishes)
		((Schema *) lfirst(cell))->wanted = false;

	caller = MemoryContextSwitchTo(wish_context);
	PG_TRY();
	{
		fetch_round();
	}
	PG_FINALLY();
	{
		wishes = NIL;
		MemoryContextSwitchTo(caller);
		MemoryContextReset(wish_context);
	}
	PG_END_TRY();
}
