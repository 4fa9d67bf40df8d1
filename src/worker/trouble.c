/*
 * Our own errors name their remedy in a hint.  PostgreSQL's mostly do not, so it is added here.
 */
#include "postgres.h"

#include "base/errors.h"
#include "worker/trouble.h"

#define FIRST_DELAY (100 * 1000)
#define LONGEST_DELAY (10 * USECS_PER_SEC)

int64
trouble_delay(int failures)
{
	return Min((int64) FIRST_DELAY << Min(failures - 1, 20), LONGEST_DELAY);
}

static const char *
remedy_for(const ErrorData *error)
{
	switch (error->sqlerrcode)
	{
		case ERRCODE_LOCK_NOT_AVAILABLE:
			return "End the transaction that holds the lock, or wait for it.";
		case ERRCODE_T_R_DEADLOCK_DETECTED:
		case ERRCODE_T_R_SERIALIZATION_FAILURE:
			return "The batch is tried again.";
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
			return "Grant the privilege to the stream's owner.";
		case ERRCODE_INVALID_AUTHORIZATION_SPECIFICATION:
			return "Give the stream's owner LOGIN, or give the stream another owner.";
		case ERRCODE_DISK_FULL:
			return "Free some disk space.";
		case ERRCODE_CHECK_VIOLATION:
			if (error->constraint_name == NULL)
				return "Create the partition.";
			break;
	}
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION)
		return "Restore what the SQL needs, or change it with alter_stream.";
	return "The stream goes on by itself once the cause is gone.";
}

void
trouble_describe(Reason *reason, const ErrorData *error, const Batch *batch)
{
	const Blame *blame = batch ? &batch->blame : NULL;
	bool quotes_event = blame != NULL && blame->quotes_event;
	int sqlstate = quotes_event ? blame->sqlstate : error->sqlerrcode;
	char *text = error_describe(error);
	char *public_text = NULL;

	if (error->hint == NULL)
		text = psprintf("%s %s", text, remedy_for(error));
	if (quotes_event)
		public_text = psprintf(
			"error %s, whose text only the stream's owner may see, as it may quote an event.",
			unpack_sql_state(sqlstate));
	reason_set(reason, sqlstate, text, public_text);
	if (blame != NULL && blame->message >= 0)
	{
		EventAddress event = batch_address(batch, blame->message);

		reason_name_event(reason, &event, batch->kind == BATCH_LIVE);
	}
}
