/*
 * IMPORT FOREIGN SCHEMA: which topics are meant, and for each the first layout whose table reads
 * all of a sample.  Where a table falls short of its topic, a notice says so.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "base/options.h"
#include "fdw/draft.h"
#include "fdw/import.h"
#include "fdw/names.h"
#include "kafka/survey.h"

#define REMOTE_SCHEMA "kafka"
#define DEFAULT_SAMPLE_SIZE 1000
#define MAX_SAMPLE_SIZE 100000

typedef struct Import
{
	const char *schema;
	Oid server_oid;
	KafkaServer *server;
	int sample_size;
	char *pattern; /* or NULL */
} Import;

static void
read_options(Import *import, List *options)
{
	const char *size = options_find(options, "sample_size");
	ListCell *cell;

	foreach (cell, options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (strcmp(name, "sample_size") != 0 && strcmp(name, "topic_pattern") != 0)
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("option \"%s\" is not valid on an import", name),
					errhint("Its options are sample_size and topic_pattern."), options_errhide());
	}
	import->sample_size = DEFAULT_SAMPLE_SIZE;
	if (size != NULL && (!parse_int(size, &import->sample_size, 0, NULL) ||
						 import->sample_size < 1 || import->sample_size > MAX_SAMPLE_SIZE))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("invalid value for option \"sample_size\": \"%s\"", size),
				errhint("Give a number of messages from 1 to %d.", MAX_SAMPLE_SIZE));
	import->pattern = options_find(options, "topic_pattern");
	if (import->pattern != NULL)
		kafka_check_topic_pattern(import->pattern);
}

/* Without quotes, a name with dots is parsed as a qualified one. */
static char *
listed_name(const RangeVar *entry)
{
	char *name = entry->relname;

	if (entry->schemaname != NULL)
		name = psprintf("%s.%s", entry->schemaname, name);
	return entry->catalogname ? psprintf("%s.%s", entry->catalogname, name) : name;
}

/* The parser has cut the list's names to the length of an identifier. */
static bool
is_called(const char *name, const char *listed)
{
	return strlen(listed) == NAMEDATALEN - 1 ? strncmp(name, listed, NAMEDATALEN - 1) == 0
											 : strcmp(name, listed) == 0;
}

/* The topic of that name, or else those whose own name or whose table's it can stand for. */
static List *
topics_called(const char *listed, List *topics)
{
	List *meant = NIL;
	ListCell *cell;

	foreach (cell, topics)
	{
		char *topic = lfirst(cell);

		if (strcmp(topic, listed) == 0)
			return list_make1(topic);
		if (is_called(topic, listed) || is_called(names_snake_case(topic), listed))
			meant = lappend(meant, topic);
	}
	return meant;
}

static List *
listed_topics(const Import *import, const ImportForeignSchemaStmt *statement, List *topics)
{
	List *listed = NIL;
	ListCell *cell;

	foreach (cell, statement->table_list)
	{
		char *name = listed_name(lfirst_node(RangeVar, cell));
		List *meant = topics_called(name, topics);
		const char *nearest;

		listed = list_concat(listed, meant);
		if (meant != NIL || statement->list_type != FDW_IMPORT_SCHEMA_LIMIT_TO)
			continue;
		nearest = options_nearest(name, topics);
		ereport(ERROR, errcode(ERRCODE_FDW_TABLE_NOT_FOUND),
				errmsg("server \"%s\" lists no topic \"%s\"%s", import->server->name, name,
					   import->pattern ? " that matches the pattern" : ""),
				nearest ? errhint("Perhaps you meant \"%s\".", nearest)
						: errhint("Create the topic, or grant the Kafka user Describe on it."));
	}
	return listed;
}

static List *
choose_topics(const Import *import, const ImportForeignSchemaStmt *statement)
{
	KafkaClient *client = kafka_client_open(import->server, KAFKA_PEEK, NULL);
	List *topics = kafka_list_topics(client, import->pattern ? import->pattern : ".*");
	List *listed = listed_topics(import, statement, topics);
	List *chosen = NIL;
	ListCell *cell;

	foreach (cell, topics)
	{
		char *topic = lfirst(cell);

		/* Tools around Kafka keep their state in topics such as _schemas. */
		bool is_internal = topic[0] == '_' && import->pattern == NULL;

		if (statement->list_type == FDW_IMPORT_SCHEMA_LIMIT_TO
				? list_member_ptr(listed, topic)
				: !list_member_ptr(listed, topic) && !is_internal)
			chosen = lappend(chosen, topic);
	}
	return chosen;
}

/* Before any sampling.  A topic whose name needs no change has the first right to it. */
static List *
name_tables(const Import *import, List *topics)
{
	Oid schema = LookupCreationNamespace(import->schema);
	List *taken = NIL;
	List *names = NIL;
	ListCell *cell;

	foreach (cell, topics)
	{
		char *topic = lfirst(cell);
		bool stands = strlen(topic) < NAMEDATALEN && strcmp(topic, names_snake_case(topic)) == 0;

		names = lappend(names, stands ? names_take(&taken, topic) : NULL);
	}
	foreach (cell, names)
	{
		const char *topic = list_nth(topics, foreach_current_index(cell));

		if (lfirst(cell) == NULL)
			lfirst(cell) = names_take(&taken, names_snake_case(topic));
		if (OidIsValid(get_relname_relid(lfirst(cell), schema)))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
					errmsg("relation \"%s\" already exists", (char *) lfirst(cell)),
					errdetail("That is the name for the table of topic \"%s\".", topic),
					errhint("Import into another schema, or leave the topic out with EXCEPT."));
	}
	return names;
}

