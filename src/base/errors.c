/*
 * Errors as text, and getting over one in a background worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/lwlock.h"

#include "base/errors.h"

#define MAX_PART_BYTES 600

static void
append_sentence(StringInfo text, const char *part)
{
	int length;
	int kept;

	if (part == NULL || *part == '\0')
		return;
	length = (int) strlen(part);
	kept = pg_mbcliplen(part, length, MAX_PART_BYTES);
	if (text->len > 0)
		appendStringInfoChar(text, ' ');
	for (int i = 0; i < kept; i++)
		appendStringInfoChar(text, part[i] == '\n' ? ' ' : part[i]);
	if (kept < length)
		appendStringInfoString(text, "...");
	else if (strchr(".?!", part[length - 1]) == NULL)
		appendStringInfoChar(text, '.');
}

char *
error_describe(const ErrorData *error)
{
	StringInfoData text;

	initStringInfo(&text);
	append_sentence(&text, error->message);
	append_sentence(&text, error->detail);
	append_sentence(&text, error->hint);
	return text.data;
}

bool
error_was_raised_by(const ErrorData *error, const char *function)
{
	return error->funcname != NULL && strcmp(error->funcname, function) == 0;
}

ErrorData *
error_recover(MemoryContext context)
{
	ErrorData *error;

	HOLD_INTERRUPTS();
	MemoryContextSwitchTo(context);
	error = CopyErrorData();
	FlushErrorState();
	LWLockReleaseAll();
	AbortOutOfAnyTransaction();
	MemoryContextSwitchTo(context);
	RESUME_INTERRUPTS();

	/* PostgreSQL has no code for a quota, and an internal error might be blamed on an event. */
	if (error->sqlerrcode == ERRCODE_INTERNAL_ERROR &&
		(error->saved_errno == EDQUOT || error->saved_errno == EFBIG))
		error->sqlerrcode = ERRCODE_DISK_FULL;
	return error;
}

bool
error_is_about_data(const ErrorData *error)
{
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CARDINALITY_VIOLATION:
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION:
		case ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION:
		case ERRCODE_WITH_CHECK_OPTION_VIOLATION:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
		case ERRCODE_PLPGSQL_ERROR:
			return true;
		default:
			return false;
	}
}
