/*
 * The wording and classification of errors that a message causes.
 *
 * Their text is stored in dead letters, so whatever the message held it is short and valid in the
 * server's encoding.
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "base/errors.h"
#include "decode/reject.h"
#include "decode/text.h"

#define MAX_SHOWN_BYTES 80
#define MAX_QUOTED_ERROR_BYTES 300
#define MAX_FIELD_BYTES 1500

static const char unfinished_message[] = "cannot read a message";

int
reject_errmsg(void)
{
	return errmsg_internal("%s", unfinished_message);
}

void
reject_value(const Value *value, int sqlstate, const char *problem, const char *hint)
{
	reject(sqlstate, errdetail("The value %s %s.", reject_show_value(value), problem),
		   hint ? errhint("%s", hint) : 0);
}

void
reject_decoded_size(void)
{
	reject(ERRCODE_DATA_EXCEPTION, errdetail("The message decodes to more than 256 MB."),
		   errhint("Send smaller messages, or do not repeat a large value in each of many rows."));
}

void
reject_if_too_deep(int depth, const char *what, int position)
{
	if (depth > MAX_NESTING)
		reject(ERRCODE_DATA_EXCEPTION,
			   errdetail("The %s is nested more than %d levels deep at byte %d.", what, MAX_NESTING,
						 position));
	check_stack_depth();
}

void
reject_if_memory_exceeded(void)
{
	if (MemoryContextMemAllocated(CurrentMemoryContext, false) > MAX_DECODED_BYTES)
		reject_decoded_size();
}

char *
reject_show_bytes(const char *data, size_t len)
{
	bool utf8 = GetDatabaseEncoding() == PG_UTF8;
	StringInfoData shown;
	size_t at = 0;

	initStringInfo(&shown);
	while (at < len && shown.len < MAX_SHOWN_BYTES)
	{
		unsigned char byte = data[at];
		int width = byte >= ' ' && byte < 0x7f ? 1 : -1;

		if (IS_HIGHBIT_SET(byte) && utf8)
			width = pg_encoding_verifymbchar(PG_UTF8, data + at, (int) Min(len - at, 4));
		if (width > 0)
			appendBinaryStringInfo(&shown, data + at, width);
		else
			appendStringInfo(&shown, "\\x%02x", byte);
		at += Max(width, 1);
	}
	if (at < len)
		appendStringInfoString(&shown, "...");
	return shown.data;
}

char *
reject_show_value(const Value *value)
{
	if (value_is_avro_container(value))
		return pstrdup(value->kind == VALUE_ARRAY ? "[...]" : "{...}");
	switch (value->kind)
	{
		case VALUE_MISSING:
		case VALUE_NULL:
			return pstrdup("null");
		case VALUE_INTEGER:
		case VALUE_FLOAT:
			return text_of_value_cstring(value, false);
		case VALUE_STRING:
		case VALUE_BYTES:
			return psprintf("\"%s\"", reject_show_bytes(value->data, value->len));
		default:
			return reject_show_bytes(value->data, value->len);
	}
}

bool
reject_is_fault_of_message(const ErrorData *error, Stage stage)
{
	if (stage == STAGE_DEFAULT)
		return false;
	if (error_is_about_data(error))
		return true;
	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_CONNECTION_EXCEPTION:
		case ERRCODE_INVALID_TRANSACTION_STATE:
		case ERRCODE_TRANSACTION_ROLLBACK:
		case ERRCODE_INSUFFICIENT_RESOURCES:
		case ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE:
		case ERRCODE_OPERATOR_INTERVENTION:
		case ERRCODE_SYSTEM_ERROR:
		case ERRCODE_CONFIG_FILE_ERROR:
			return false;
		default:
			/* Input functions refuse text with all sorts of codes: tsquery's is a syntax error. */
			return stage == STAGE_CONVERT && error->sqlerrcode != ERRCODE_INSUFFICIENT_PRIVILEGE &&
				   error->sqlerrcode != ERRCODE_DATA_CORRUPTED &&
				   error->sqlerrcode != ERRCODE_INDEX_CORRUPTED;
	}
}

/* Others' errors quote their input whole, and some cut a character in half. */
static char *
clip(const char *text, int limit)
{
	int len = (int) strnlen(text, limit + 1);
	int valid = pg_encoding_verifymbstr(GetDatabaseEncoding(), text, Min(len, limit));

	return valid == len ? pstrdup(text) : psprintf("%s...", pnstrdup(text, valid));
}

static char *
field(MemoryContext context, const char *text)
{
	return text ? MemoryContextStrdup(context, clip(text, MAX_FIELD_BYTES)) : NULL;
}

static char *
describe_foreign_error(const ErrorData *error, const Value *value)
{
	char *cause = clip(error->message ? error->message : "", MAX_QUOTED_ERROR_BYTES);
	char *detail = value ? psprintf("The value %s is refused: %s.", reject_show_value(value), cause)
						 : psprintf("Its row is refused: %s.", cause);

	if (error->detail)
		return psprintf("%s %s", detail, clip(error->detail, MAX_QUOTED_ERROR_BYTES));
	return detail;
}

/* Made afresh, since FreeErrorData does not free all that CopyErrorData allocates. */
ErrorData *
reject_finish(const ErrorData *cause, const char *table, const char *column, const Value *value,
			  MemoryContext context)
{
	int category = ERRCODE_TO_CATEGORY(cause->sqlerrcode);
	bool ours = cause->message && strcmp(cause->message, unfinished_message) == 0;
	char *message = column
						? psprintf("cannot read column \"%s\" of topic table \"%s\"", column, table)
						: psprintf("cannot read a message of topic table \"%s\"", table);
	ErrorData *error = MemoryContextAlloc(context, sizeof(ErrorData));

	*error = (ErrorData) {
		.elevel = ERROR,
		.output_to_server = cause->output_to_server,
		.output_to_client = cause->output_to_client,
		.filename = __FILE__,
		.lineno = __LINE__,
		.funcname = __func__,
		.sqlerrcode =
			category == ERRCODE_DATA_EXCEPTION || category == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION
				? cause->sqlerrcode
				: ERRCODE_DATA_EXCEPTION,
		.message = field(context, message),
		.detail = field(context, ours ? cause->detail : describe_foreign_error(cause, value)),
		.hint = field(context, cause->hint),
		.context = field(context, cause->context),
		.table_name = field(context, table),
		.column_name = field(context, column),
		.constraint_name = field(context, cause->constraint_name),
		.assoc_context = context,
	};
	return error;
}