static int
errdetail_misfit(const Fit *fit)
{
	return errdetail("At partition %d, offset %lld: %s", fit->misfit->partition,
					 (long long) fit->misfit->offset,
					 fit->reason ? fit->reason : "The message is laid out otherwise.");
}

static void
report_shortcomings(const Draft *draft)
{
	ListCell *cell;

	foreach (cell, draft->columns)
	{
		const DraftColumn *column = lfirst(cell);

		if (column->refusal != NULL)
			ereport(NOTICE,
					errmsg("topic table \"%s\" has no column \"%s\"", draft->name, column->name),
					errdetail_internal("%s", column->refusal->detail));
	}
	if (draft->replaces_invalid)
		ereport(NOTICE, errmsg("topic table \"%s\" replaces invalid text with U+FFFD", draft->name),
				errhint("To reject such events instead, drop its option invalid_text."));
}

/* Kafka's serializers begin a value with one of these, and text never does. */
static bool
looks_framed(const Message *message)
{
	return message->value.len > 0 && (uint8) message->value.data[0] <= 1;
}

/* The layout that read the most before it failed is likeliest to be the one that was meant. */
static bool
explains_better(const Fit *fit, const Fit *best)
{
	if (fit->reason == NULL || best->reason == NULL)
		return fit->reason != NULL;
	return fit->misfit == best->misfit ? !looks_framed(fit->misfit) : fit->misfit > best->misfit;
}

static void
report_unparsed(const Draft *draft, const Fit *nearest, bool has_registry)
{
	const char *hint = "Add columns with ALTER FOREIGN TABLE, or import it again later.";

	if (nearest->misfit != NULL)
		hint =
			looks_framed(nearest->misfit) && !has_registry
				? "If it is Avro, set the server's option schema_registry and import it again."
				: "If only a few messages are bad, import it again with event_ingest.skip_bad_events on.";
	ereport(NOTICE, errmsg("topic table \"%s\" has only the raw message and metadata", draft->name),
			nearest->misfit ? errdetail_misfit(nearest)
			: nearest->reason
				? errdetail_internal("%s", nearest->reason)
				: errdetail("The sample of topic \"%s\" has no values.", draft->topic),
			errhint("%s", hint));
	if (draft->refusal != NULL)
		ereport(WARNING, errmsg("topic \"%s\" has messages that no table can read", draft->topic),
				errdetail_internal("%s", draft->refusal->detail));
}

static char *
define_table(const Import *import, char *topic, const char *name)
{
	const Draft blank = {import->schema, name, import->server->name, topic, &(Layout) {0}};
	bool has_registry = options_find(import->server->options, "schema_registry") != NULL;
	Sample sample = sample_take(import->server, topic, import->sample_size);
	Fit nearest = {0};
	Draft draft;

	for (const Layout *layout = layouts; layout < layouts + layout_count; layout++)
	{
		Fit fit = layout->format && !has_registry ? (Fit) {0}
												  : layout_fit(layout, sample, import->server_oid);

		if (fit.shape == NULL)
		{
			if (layout->takes_scalars && !layout->envelope && explains_better(&fit, &nearest))
				nearest = fit;
			continue;
		}
		draft = blank;
		draft.layout = layout;
		draft_choose_columns(&draft, fit.shape, fit.sample);
		if (!draft_settle(&draft, fit.sample))
		{
			nearest = (Fit) {.reason = draft.refusal->detail};
			break;
		}
		if (fit.misfit != NULL)
			ereport(NOTICE,
					errmsg("topic table \"%s\" is not made for %d of the %d messages sampled", name,
						   sample.count - fit.sample.count, sample.count),
					errdetail_misfit(&fit));
		report_shortcomings(&draft);
		return draft_sql(&draft);
	}

	draft = blank;
	draft_choose_columns(&draft, NULL, sample);
	(void) draft_settle(&draft, sample);
	report_unparsed(&draft, &nearest, has_registry);
	report_shortcomings(&draft);
	return draft_sql(&draft);
}

static void
topic_error_context(void *topic)
{
	errcontext("importing topic \"%s\"", (char *) topic);
}

/* In a context of its own, which takes the sample and the connections with it. */
static char *
import_topic(const Import *import, char *topic, const char *name)
{
	ErrorContextCallback callback = {error_context_stack, topic_error_context, topic};
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "event_ingest import", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	char *sql;

	error_context_stack = &callback;
	sql = MemoryContextStrdup(caller, define_table(import, topic, name));
	error_context_stack = callback.previous;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return sql;
}

List *
import_schema(ImportForeignSchemaStmt *statement, Oid server)
{
	Import import = {statement->local_schema, server, kafka_server_load(server, GetUserId())};
	List *statements = NIL;
	List *topics;
	List *names;
	ListCell *topic;
	ListCell *name;

	if (strcmp(statement->remote_schema, REMOTE_SCHEMA) != 0)
		ereport(
			ERROR, errcode(ERRCODE_FDW_SCHEMA_NOT_FOUND),
			errmsg("server \"%s\" has no schema \"%s\"", import.server->name,
				   statement->remote_schema),
			errhint("Write IMPORT FOREIGN SCHEMA %s, and name topics in LIMIT TO.", REMOTE_SCHEMA));
	read_options(&import, statement->options);
	topics = choose_topics(&import, statement);
	names = name_tables(&import, topics);
	if (topics == NIL)
		ereport(NOTICE, errmsg("server \"%s\" has no topic to import", import.server->name));
	forboth (topic, topics, name, names)
		statements = lappend(statements, import_topic(&import, lfirst(topic), lfirst(name)));

	/*
	 * PostgreSQL would now compare the list with the names of the tables, which are not those of
	 * the topics.  A cached statement is copied before it runs, so this one may be changed.
	 */
	statement->list_type = FDW_IMPORT_SCHEMA_ALL;
	return statements;
}
