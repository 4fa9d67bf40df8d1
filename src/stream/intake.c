/*
 * A connection reads a fixed set of partitions from their stored offsets.  Whatever upsets that
 * (a fault, a new partition) ends it, and the next one starts from the catalog again.
 */
#include "postgres.h"

#include "pgstat.h"
#include "utils/memutils.h"

#include "catalog/locks.h"
#include "stream/intake.h"
#include "stream/positions.h"
#include "stream/session.h"
#include "stream/source_table.h"

#define SURVEY_INTERVAL USECS_PER_SEC
#define LEAST_SURVEY_INTERVAL (50 * 1000)
#define SURVEYS_PER_SLA 4
#define SURVEY_POLL_INTERVAL (250 * 1000)

#define SILENCE_LIMIT USECS_PER_MINUTE

Intake *
intake_create(const Stream *stream, int lane)
{
	Intake *intake = palloc0(sizeof(Intake));

	intake->stream = stream;
	intake->lane = lane;
	intake->live = live_create(stream);
	intake->connection =
		AllocSetContextCreate(CurrentMemoryContext, "connection", ALLOCSET_DEFAULT_SIZES);
	return intake;
}

void
intake_disconnect(Intake *intake)
{
	live_detach(intake->live);
	MemoryContextReset(intake->connection);
	intake->client = NULL;
	intake->survey = NULL;
	intake->horizon.checkpoints = NIL;
}

/* Each topic starts on another lane, so that many small topics are spread too. */
static bool
is_mine(const Intake *intake, const char *topic, int32 partition)
{
	const Stream *stream = intake->stream;
	uint32 first_lane = (uint32) registry_topic_hash(topic);
	ListCell *cell;

	foreach (cell, intake->table->topics.names)
		if (strcmp(lfirst(cell), topic) == 0)
			first_lane = foreach_current_index(cell);
	return positions_in_shard(stream, partition) &&
		   ((uint64) first_lane + partition / stream->shard_count) % stream->workers ==
			   (uint64) intake->lane;
}

static void
check_positions(const Intake *intake, const Survey *survey)
{
	Positions positions = offsets_load(intake->stream);

	for (Position *position = positions.items; position < positions.items + positions.count;
		 position++)
	{
		const char *mismatch;

		/* The other lanes' offsets may have moved since the survey, but not their cluster. */
		if (!is_mine(intake, position->topic, position->partition))
			position->next = 0;
		mismatch = positions_mismatch(position, survey);
		if (mismatch != NULL)
			positions_raise_replaced(position, mismatch);
	}
}

/* On another cluster the topics may well be missing, but creating them is not the remedy. */
static Survey *
survey_known_cluster(const Intake *intake, KafkaClient *client)
{
	Survey *survey =
		kafka_survey_start(client, intake->watcher, &intake->table->topics, SURVEY_NO_TIME);

	kafka_survey_identify(survey);
	session_begin(intake->stream);
	check_positions(intake, survey);
	session_commit();
	kafka_survey_finish(survey);
	return survey;
}

static Feed *
take_up_positions(const Intake *intake, const Survey *survey, int *count)
{
	Feed *feeds = palloc0(survey->count * sizeof(Feed));
	Positions positions;

	session_begin(intake->stream);
	locks_fence(intake->stream);
	check_positions(intake, survey);
	positions = positions_adopt(intake->stream, survey);
	*count = 0;
	for (int i = 0; i < survey->count; i++)
	{
		const PartitionBounds *bounds = &survey->partitions[i];
		Position *position = &feeds[*count].position;

		if (!is_mine(intake, bounds->topic, bounds->partition))
			continue;
		*position = *offsets_find(&positions, bounds->topic, bounds->partition);
		position->topic = bounds->topic;
		position->cluster_id = survey->cluster_id;
		positions_handle_loss(intake->stream, position, bounds);
		feeds[(*count)++].end = bounds->end;
	}
	session_commit();
	return feeds;
}

