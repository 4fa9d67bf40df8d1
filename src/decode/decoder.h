/*
 * Messages to the rows of a topic table.  Streams, plain scans and decode() all come through here.
 */
#ifndef EVENT_INGEST_DECODER_H
#define EVENT_INGEST_DECODER_H

#include "utils/relcache.h"

#include "base/message.h"

typedef struct Decoder Decoder;

#define OPERATION_TRUNCATE 't'

/*
 * Decoded rows, in the order of their messages.  Row i starts at values[i * natts] and has one
 * entry for each attribute of the table, dropped ones too.  No Datum points into a message.
 */
typedef struct Rows
{
	MemoryContext context; /* holds the arrays and what the Datums point to */
	int natts;
	int count;
	int capacity;
	Datum *values;
	bool *nulls;
	int *message_index; /* each row's message, as an index into the array that was decoded */
	char *operations;	/* each row's op if it is of a change event, else zero */
	int tombstones;		/* null values that were skipped, the table having no column for them */

	/* The rest is the decoder's own: see rows.h. */
	AttrNumber unchanged;	 /* the column that lists the unchanged ones, if there is one */
	struct RowsBlock *block; /* the newest */
	char *free;				 /* its unused part */
	char *end;
	Size block_bytes; /* of all the blocks */
	Size size_limit;  /* the size at which the present message has decoded to too much */
} Rows;

/* Empty rows with room for expected_count, in a new child of the current memory context. */
extern Rows *rows_create(int natts, int expected_count);
extern void rows_reset(Rows *rows);

/* A copy in which only the rows first to last are filled in.  It shares their Datums. */
extern Rows *rows_copy_range(const Rows *rows, int first, int last);

/* Whether Debezium left some of the row's columns out as unchanged. */
extern bool rows_has_unchanged(const Rows *rows, int row);

/*
 * For such a row, and the one before it of its key: gives those columns the values that they have
 * there.  The descriptor is the table's.  New Datums are in the current memory context.
 */
extern void rows_inherit_unchanged(Rows *rows, TupleDesc descriptor, int row, int earlier);

/* The bytes that the rows take, as compared with max_bytes. */
static inline Size
rows_size(const Rows *rows)
{
	Size row_bytes = rows->natts * (sizeof(Datum) + sizeof(bool)) + sizeof(int) + sizeof(char);

	return rows->count * row_bytes + rows->block_bytes - (rows->end - rows->free);
}

/*
 * Hears of a message that failed by its own fault.  The error is allocated in the context that
 * decoder_decode was called in.  Return false to stop decoding after that message.
 */
typedef bool (*DecoderRejectFunction)(int message_index, ErrorData *error, void *arg);

/*
 * A decoder lives in the current memory context and must not outlast the table's lock.  Raises if
 * the definition is unusable.  user is whose mapping holds the schema registry's credentials.
 */
extern Decoder *decoder_create(Relation table, Oid user);

/*
 * Appends the rows of the messages, with defaults applied and constraints enforced: all the rows
 * of a message or none.  Stops early, though never before the first message, once the rows take
 * more than max_bytes.  Returns how many messages it dealt with.
 *
 * Without a reject function a bad message raises its error, whose context names the topic,
 * partition and offset.  With one, the work runs in a subtransaction, and only errors that are no
 * message's fault (a cancel, lack of memory, a privilege, the registry) are raised.
 */
extern int decoder_decode(Decoder *decoder, const Message *messages, int count, Rows *rows,
						  Size max_bytes, DecoderRejectFunction reject, void *reject_arg);

/*
 * For a process that must not wait for a schema registry inside a transaction.  After
 * decoder_defer_fetches, a schema that is not cached makes decoder_decode raise this code.  The
 * user's SQL can catch that, so however the transaction ends (it cannot commit), its outcome means
 * nothing if decoder_has_deferred.  The process then calls decoder_fetch_deferred outside any
 * transaction, and tries again.  That raises if the registry fails, and leaves nothing deferred.
 */
#define ERRCODE_SCHEMA_NOT_CACHED MAKE_SQLSTATE('E', 'I', '0', '0', '4')
extern void decoder_defer_fetches(void);
extern bool decoder_has_deferred(void);
extern void decoder_fetch_deferred(void);

/* MessageHeaders as an object of strings, in which what the database cannot hold is replaced. */
extern Datum decoder_headers_jsonb(List *headers);

/* The column that the option event_time names, or InvalidAttrNumber. */
extern AttrNumber decoder_event_time_column(const Decoder *decoder);

/* That column's value in a row as a timestamptz; false if it is NULL. */
extern bool decoder_event_time(const Decoder *decoder, const Rows *rows, int row,
							   TimestampTz *time);

/* A column that has found its key in none of the messages that this decoder has read. */
typedef struct UnmatchedColumn
{
	AttrNumber attnum;
	const char *name;
	const char *nearest_key; /* NULL if no key seen resembles it */
} UnmatchedColumn;

/* How many objects the decoder has looked for keys in. */
extern int64 decoder_objects_seen(const Decoder *decoder);

/* The UnmatchedColumns, leaving out those with a DEFAULT; NIL if no object was seen. */
extern List *decoder_unmatched_columns(const Decoder *decoder);

/*
 * DDL-time checks of the values of a table's options (but for topic and topic_pattern) and of a
 * column's.  The names have been checked already.
 */
extern void decoder_validate_table_options(List *options);
extern void decoder_validate_column_options(List *options);

#endif
