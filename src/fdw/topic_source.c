/*
 * The row source of a plain scan: the topic as it stands, decoded one message at a time, so that
 * a bad event beyond a LIMIT troubles nobody.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "commands/explain.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compat.h"
#include "base/errors.h"
#include "base/settings.h"
#include "fdw/plan.h"
#include "fdw/source.h"
#include "fdw/topic_table.h"
#include "kafka/reader.h"

/* Both ends are inclusive. */
typedef struct Span
{
	int64 least;
	int64 greatest;
} Span;

static const Span everything = {PG_INT64_MIN, PG_INT64_MAX};
static const Span nothing = {PG_INT64_MAX, PG_INT64_MIN};

typedef struct TopicSource
{
	RowSource source;
	ForeignScanState *node;
	TopicTable *table;
	Decoder *decoder;
	List *seeks; /* the ExprStates of the plan's fdw_exprs */
	bool skips_bad_events;
	MemoryContext context;

	/* A rescan reads to the same ends, so that it yields the same rows. */
	Survey *first_survey;

	MemoryContext pass; /* holds the connection */
	KafkaReader *reader;
	bool ended;
	Span times;
	Rows *rows;
	int position;

	int64 messages_read;
	int64 tombstones;
	int64 skipped;
	char *first_skipped;
	Message message;
} TopicSource;

static List *
plan_private(const TopicSource *scan, PlanPrivate member)
{
	return list_nth(castNode(ForeignScan, scan->node->ss.ps.plan)->fdw_private, member);
}

/* What passes a comparison with the value, which is a bigint or a timestamptz. */
static Span
span_of_value(int strategy, Datum datum, bool null)
{
	Span span = everything;
	int64 value;

	if (null)
		return nothing;
	value = DatumGetInt64(datum);
	if (strategy == BTGreaterStrategyNumber && value < PG_INT64_MAX)
		value++;
	if (strategy == BTLessStrategyNumber && value > PG_INT64_MIN)
		value--;
	if (strategy >= BTEqualStrategyNumber)
		span.least = value;
	if (strategy <= BTEqualStrategyNumber)
		span.greatest = value;
	return span;
}

static Span
span_of_any(int strategy, Datum array)
{
	ArrayIterator elements = array_create_iterator(DatumGetArrayTypeP(array), 0, NULL);
	Span span = nothing;
	Datum element;
	bool null;

	while (array_iterate(elements, &element, &null))
	{
		Span one = span_of_value(strategy, element, null);

		span = (Span) {Min(span.least, one.least), Max(span.greatest, one.greatest)};
	}
	return span;
}

static Span
evaluate_span(const TopicSource *scan, SeekKind kind)
{
	Span span = everything;

	for (int i = 0; i < list_length(scan->seeks); i++)
	{
		ExprState *seek = list_nth(scan->seeks, i);
		int strategy = list_nth_int(plan_private(scan, PLAN_STRATEGIES), i);
		bool null;
		Datum value;
		Span one;

		if (list_nth_int(plan_private(scan, PLAN_KINDS), i) != (int) kind)
			continue;
		value = ExecEvalExpr(seek, scan->node->ss.ps.ps_ExprContext, &null);
		one = !null && type_is_array(exprType((Node *) seek->expr))
				  ? span_of_any(strategy, value)
				  : span_of_value(strategy, value, null);
		span = (Span) {Max(span.least, one.least), Min(span.greatest, one.greatest)};
	}
	return span;
}

/* A row that has nothing but the partition's topic and number. */
static void
store_partition(const TopicSource *scan, const PartitionBounds *bounds, TupleTableSlot *slot)
{
	ExecStoreAllNullTuple(slot);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);
		const char *metadata =
			column->attisdropped ? NULL : topic_table_metadata(scan->table->relid, column->attnum);
		char *text;
		Oid input;
		Oid parameter;

		if (metadata != NULL && strcmp(metadata, "topic") == 0)
			text = bounds->topic;
		else if (metadata != NULL && strcmp(metadata, "partition") == 0)
			text = psprintf("%d", bounds->partition);
		else
			continue;
		getTypeInputInfo(column->atttypid, &input, &parameter);
		slot->tts_values[i] = OidInputFunctionCall(input, text, parameter, column->atttypmod);
		slot->tts_isnull[i] = false;
	}
}