static void
connect_to_brokers(Intake *intake)
{
	const Stream *stream = intake->stream;
	MemoryContext caller = MemoryContextSwitchTo(intake->connection);
	KafkaClient *client;
	Survey *survey;
	Feed *feeds;
	int count;

	session_begin(stream);
	intake->table = source_table_follow(stream);
	session_commit();

	pgstat_report_activity(STATE_IDLE, "connecting to Kafka");
	intake->mirrors = source_table_admits_group(stream, intake->table);
	intake->watcher = kafka_client_open(intake->table->server, KAFKA_WATCH,
										intake->mirrors ? stream->group_id : NULL);
	client = kafka_client_open(intake->table->server, KAFKA_FOLLOW, NULL);
	survey = survey_known_cluster(intake, client);
	feeds = take_up_positions(intake, survey, &count);
	live_attach(intake->live, client, feeds, count);
	horizon_add_survey(&intake->horizon, intake->live, survey);

	intake->survey_context =
		AllocSetContextCreate(intake->connection, "survey", ALLOCSET_DEFAULT_SIZES);
	intake->topic_partitions = survey->count;
	intake->cluster_id = survey->cluster_id;
	intake->seen_next = palloc0(count * sizeof(int64));
	intake->flowing_at = survey->asked_at;
	intake->verified = false;
	intake->client = client;
	MemoryContextSwitchTo(caller);
}

/* A partition of which nothing was read can be judged only by its fellows, in whichever lane. */
static Positions
fellow_positions(const Intake *intake)
{
	const Live *live = intake->live;
	MemoryContext caller = CurrentMemoryContext;
	Positions stored = {0};
	bool needed = false;

	for (int i = 0; i < live->feed_count; i++)
		needed |= live->feeds[i].position.fingerprint.offset == NO_FINGERPRINT;
	if (!needed || intake->stream->workers == 1)
		return stored;
	session_begin(intake->stream);
	MemoryContextSwitchTo(caller);
	stored = offsets_load(intake->stream);
	session_commit();
	return stored;
}

/* Where nothing has been committed yet, the batch's first message has to stand in. */
static Positions
positions_to_verify(const Intake *intake)
{
	const Live *live = intake->live;
	Positions fellows = fellow_positions(intake);
	Positions all = {live->feed_count,
					 palloc((live->feed_count + fellows.count) * sizeof(Position))};
	Positions marked = {0, all.items};

	for (int i = 0; i < all.count; i++)
		all.items[i] = live->feeds[i].position;
	for (int i = 0; i < live->batch.count; i++)
		if (all.items[live->feed_of[i]].fingerprint.offset == NO_FINGERPRINT)
			all.items[live->feed_of[i]].fingerprint =
				positions_fingerprint(&live->batch.messages[i]);
	for (int i = 0; i < fellows.count; i++)
		if (!is_mine(intake, fellows.items[i].topic, fellows.items[i].partition))
			all.items[all.count++] = fellows.items[i];
	for (int i = 0; i < all.count; i++)
		if (all.items[i].fingerprint.offset != NO_FINGERPRINT)
			marked.items[marked.count++] = all.items[i];
	return marked;
}

/*
 * Nothing may be committed or vouched for until it is known to come from the same log as what went
 * before.  The reader cannot be asked, so a client of its own does that.
 */
