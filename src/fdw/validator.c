/*
 * The wrapper's validator: which option belongs on which object.
 */
#include "postgres.h"

#include "access/reloptions.h"
#include "catalog/pg_attribute.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_user_mapping.h"
#include "fmgr.h"
#include "nodes/parsenodes.h"

#include "base/options.h"
#include "decode/decoder.h"
#include "fdw/topic_table.h"

/* The objects that take options. */
static const struct
{
	Oid catalog;
	const char *name;
	const char *options; /* NULL if the Kafka layer lists them */
} places[] = {
	{ForeignServerRelationId, "a server", NULL},
	{UserMappingRelationId, "a user mapping", NULL},
	{ForeignTableRelationId, "a topic table",
	 "topic, topic_pattern, format, event_time, rows, envelope, invalid_text"},
	{AttributeRelationId, "a column", "path, key_path, header, metadata, format"},
};

/* Habits from other tools, too far from our names to pass for misspellings. */
static const char *const synonyms[][2] = {
	{"bootstrap.servers", "brokers"}, {"metadata.broker.list", "brokers"},
	{"user", "sasl.username"},		  {"username", "sasl.username"},
	{"password", "sasl.password"},	  {"schema.registry.url", "schema_registry"},
};

static List *
options_of(size_t place)
{
	return places[place].options ? options_split(places[place].options)
								 : kafka_server_option_names(places[place].catalog);
}

/* The object that takes the option, the one given if it does; NULL if none does. */
static const char *
home_of(const char *name, const char *here)
{
	const char *home = NULL;

	for (size_t place = 0; place < lengthof(places); place++)
		if (options_listed(name, options_of(place)) && (!home || places[place].name == here))
			home = places[place].name;
	return home;
}

static const char *
likely_meaning(const char *name, List *valid)
{
	List *candidates = list_copy(valid);

	for (size_t i = 0; i < lengthof(synonyms); i++)
		if (strcmp(name, synonyms[i][0]) == 0)
			return synonyms[i][1];
	for (size_t place = 0; place < lengthof(places); place++)
		candidates = list_concat(candidates, options_of(place));
	return options_nearest(name, candidates);
}

static int
errhint_for(const char *name, const char *here, List *valid)
{
	const char *meant = likely_meaning(name, valid);

	if (meant == NULL)
		return 0;
	if (strcmp(meant, name) == 0)
		return errhint("Set it on %s.", home_of(meant, here));
	if (home_of(meant, here) != here)
		return errhint("Perhaps you meant \"%s\", which belongs on %s.", meant,
					   home_of(meant, here));
	return errhint("Perhaps you meant \"%s\".", meant);
}

static void
check_names(List *options, Oid catalog)
{
	const char *here = "the wrapper";
	List *valid = NIL;
	ListCell *cell;

	for (size_t place = 0; place < lengthof(places); place++)
		if (places[place].catalog == catalog)
		{
			here = places[place].name;
			valid = options_of(place);
		}
	foreach (cell, options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		if (!options_listed(name, valid))
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("option \"%s\" is not valid on %s", name, here),
					errhint_for(name, here, valid), options_errhide());
	}
}

static void
validate_table(List *options)
{
	TopicSet topics = topic_table_topics(options);

	if (topics.pattern != NULL)
		kafka_check_topic_pattern(topics.pattern);
	decoder_validate_table_options(options);
}

PG_FUNCTION_INFO_V1(event_ingest_validator);

Datum
event_ingest_validator(PG_FUNCTION_ARGS)
{
	List *options = untransformRelOptions(PG_GETARG_DATUM(0));
	Oid catalog = PG_GETARG_OID(1);

	check_names(options, catalog);
	if (catalog == ForeignServerRelationId || catalog == UserMappingRelationId)
		kafka_server_validate(options, catalog);
	else if (catalog == ForeignTableRelationId)
		validate_table(options);
	else if (catalog == AttributeRelationId)
		decoder_validate_column_options(options);
	PG_RETURN_VOID();
}