static bool
wants_partition(const TopicSource *scan, const PartitionBounds *bounds)
{
	ExprContext *context = scan->node->ss.ps.ps_ExprContext;

	for (int i = 0; i < list_length(scan->seeks); i++)
	{
		bool null;

		if (list_nth_int(plan_private(scan, PLAN_KINDS), i) != SEEK_PARTITION)
			continue;
		context->ecxt_scantuple = scan->node->ss.ss_ScanTupleSlot;
		store_partition(scan, bounds, context->ecxt_scantuple);
		if (!DatumGetBool(ExecEvalExpr(list_nth(scan->seeks, i), context, &null)) || null)
			return false;
	}
	return true;
}

static int64
end_when_scan_began(const TopicSource *scan, const PartitionBounds *bounds, int index)
{
	const Survey *first = scan->first_survey;

	for (int tried = 0; tried < first->count; tried++)
	{
		const PartitionBounds *then = &first->partitions[(index + tried) % first->count];

		if (then->partition == bounds->partition && strcmp(then->topic, bounds->topic) == 0)
			return then->end;
	}
	return 0;
}

/* Timestamps need not rise with offsets, so only their lower bound can save reading. */
static void
start_pass(TopicSource *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->pass);
	Span offsets = evaluate_span(scan, SEEK_OFFSET);
	KafkaClient *client = kafka_client_open(scan->table->server, KAFKA_READ, NULL);
	KafkaRange *ranges;
	Survey *survey;
	int count = 0;

	scan->times = evaluate_span(scan, SEEK_TIMESTAMP);
	survey = kafka_survey(client, NULL, &scan->table->topics, scan->times.least);
	if (scan->first_survey == NULL)
		scan->first_survey = kafka_survey_copy(survey, scan->context);

	ranges = palloc(survey->count * sizeof(KafkaRange));
	for (int i = 0; i < survey->count; i++)
	{
		const PartitionBounds *bounds = &survey->partitions[i];
		int64 start = scan->times.least == SURVEY_NO_TIME ? bounds->earliest : bounds->at_time;
		int64 last = Min(end_when_scan_began(scan, bounds, i) - 1, offsets.greatest);

		if (wants_partition(scan, bounds))
			ranges[count++] = (KafkaRange) {bounds->topic, bounds->partition,
											Max(start, offsets.least), last + 1};
	}
	scan->reader = kafka_reader_start(client, ranges, count);
	MemoryContextSwitchTo(caller);
}

static bool
count_skipped(int index, ErrorData *error, void *arg)
{
	TopicSource *scan = arg;

	if (scan->skipped++ == 0)
		scan->first_skipped = MemoryContextStrdup(
			scan->context, psprintf("topic \"%s\", partition %d, offset %lld: %s",
									scan->message.topic, scan->message.partition,
									(long long) scan->message.offset, error_describe(error)));
	FreeErrorData(error);
	return true;
}

static void
end_pass(TopicSource *scan)
{
	MemoryContextReset(scan->pass);
	rows_reset(scan->rows);
	scan->reader = NULL;
	scan->position = 0;
	scan->ended = true;
}

static void
decode_message(TopicSource *scan)
{
	if (scan->message.timestamp < scan->times.least ||
		scan->message.timestamp > scan->times.greatest)
		return;
	(void) decoder_decode(scan->decoder, &scan->message, 1, scan->rows, MaxAllocSize,
						  scan->skips_bad_events ? count_skipped : NULL, scan);
	scan->tombstones += scan->rows->tombstones;

	/* Millions of bad events may pass before the executor gets a row and does this. */
	if (scan->rows->count == 0)
		ResetExprContext(scan->node->ss.ps.ps_ExprContext);
}