static void
verify_logs(Intake *intake)
{
	uint32 disturbances = kafka_client_disturbances(intake->client);
	MemoryContext context;
	MemoryContext caller;
	Positions positions;

	if (intake->verified && disturbances == intake->verified_disturbances)
		return;
	context = AllocSetContextCreate(CurrentMemoryContext, "verification", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	positions = positions_to_verify(intake);
	if (positions.count > 0)
	{
		KafkaClient *client = kafka_client_open(intake->table->server, KAFKA_PEEK, NULL);
		Survey *survey = kafka_survey(client, NULL, &intake->table->topics, SURVEY_NO_TIME);
		const char **mismatches = positions_inspect(&positions, client, survey);

		for (int i = 0; i < positions.count; i++)
			if (mismatches[i] != NULL)
				positions_raise_replaced(&positions.items[i], mismatches[i]);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	intake->verified = true;
	intake->verified_disturbances = disturbances;
}

static bool
finds_same_partitions(const Intake *intake, const Survey *survey)
{
	const Live *live = intake->live;
	int mine = 0;

	for (int i = 0; i < survey->count; i++)
		mine += is_mine(intake, survey->partitions[i].topic, survey->partitions[i].partition);
	for (const Feed *feed = live->feeds; feed < live->feeds + live->feed_count; feed++)
	{
		const PartitionBounds *bounds =
			positions_bounds(survey, feed->position.topic, feed->position.partition);

		/* A reader whose queue is full fetches nothing, and would not notice a log that shrank. */
		if (bounds == NULL || bounds->high_watermark < feed->end)
			return false;
	}
	return mine == live->feed_count && survey->count == intake->topic_partitions &&
		   strcmp(survey->cluster_id, intake->cluster_id) == 0;
}

/* librdkafka retries a failed fetch for ever and says nothing. */
static void
check_flow(Intake *intake, TimestampTz now)
{
	const Live *live = intake->live;
	const KafkaRange *overdue = NULL;

	for (int i = 0; i < live->feed_count; i++)
	{
		if (live->ranges[i].next == intake->seen_next[i] &&
			live->ranges[i].next < live->feeds[i].end)
			overdue = &live->ranges[i];
		intake->seen_next[i] = live->ranges[i].next;
	}
	if (overdue == NULL || live_is_full(live))
		intake->flowing_at = now;
	else if (now - intake->flowing_at > SILENCE_LIMIT)
		ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
				errmsg("the broker sends nothing of topic \"%s\", partition %d, from offset %lld",
					   overdue->topic, overdue->partition, (long long) overdue->next),
				errhint("Check the health of the Kafka cluster, and its quotas."));
}

static TimestampTz
next_survey(const Intake *intake)
{
	int64 interval = Min(SURVEY_INTERVAL, intake->stream->sla / SURVEYS_PER_SLA);

	return intake->horizon.surveyed_at + Max(interval, LEAST_SURVEY_INTERVAL);
}

/* Returns false if the connection is no longer to the right partitions. */
static bool
advance_survey(Intake *intake, TimestampTz wanted_since, TimestampTz now)
{
	MemoryContext caller = CurrentMemoryContext;

	if (intake->survey != NULL && kafka_survey_poll(intake->survey))
	{
		if (!finds_same_partitions(intake, intake->survey))
			return false;
		check_flow(intake, now);
		MemoryContextSwitchTo(intake->connection);
		horizon_add_survey(&intake->horizon, intake->live, intake->survey);
		MemoryContextReset(intake->survey_context);
		intake->survey = NULL;
	}
	if (intake->survey == NULL &&
		(now >= next_survey(intake) || intake->horizon.surveyed_at < wanted_since))
	{
		MemoryContextSwitchTo(intake->survey_context);
		intake->survey = kafka_survey_start(intake->client, intake->watcher, &intake->table->topics,
											SURVEY_NO_TIME);
	}
	MemoryContextSwitchTo(caller);
	return true;
}

void
intake_step(Intake *intake, TimestampTz wanted_since)
{
	Live *live = intake->live;
	TimestampTz now;

	for (;;)
	{
		if (intake->client == NULL)
			connect_to_brokers(intake);
		now = GetCurrentTimestamp();
		if (advance_survey(intake, wanted_since, now))
			break;
		intake_disconnect(intake);
	}

	if (live->batch.done > 0 || !live_is_full(live))
		live_collect(live);
	if (!live_has_work(live))
		kafka_reader_check(live->reader);
	verify_logs(intake);
	horizon_update(&intake->horizon, live);
}

TimestampTz
intake_next_step(const Intake *intake)
{
	/* A survey wakes us when it has an answer, but not when it has none. */
	return intake->survey ? GetCurrentTimestamp() + SURVEY_POLL_INTERVAL : next_survey(intake);
}

void
intake_mirror_offsets(const Intake *intake, int wait_ms)
{
	const Live *live = intake->live;
	KafkaRange *committed;

	if (intake->client == NULL || !intake->mirrors)
		return;
	committed = palloc(live->feed_count * sizeof(KafkaRange));
	for (int i = 0; i < live->feed_count; i++)
	{
		committed[i] = live->ranges[i];
		committed[i].next = live->feeds[i].position.next;
	}
	kafka_mirror_offsets(intake->watcher, committed, live->feed_count, wait_ms);
}
