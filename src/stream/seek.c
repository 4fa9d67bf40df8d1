/*
 * A seek is also how a person accepts a log that was replaced.  Its offsets then start a new
 * incarnation, which keeps the dead letters of the old log from being taken for its own.
 */
#include "postgres.h"

#include "access/xact.h"

#include "catalog/dead_letters.h"
#include "catalog/history.h"
#include "catalog/progress.h"
#include "kafka/reader.h"
#include "stream/positions.h"
#include "stream/seek.h"

/* Enough to get past the marker that ends a transaction. */
#define FINGERPRINT_LOOKBACK 2

typedef enum TargetKind
{
	TO_EARLIEST,
	TO_LATEST,
	TO_OFFSET,
	TO_TIME,
} TargetKind;

typedef struct Move
{
	const PartitionBounds *bounds;
	int64 next;
	Fingerprint fingerprint;
	TimestampTz fingerprint_time;
} Move;

struct Seek
{
	const char *to;
	const char *topic;
	int32 partition;
	TargetKind kind;
	int64 value;

	Survey *survey;
	Positions before;
	const char **mismatches; /* of each of those */
	int count;
	Move *moves;
};

static void
explain_position(void *arg)
{
	errhint("A position is 'earliest', 'latest', an offset or a timestamp.");
}

static void
parse_target(Seek *seek)
{
	ErrorContextCallback callback = {error_context_stack, explain_position};
	const char *to = seek->to;

	error_context_stack = &callback;
	if (pg_strcasecmp(to, "earliest") == 0)
		seek->kind = TO_EARLIEST;
	else if (pg_strcasecmp(to, "latest") == 0)
		seek->kind = TO_LATEST;
	else if (*to != '\0' && to[strspn(to, "0123456789")] == '\0')
	{
		seek->kind = TO_OFFSET;
		seek->value = pg_strtoint64(to);
	}
	else
	{
		seek->kind = TO_TIME;
		seek->value = DatumGetTimestampTz(DirectFunctionCall3(
			timestamptz_in, CStringGetDatum(to), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
		if (TIMESTAMP_NOT_FINITE(seek->value))
			seek->kind = seek->value == DT_NOBEGIN ? TO_EARLIEST : TO_LATEST;
	}
	error_context_stack = callback.previous;
}

static bool
concerns(const Seek *seek, const char *topic, int32 partition)
{
	return (seek->topic == NULL || strcmp(seek->topic, topic) == 0) &&
		   (seek->partition == ALL_PARTITIONS || seek->partition == partition);
}

static int64
target_in(const Seek *seek, const PartitionBounds *bounds)
{
	if (seek->kind != TO_OFFSET)
		return seek->kind == TO_EARLIEST ? bounds->earliest
			   : seek->kind == TO_LATEST ? bounds->end
										 : bounds->at_time;
	if (seek->value < bounds->earliest || seek->value > bounds->end)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("offset %lld is out of range for topic \"%s\", partition %d",
					   (long long) seek->value, bounds->topic, bounds->partition),
				errdetail("Its offsets run from %lld to %lld.", (long long) bounds->earliest,
						  (long long) bounds->end));
	return seek->value;
}

static void
choose_moves(Seek *seek, const Stream *stream)
{
	seek->moves = palloc(seek->survey->count * sizeof(Move));
	for (int i = 0; i < seek->survey->count; i++)
	{
		const PartitionBounds *bounds = &seek->survey->partitions[i];

		if (positions_in_shard(stream, bounds->partition) &&
			concerns(seek, bounds->topic, bounds->partition))
			seek->moves[seek->count++] =
				(Move) {bounds, target_in(seek, bounds), {NO_FINGERPRINT}, DT_NOEND};
	}
	if (seek->count == 0 && (seek->topic != NULL || seek->partition != ALL_PARTITIONS))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("stream \"%s\" reads no such topic or partition", stream->name),
				errhint("The view event_ingest.partitions lists those that it has read."));
}

/* Reads the message before each new position, or the first if there is none. */
static void
learn_fingerprints(Seek *seek, const TopicTable *table)
{
	KafkaRange *ranges = palloc(seek->count * sizeof(KafkaRange));
	KafkaReader *reader;
	Message message;
	int index;

	for (int i = 0; i < seek->count; i++)
	{
		const PartitionBounds *bounds = seek->moves[i].bounds;
		int64 next = seek->moves[i].next;

		seek->moves[i].fingerprint = positions_hole_before(next);
		ranges[i] = (KafkaRange) {bounds->topic, bounds->partition,
								  Max(bounds->earliest, next - FINGERPRINT_LOOKBACK),
								  Min(bounds->end, Max(next, bounds->earliest + 1))};
	}
	reader = kafka_reader_start_sampling(kafka_client_open(table->server, KAFKA_PEEK, NULL), ranges,
										 seek->count);
	while ((index = kafka_reader_next(reader, &message)) >= 0)
	{
		seek->moves[index].fingerprint = positions_fingerprint(&message);
		seek->moves[index].fingerprint_time = message.timestamp;
	}
	for (int i = 0; i < seek->count; i++)
		if (ranges[i].damaged)
			seek->moves[i].fingerprint.offset = NO_FINGERPRINT;
}