static const Rows *
next_row(RowSource *source, int *row)
{
	TopicSource *scan = (TopicSource *) source;

	if (scan->ended)
		return NULL;
	if (scan->reader == NULL)
		start_pass(scan);
	while (scan->position == scan->rows->count)
	{
		CHECK_FOR_INTERRUPTS();
		rows_reset(scan->rows);
		scan->position = 0;
		if (kafka_reader_next(scan->reader, &scan->message) < 0)
		{
			end_pass(scan);
			return NULL;
		}
		scan->messages_read++;
		decode_message(scan);
	}
	*row = scan->position++;
	return scan->rows;
}

static void
rewind_scan(RowSource *source)
{
	TopicSource *scan = (TopicSource *) source;

	end_pass(scan);
	scan->ended = false;
}

static void
explain_work(RowSource *source, ExplainState *explain)
{
	ExplainPropertyInteger("Messages Read", NULL, ((TopicSource *) source)->messages_read, explain);
}

static void
finish(RowSource *source)
{
	TopicSource *scan = (TopicSource *) source;
	const char *table = RelationGetRelationName(scan->node->ss.ss_currentRelation);
	ListCell *cell;

	end_pass(scan);
	if (scan->first_survey != NULL && scan->first_survey->count == 0)
		ereport(NOTICE, errmsg("no topic matches the pattern of topic table \"%s\"", table),
				errhint("It is a regular expression for whole names, such as 'logs-.*'."));
	if (scan->skipped > 0)
		ereport(NOTICE,
				errmsg_plural("skipped %lld bad event in topic table \"%s\"",
							  "skipped %lld bad events in topic table \"%s\"", scan->skipped,
							  (long long) scan->skipped, table),
				errdetail("The first was at %s", scan->first_skipped));
	if (scan->tombstones > 0)
		ereport(NOTICE,
				errmsg_plural("skipped %lld tombstone in topic table \"%s\"",
							  "skipped %lld tombstones in topic table \"%s\"", scan->tombstones,
							  (long long) scan->tombstones, table),
				errhint("To see them, add a boolean column with OPTIONS (metadata 'tombstone')."));
	foreach (cell, decoder_unmatched_columns(scan->decoder))
	{
		const UnmatchedColumn *column = lfirst(cell);

		ereport(NOTICE,
				errmsg("column \"%s\" of topic table \"%s\" found its key in no event",
					   column->name, table),
				column->nearest_key
					? errhint("The nearest key seen is \"%s\".", column->nearest_key)
					: 0);
	}
}

/*
 * Not even the leader of a parallel plan may start a subtransaction or advance a sequence.  The
 * planner sees neither the setting nor the table's expressions, so it is the executor that is told
 * to start no workers; a cached plan then stays serial, which costs only time.
 */
static void
avoid_parallel_mode(const TopicSource *scan)
{
	const TupleConstr *constraints = RelationGetDescr(scan->node->ss.ss_currentRelation)->constr;

	if (scan->skips_bad_events ||
		(constraints != NULL && constraints->num_defval + constraints->num_check > 0))
		scan->node->ss.ps.state->es_plannedstmt->parallelModeNeeded = false;
}

RowSource *
source_open_topic(ForeignScanState *node)
{
	TopicSource *scan = palloc0(sizeof(TopicSource));
	Relation table = node->ss.ss_currentRelation;
	Oid user;

	scan->source = (RowSource) {next_row, rewind_scan, finish, explain_work};
	scan->node = node;
	scan->skips_bad_events = setting_skip_bad_events;
	avoid_parallel_mode(scan);
	user = linitial_oid(plan_private(scan, PLAN_USER));
	if (!OidIsValid(user))
		user = GetUserId();
	scan->table = topic_table_load(RelationGetRelid(table), user);
	scan->decoder = decoder_create(table, user);
	scan->seeks =
		ExecInitExprList(castNode(ForeignScan, node->ss.ps.plan)->fdw_exprs, &node->ss.ps);
	scan->context = CurrentMemoryContext;
	scan->pass = AllocSetContextCreate(CurrentMemoryContext, "topic scan", ALLOCSET_DEFAULT_SIZES);
	scan->rows = rows_create(RelationGetDescr(table)->natts, 1);
	return &scan->source;
}
