/*
 * The registry's paths, replies and error codes.
 *
 * Errors quote nothing of a reply but its status: a server's owner chooses the URL, and must not be
 * able to read through them whatever else this host can reach.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"

#include "base/tree.h"
#include "decode/registry_api.h"

#define NO_SUCH_SCHEMA 40403
#define MAX_REFERENCES 1000
#define MAX_SOURCE_BYTES ((size_t) 16 * 1024 * 1024)

#define URL_HINT "Check the server's option schema_registry."

/* One schema's references, as far as they have been followed. */
typedef struct Gathering
{
	List *paths;
	List *texts;
	size_t bytes;
} Gathering;

char *
registry_api_show_id(const SchemaId *id)
{
	StringInfoData text;
	uint32 number;

	memcpy(&number, id->bytes, sizeof(number));
	if (id->len == SCHEMA_NUMBER_BYTES)
		return psprintf("%u", pg_ntoh32(number));
	initStringInfo(&text);
	for (int i = 0; i < SCHEMA_GUID_BYTES; i++)
		appendStringInfo(&text, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", id->bytes[i]);
	return text.data;
}

static void __attribute__((noreturn))
fail(const RegistryApi *api, const char *path, const char *problem, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
			errmsg("cannot use the schema registry of server \"%s\"", api->server),
			errdetail("%s, for GET %.200s.", problem, path), errhint("%s", hint));
}

static void __attribute__((noreturn))
fail_with_reply(const RegistryApi *api, const char *path, HttpReply reply)
{
	if (reply.failure)
		fail(
			api, path, reply.failure,
			"Check that the registry is up, and the server's options schema_registry and schema_registry_ca.");
	fail(api, path, psprintf("It answers with HTTP status %d", reply.status),
		 reply.status == 401 || reply.status == 403
			 ? "Check schema_registry_user and schema_registry_password in the user mapping."
		 : reply.status >= 500 || reply.status == 429 ? "Check that the registry is healthy."
													  : URL_HINT);
}

/* Zero unless the reply is a registry's own "not found", as opposed to some web server's. */
static int
not_found_code(HttpReply reply)
{
	char *problem;
	int code;

	if (reply.status == 404 &&
		tree_integer(tree_member(tree_parse(reply.body, &problem), "error_code"), &code))
		return code;
	return 0;
}

static const Tree *
parse_schema_reply(const RegistryApi *api, const char *path, HttpReply reply)
{
	const Tree *root;
	char *problem;

	if (reply.status != 200)
		fail_with_reply(api, path, reply);
	root = tree_parse(reply.body, &problem);
	if (tree_string(tree_member(root, "schema")) == NULL)
		fail(api, path, "Its reply holds no schema", URL_HINT);
	return root;
}

static bool
is_new_path(Gathering *gathering, char *path)
{
	ListCell *cell;

	foreach (cell, gathering->paths)
		if (strcmp(lfirst(cell), path) == 0)
			return false;
	gathering->paths = lappend(gathering->paths, path);
	return true;
}

static void
gather(const RegistryApi *api, const char *path, const Tree *schema, Gathering *gathering)
{
	const Tree *references = tree_member(schema, "references");

	check_stack_depth();
	if (list_length(gathering->paths) > MAX_REFERENCES || gathering->bytes > MAX_SOURCE_BYTES)
		fail(api, path, "A schema has more than 1,000 references, or more than 16 MB with them",
			 "Register a smaller schema, and skip the events that use this one.");

	for (int i = 0; i < tree_length(references); i++)
	{
		const Tree *reference = tree_element(references, i);
		const char *subject = tree_string(tree_member(reference, "subject"));
		char *inner;
		int version;

		if (subject == NULL || !tree_integer(tree_member(reference, "version"), &version))
			fail(api, path, "A reference has no subject or no version", URL_HINT);

		/* Messages outlive the soft deletion of what their schema refers to. */
		inner = psprintf("/subjects/%s/versions/%d?deleted=true", http_escape(subject), version);
		if (is_new_path(gathering, inner))
		{
			HttpReply reply = http_get(api->client, inner);

			gathering->bytes += reply.body.len;
			gather(api, inner, parse_schema_reply(api, inner, reply), gathering);
		}
	}
	gathering->texts =
		lappend(gathering->texts, unconstify(char *, tree_string(tree_member(schema, "schema"))));
}

bool
registry_api_get_schema(const RegistryApi *api, const SchemaId *id, SchemaSource *source)
{
	bool is_guid = id->len == SCHEMA_GUID_BYTES;
	char *path = psprintf("/schemas/%s/%s", is_guid ? "guids" : "ids", registry_api_show_id(id));
	HttpReply reply = http_get(api->client, path);
	int missing = not_found_code(reply);
	Gathering gathering = {.bytes = reply.body.len};
	const Tree *schema;
	const char *format;

	if (missing == NO_SUCH_SCHEMA)
		return false;

	/* A registry from before GUIDs does not know the path, but nor does a wrong URL. */
	if (is_guid && missing != 0)
	{
		if (not_found_code(http_get(api->client, "/schemas/ids/0")) == NO_SUCH_SCHEMA)
			return false;
		fail(api, path, "It answers with HTTP status 404", URL_HINT);
	}
	schema = parse_schema_reply(api, path, reply);
	format = tree_string(tree_member(schema, "schemaType"));
	source->format = format ? format : "AVRO";
	if (strcmp(source->format, "AVRO") == 0)
		gather(api, path, schema, &gathering);
	source->texts = gathering.texts;
	return true;
}
