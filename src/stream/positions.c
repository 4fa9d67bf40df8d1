/*
 * An offset means something only in the log that it came from.  Not every broker has topic ids, so
 * a log is known by its cluster's id and by a checksum of one of its messages.
 */
#include "postgres.h"

#include "port/pg_bswap.h"
#include "port/pg_crc32c.h"

#include "base/errors.h"
#include "catalog/history.h"
#include "kafka/reader.h"
#include "stream/positions.h"

/* No checksum is negative. */
#define NO_MESSAGE (-1)

static int
compare_bounds(const void *a, const void *b)
{
	const PartitionBounds *left = a;
	const PartitionBounds *right = b;
	int order = strcmp(left->topic, right->topic);

	return order != 0 ? order : left->partition - right->partition;
}

const PartitionBounds *
positions_bounds(const Survey *survey, const char *topic, int32 partition)
{
	PartitionBounds wanted = {unconstify(char *, topic), partition};

	return bsearch(&wanted, survey->partitions, survey->count, sizeof(PartitionBounds),
				   compare_bounds);
}

Positions
positions_adopt(const Stream *stream, const Survey *survey)
{
	Positions known = offsets_load(stream);

	for (int i = 0; i < survey->count; i++)
	{
		const PartitionBounds *bounds = &survey->partitions[i];
		bool topic_is_known = offsets_find(&known, bounds->topic, stream->shard_remainder) != NULL;

		/* All of an added partition is owed to the stream, even what retention has taken. */
		int64 next = topic_is_known ? 0 : bounds->earliest;

		if (positions_in_shard(stream, bounds->partition) &&
			offsets_find(&known, bounds->topic, bounds->partition) == NULL)
			offsets_add(stream, &(Position) {.topic = bounds->topic,
											 .partition = bounds->partition,
											 .next = next,
											 .end = bounds->end,
											 .subscribed = true,
											 .cluster_id = survey->cluster_id,
											 .fingerprint = positions_hole_before(next),
											 .event_time = DT_NOBEGIN});
	}
	for (int i = 0; i < known.count; i++)
	{
		const Position *position = &known.items[i];
		bool covered = positions_bounds(survey, position->topic, position->partition) != NULL;

		if (covered == position->subscribed || !offsets_subscribe(stream, position, covered))
			continue;
		if (!covered && position->partition == stream->shard_remainder)
			history_add(stream, "changed",
						psprintf("topic \"%s\" is no longer read", position->topic), NULL);
	}
	return offsets_load(stream);
}

Fingerprint
positions_fingerprint(const Message *message)
{
	pg_crc32c checksum;

	/* This is stored, so it must come out the same in every release and on every machine. */
	uint64 time = pg_hton64((uint64) message->timestamp);

	INIT_CRC32C(checksum);
	COMP_CRC32C(checksum, &time, sizeof(time));
	if (message->key.len > 0)
		COMP_CRC32C(checksum, message->key.data, message->key.len);
	if (message->value.len > 0)
		COMP_CRC32C(checksum, message->value.data, message->value.len);
	FIN_CRC32C(checksum);
	return (Fingerprint) {message->offset, checksum};
}

Fingerprint
positions_hole_before(int64 next)
{
	return (Fingerprint) {next > 0 ? next - 1 : NO_FINGERPRINT, NO_MESSAGE};
}

const char *
positions_mismatch(const Position *position, const Survey *survey)
{
	const PartitionBounds *bounds = positions_bounds(survey, position->topic, position->partition);
	bool topic_found = positions_bounds(survey, position->topic, 0) != NULL;
	bool topic_expected =
		position->subscribed && kafka_topics_include(survey->topics, position->topic);

	if ((topic_found || topic_expected) && *position->cluster_id && *survey->cluster_id &&
		strcmp(position->cluster_id, survey->cluster_id) != 0)
		return psprintf("The offsets are of cluster %s, but the server leads to cluster %s.",
						position->cluster_id, survey->cluster_id);
	if (bounds == NULL)
		return topic_found && position->next > 0 ? "The topic no longer has this partition." : NULL;
	if (position->next > bounds->high_watermark)
		return psprintf("The stored offset %lld is beyond its end, which is %lld.",
						(long long) position->next, (long long) bounds->high_watermark);
	return NULL;
}

const char **
positions_inspect(const Positions *positions, KafkaClient *client, const Survey *survey)
{
	const char **mismatches = palloc(positions->count * sizeof(char *));
	KafkaRange *ranges = palloc(positions->count * sizeof(KafkaRange));
	KafkaReader *reader;
	Message message;
	int index;

	for (int i = 0; i < positions->count; i++)
	{
		const Position *position = &positions->items[i];
		const PartitionBounds *bounds =
			positions_bounds(survey, position->topic, position->partition);
		int64 offset = position->fingerprint.offset;

		mismatches[i] = positions_mismatch(position, survey);
		ranges[i] = (KafkaRange) {position->topic, position->partition, offset, offset};
		if (!mismatches[i] && bounds && offset >= bounds->earliest && offset < bounds->end)
			ranges[i].end = Max(offset + 1, Min(position->next, bounds->end));
	}

	/*
	 * A message that retention or compaction has removed tells nothing either way.  But between it
	 * and the position there were only holes, which no log fills later.
	 */
	reader = kafka_reader_start_sampling(client, ranges, positions->count);
	while ((index = kafka_reader_next(reader, &message)) >= 0)
	{
		const Fingerprint *expected = &positions->items[index].fingerprint;

		if (message.offset != expected->offset ||
			positions_fingerprint(&message).checksum != expected->checksum)
			mismatches[index] =
				psprintf("The message at offset %lld is not the one that was there.",
						 (long long) message.offset);
		kafka_reader_end_range(reader, index);
	}
	return mismatches;
}

void
positions_raise_replaced(const Position *position, const char *mismatch)
{
	ereport(ERROR, errcode(ERRCODE_STREAM_NEEDS_DECISION),
			errmsg("topic \"%s\", partition %d has been replaced, recreated or truncated",
				   position->topic, position->partition),
			errdetail_internal("%s", mismatch),
			errhint("Choose where to go on with seek_stream, then call start_stream."));
}

void
positions_handle_loss(const Stream *stream, Position *position, const PartitionBounds *bounds)
{
	if (position->next >= bounds->earliest)
		return;
	if (!stream->skip_lost_data)
		ereport(
			ERROR, errcode(ERRCODE_STREAM_NEEDS_DECISION),
			errmsg(
				"retention has removed unread offsets %lld to %lld of topic \"%s\", partition %d",
				(long long) position->next, (long long) bounds->earliest - 1, position->topic,
				position->partition),
			errhint(
				"To accept the loss, set on_data_loss to 'skip' or use seek_stream; then call start_stream."));

	history_add_skipped(stream, position, bounds->earliest, "removed by retention");
	position->fingerprint = positions_hole_before(bounds->earliest);
	offsets_advance(stream,
					&(Advance) {position, bounds->earliest, bounds->end, position->fingerprint,
								position->event_time},
					1, 0);
	position->next = bounds->earliest;
}