static bool
topic_reaches_back(const Survey *survey, const char *topic)
{
	for (int i = 0; i < survey->count; i++)
		if (strcmp(survey->partitions[i].topic, topic) == 0 &&
			survey->partitions[i].at_time > survey->partitions[i].earliest)
			return true;
	return false;
}

/* Of a partition that retention has emptied, only its fellows can say how old its messages were. */
static void
check_retention(const Seek *seek, const Move *move)
{
	const PartitionBounds *bounds = move->bounds;

	if (bounds->earliest == 0 || move->next > bounds->earliest ||
		move->fingerprint_time <= seek->value ||
		seek->value >= GetCurrentTransactionStartTimestamp() ||
		(bounds->earliest == bounds->end && topic_reaches_back(seek->survey, bounds->topic)))
		return;
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("retention has passed %s in topic \"%s\", partition %d", seek->to, bounds->topic,
				   bounds->partition),
			errdetail("Offsets before %lld are gone, and no message that is left is that old.",
					  (long long) bounds->earliest),
			errhint("Use a later time, or 'earliest' for all that is left."));
}

Seek *
seek_prepare(const Stream *stream, const TopicTable *table, const char *to, const char *topic,
			 int32 partition)
{
	Seek *seek = palloc(sizeof(Seek));
	KafkaClient *client;

	*seek = (Seek) {to, topic, partition};
	parse_target(seek);
	seek->before = offsets_load(stream);
	client = kafka_client_open(table->server, KAFKA_PEEK, NULL);
	seek->survey = kafka_survey(client, NULL, &table->topics,
								seek->kind == TO_TIME ? seek->value : SURVEY_NO_TIME);
	choose_moves(seek, stream);
	seek->mismatches = positions_inspect(&seek->before, client, seek->survey);
	learn_fingerprints(seek, table);
	for (int i = 0; i < seek->count && seek->kind == TO_TIME; i++)
		check_retention(seek, &seek->moves[i]);
	return seek;
}

static const char *
mismatch_of(const Seek *seek, const Position *position)
{
	const Position *before = offsets_find(&seek->before, position->topic, position->partition);

	return before ? seek->mismatches[before - seek->before.items] : NULL;
}

/* The stream may have read on since the survey, and none of that is wanted twice. */
static bool
is_overtaken(const Seek *seek, const Position *position, const Move *move)
{
	bool to_the_end =
		seek->kind == TO_LATEST || (seek->kind == TO_TIME && seek->value > seek->survey->asked_at);

	return to_the_end && move->bounds != NULL && position->next > move->bounds->end &&
		   move->next == move->bounds->end;
}

static int64
apply_move(const Stream *stream, const Seek *seek, Position *position, const Move *move,
		   bool creating)
{
	const char *mismatch = mismatch_of(seek, position);

	if (mismatch != NULL)
	{
		history_add(
			stream, "skipped",
			psprintf(
				"topic \"%s\", partition %d, offsets from %lld on, if there were any: the log was replaced. %s",
				position->topic, position->partition, (long long) position->next, mismatch),
			NULL);
		position->incarnation++;
		position->next = move->bounds ? move->bounds->earliest : 0;
	}
	if (move->next > position->next && !creating)
		history_add_skipped(stream, position, move->next, "passed over by seek_stream");

	if (!is_overtaken(seek, position, move))
	{
		position->next = move->next;
		position->end = move->bounds ? move->bounds->end : 0;
		position->fingerprint = move->fingerprint;
	}
	position->subscribed = move->bounds != NULL;
	position->cluster_id = seek->survey->cluster_id;
	position->event_time = DT_NOBEGIN;
	offsets_store(stream, position);
	return dead_letters_delete_from(stream, position);
}

void
seek_apply(const Stream *stream, const Seek *seek, bool creating)
{
	Positions positions = positions_adopt(stream, seek->survey);
	int64 dropped = 0;

	for (const Move *move = seek->moves; move < seek->moves + seek->count; move++)
		dropped += apply_move(
			stream, seek, offsets_find(&positions, move->bounds->topic, move->bounds->partition),
			move, creating);

	/* The topic that replaced another may have fewer partitions. */
	for (Position *position = positions.items; position < positions.items + positions.count;
		 position++)
		if (concerns(seek, position->topic, position->partition) && mismatch_of(seek, position) &&
			positions_bounds(seek->survey, position->topic, position->partition) == NULL)
			(void) apply_move(stream, seek, position, &(Move) {NULL, 0, {NO_FINGERPRINT}},
							  creating);
	if (creating)
		return;

	progress_forget_caught_up_to(stream);
	progress_forget_watermark(stream);
	history_add(stream, "seek",
				psprintf("to %s in %d partitions; %lld dead letters dropped, to be read again",
						 seek->to, seek->count, (long long) dropped),
				NULL);
}
