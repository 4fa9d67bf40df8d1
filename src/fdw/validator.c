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

#define TABLE_OPTIONS "topic, topic_pattern, format, event_time, rows, envelope, invalid_text"
#define COLUMN_OPTIONS "path, key_path, header, metadata, format"

static bool
is_listed(const char *name, const char *names)
{
	ListCell *cell;

	foreach (cell, options_split(names))
		if (strcmp(lfirst(cell), name) == 0)
			return true;
	return false;
}

static char *
hint_for(const char *name, const char *valid)
{
	const char *nearest = options_nearest(name, options_split(valid));

	if (is_listed(name, TABLE_OPTIONS))
		return "Set it on the table.";
	if (is_listed(name, COLUMN_OPTIONS))
		return "Set it on a column.";
	if (*valid == '\0')
		return "Set options on the server.";
	if (nearest != NULL)
		return psprintf("Perhaps you meant \"%s\".", nearest);
	return psprintf("The valid options are %s.", valid);
}

static void
check_names(List *options, const char *valid, const char *place)
{
	ListCell *cell;

	foreach (cell, options)
	{
		const char *name = lfirst_node(DefElem, cell)->defname;

		/* The statement may hold a misplaced secret. */
		if (!is_listed(name, valid))
			ereport(ERROR, errcode(ERRCODE_FDW_INVALID_OPTION_NAME),
					errmsg("option \"%s\" is not valid on %s", name, place),
					errhint("%s", hint_for(name, valid)), errhidestmt(true));
	}
}

static void
validate_table(List *options)
{
	TopicSet topics;

	check_names(options, TABLE_OPTIONS, "a topic table");
	topics = topic_table_topics(options);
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

	switch (catalog)
	{
		case ForeignServerRelationId:
		case UserMappingRelationId:
			kafka_server_validate(options, catalog);
			break;
		case ForeignTableRelationId:
			validate_table(options);
			break;
		case AttributeRelationId:
			check_names(options, COLUMN_OPTIONS, "a column");
			decoder_validate_column_options(options);
			break;
		default:
			check_names(options, "", "the wrapper");
	}
	PG_RETURN_VOID();
}
