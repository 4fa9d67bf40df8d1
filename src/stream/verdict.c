/*
 * A good event must never become a dead letter because the pipeline is broken, so when in doubt the
 * stream retries.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "base/errors.h"
#include "stream/verdict.h"

/* Later events are tried until so many have spoken for or against, or so many have been asked. */
#define ENOUGH_WITNESSES 8
#define MOST_WITNESSES 64

typedef enum ErrorKind
{
	ERROR_OF_ENVIRONMENT,
	ERROR_OF_DATA,
	ERROR_IN_DOUBT,
} ErrorKind;

static ErrorKind
kind_of(const ErrorData *error)
{
	/* Messages are translated, so what shares a code is told apart by where it was raised. */
	switch (error->sqlerrcode)
	{
		case ERRCODE_CHECK_VIOLATION:
			return error_was_raised_by(error, "ExecFindPartition") ? ERROR_IN_DOUBT : ERROR_OF_DATA;
		case ERRCODE_INSUFFICIENT_PRIVILEGE:
			return error_was_raised_by(error, "ExecWithCheckOptions") ? ERROR_OF_DATA
																	  : ERROR_OF_ENVIRONMENT;
		case ERRCODE_SEQUENCE_GENERATOR_LIMIT_EXCEEDED:
		case ERRCODE_FEATURE_NOT_SUPPORTED:
		case ERRCODE_SYNTAX_ERROR:
		case ERRCODE_INTERNAL_ERROR:
			return ERROR_IN_DOUBT;
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
			/* The server refuses to write when it is about to run out of these. */
			return error_was_raised_by(error, "GetNewTransactionId") ||
						   error_was_raised_by(error, "GetNewMultiXactId") ||
						   error_was_raised_by(error, "mdextend") ||
						   error_was_raised_by(error, "mdzeroextend")
					   ? ERROR_OF_ENVIRONMENT
					   : ERROR_OF_DATA;
	}
	if (error_is_about_data(error))
		return ERROR_OF_DATA;
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_EXTERNAL_ROUTINE_EXCEPTION:
		case ERRCODE_EXTERNAL_ROUTINE_INVOCATION_EXCEPTION:
			return ERROR_IN_DOUBT;
		default:
			return ERROR_OF_ENVIRONMENT;
	}
}

bool
verdict_may_be_an_event(const Attempt *attempt)
{
	return attempt->phase == PHASE_SQL && attempt->saw_event &&
		   kind_of(attempt->error) != ERROR_OF_ENVIRONMENT;
}

Attempt *
verdict_try(Batch *batch, int message, bool *undecodable)
{
	Attempt *attempt = palloc0(sizeof(Attempt));

	attempt->slice = (Slice) {Max(message, 0), message + 1, decoded_create()};
	attempt->trial = true;
	attempt_run(batch, attempt);
	*undecodable = attempt->slice.decoded->rejected > 0;
	MemoryContextDelete(attempt->slice.decoded->context);
	attempt->slice.decoded = NULL;
	return attempt;
}

static bool
is_in_the_way(const Attempt *trial)
{
	return trial->error != NULL &&
		   (trial->phase != PHASE_SQL || kind_of(trial->error) == ERROR_OF_ENVIRONMENT);
}

/* Another partition may be behind, and what succeeds there may be older than the trouble. */
static bool
is_later(const Message *witness, const Message *accused)
{
	return (witness->partition == accused->partition && witness->topic == accused->topic) ||
		   witness->timestamp >= accused->timestamp;
}

/* An event that writes nothing has not been near the trouble, and so says nothing about it. */
static const Attempt *
ask_later_events(Batch *batch, const Attempt *attempt, int message)
{
	int later = batch->count - message - 1;
	int asked = Min(later, MOST_WITNESSES);
	int succeeded = 0;
	int failed = 0;

	batch->least_full = 1 + ENOUGH_WITNESSES;

	/* From the newest back, at even steps: those nearest the accused are likeliest to be older. */
	for (int i = 0; i < asked && succeeded + failed < ENOUGH_WITNESSES; i++)
	{
		int witness = batch->count - 1 - (int) ((int64) i * later / asked);
		const Attempt *trial;
		bool undecodable;

		if (!is_later(&batch->messages[witness], &batch->messages[message]))
			continue;
		trial = verdict_try(batch, witness, &undecodable);
		if (is_in_the_way(trial))
			return attempt;
		if (trial->error == NULL)
			succeeded += trial->slice.rows_written > 0;
		else
			failed += trial->error->sqlerrcode == attempt->error->sqlerrcode;
	}
	return succeeded > 0 && succeeded >= failed ? NULL : attempt;
}

/* A text that differs from one empty batch to the next, as one with the time does, tells nothing.
 */
static bool
fails_alike(Batch *batch, const Attempt *empty, const ErrorData *error)
{
	bool undecodable;
	const ErrorData *again;

	if (empty->error == NULL || empty->error->sqlerrcode != error->sqlerrcode)
		return false;
	if (strcmp(empty->error->message, error->message) == 0)
		return true;
	again = verdict_try(batch, -1, &undecodable)->error;
	return again == NULL || strcmp(again->message, empty->error->message) != 0;
}

const Attempt *
verdict_acquit(Batch *batch, const Attempt *attempt, int message)
{
	bool undecodable;
	const Attempt *empty = verdict_try(batch, -1, &undecodable);

	if (is_in_the_way(empty) || fails_alike(batch, empty, attempt->error))
		return empty;

	/* A dead letter that stays one loses nothing, and makes way for the others. */
	if (kind_of(attempt->error) == ERROR_OF_DATA || batch->kind == BATCH_REPLAY)
		return NULL;
	return ask_later_events(batch, attempt, message);
}
