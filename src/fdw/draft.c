/*
 * A draft as SQL, and its trials.
 *
 * Only the decoder knows what it will reject, and it reads a table from the catalog.  So a trial
 * creates the table from the very statement that the import will run, decodes the sample, and rolls
 * back.  Every trial that fails widens or removes something, so they come to an end.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "decode/decoder.h"
#include "fdw/draft.h"
#include "fdw/trial.h"

typedef struct Trial
{
	Draft *draft;
	Sample sample;
	MemoryContext context; /* for what it finds */
} Trial;

static void
append_option(StringInfo sql, const char *name, const char *value)
{
	if (value != NULL)
		appendStringInfo(sql, ", %s %s", name, quote_literal_cstr(value));
}

static void
append_column(StringInfo sql, const DraftColumn *column)
{
	appendStringInfo(sql, "%s %s", quote_identifier(column->name), format_type_be(column->type));
	if (!column->found_by_name)
		appendStringInfo(sql, " OPTIONS (%s %s)", column->path ? "path" : "metadata",
						 quote_literal_cstr(column->path ? column->path : column->metadata));
}

char *
draft_sql(const Draft *draft)
{
	const char *separator = "";
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "CREATE FOREIGN TABLE %s (",
					 quote_qualified_identifier(draft->schema, draft->name));
	foreach (cell, draft->columns)
	{
		const DraftColumn *column = lfirst(cell);

		if (!OidIsValid(column->type))
			continue;
		appendStringInfo(&sql, "%s\n  ", separator);
		append_column(&sql, column);
		separator = ",";
	}
	appendStringInfo(&sql, "\n) SERVER %s OPTIONS (topic %s", quote_identifier(draft->server),
					 quote_literal_cstr(draft->topic));
	append_option(&sql, "format", draft->layout->format);
	append_option(&sql, "envelope", draft->layout->envelope);
	append_option(&sql, "rows", draft->layout->rows);
	append_option(&sql, "invalid_text", draft->replaces_invalid ? "replace" : NULL);
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/* Event triggers are not to hear of a table that will never have existed. */
static Relation
create_table(const Draft *draft)
{
	char *sql = draft_sql(draft);
	RawStmt *parsed = linitial_node(RawStmt, pg_parse_query(sql));
	PlannedStmt *statement = makeNode(PlannedStmt);

	statement->commandType = CMD_UTILITY;
	statement->utilityStmt = parsed->stmt;
	EventTriggerInhibitCommandCollection();
	ProcessUtility(statement, sql, false, PROCESS_UTILITY_SUBCOMMAND, NULL, NULL, None_Receiver,
				   NULL);
	EventTriggerUndoInhibitCommandCollection();
	CommandCounterIncrement();
	return table_openrv(makeRangeVar(pstrdup(draft->schema), pstrdup(draft->name), -1),
						AccessShareLock);
}

static bool
note_refusal(int index, ErrorData *error, void *arg)
{
	Trial *trial = arg;
	ErrorData **refusal = &trial->draft->refusal;
	ListCell *cell;

	foreach (cell, trial->draft->columns)
	{
		DraftColumn *column = lfirst(cell);

		if (error->column_name != NULL && strcmp(column->name, error->column_name) == 0)
			refusal = &column->refusal;
	}
	if (*refusal == NULL)
	{
		*refusal = MemoryContextAllocZero(trial->context, sizeof(ErrorData));
		(*refusal)->sqlerrcode = error->sqlerrcode;
		(*refusal)->detail = MemoryContextStrdup(trial->context, error->detail);
	}
	FreeErrorData(error);
	return true;
}

static void
decode_sample(void *arg)
{
	Trial *trial = arg;
	Relation table = create_table(trial->draft);
	Decoder *decoder = decoder_create(table, GetUserId());
	Rows *rows = rows_create(RelationGetDescr(table)->natts, 1);

	for (int i = 0; i < trial->sample.count; i++)
	{
		rows_reset(rows);
		(void) decoder_decode(decoder, &trial->sample.messages[i], 1, rows, 0, note_refusal, trial);
	}
	table_close(table, NoLock);
}

static void
amend_column(Draft *draft, DraftColumn *column, bool replaced_invalid)
{
	if (column->metadata != NULL)
		column->type = column->type == TEXTOID ? BYTEAOID : InvalidOid;
	else if (column->refusal->sqlerrcode == ERRCODE_CHARACTER_NOT_IN_REPERTOIRE &&
			 !replaced_invalid)
		draft->replaces_invalid = true;
	else
		column->type = shape_wider_type(column->type);
	if (OidIsValid(column->type))
		column->refusal = NULL;
}

/* Returns whether anything has changed. */
static bool
amend(Draft *draft)
{
	bool replaced_invalid = draft->replaces_invalid;
	DraftColumn *whole = draft->whole;
	bool amended = false;
	ListCell *cell;

	foreach (cell, draft->columns)
	{
		DraftColumn *column = lfirst(cell);

		if (column->refusal == NULL || !OidIsValid(column->type))
			continue;
		amend_column(draft, column, replaced_invalid);
		amended = true;
	}

	/* A row in which no other column finds its key, such as {}, is still found by this one. */
	if (draft->refusal && whole != NULL && !OidIsValid(whole->type) && whole->refusal == NULL)
	{
		whole->type = JSONBOID;
		amended = true;
	}
	return amended;
}

bool
draft_settle(Draft *draft, Sample sample)
{
	Trial trial = {draft, sample, CurrentMemoryContext};

	do
	{
		ErrorData *error;

		draft->refusal = NULL;
		if ((error = trial_run(decode_sample, &trial)) != NULL)
			ReThrowError(error);
	} while (amend(draft));
	return draft->refusal == NULL;
}
