/*
 * Surveys.  librdkafka's calls for metadata and offsets block and ignore interrupts, so each round
 * of requests runs on a thread, which the main thread may walk away from.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "miscadmin.h"
#include "regex/regex.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "base/options.h"
#include "kafka/handle.h"
#include "kafka/survey.h"

#define MAX_TOPIC_NAME_LENGTH 249
#define CONNECT_SLICE_MS 20

typedef enum Question
{
	ASK_HIGH_WATERMARK,
	ASK_EARLIEST,
	ASK_END,	 /* after those, so that it is not before their answers */
	ASK_AT_TIME, /* and after that, so that "none" holds for every message up to the end */
	QUESTION_COUNT
} Question;

/* What the threads share with the main thread, which reads it only while none is busy. */
typedef struct Errand
{
	pg_atomic_uint32 references;
	pg_atomic_uint32 busy;
	KafkaClient *reader;
	KafkaClient *asker; /* the watcher if there is one, so as not to queue behind fetches */
	bool all_topics;
	bool is_first; /* the asker has never been connected */
	TimestampTz round_started_at;
	rd_kafka_resp_err_t error;
	const struct rd_kafka_metadata *metadata;
	char *cluster_id;
	rd_kafka_topic_partition_list_t *offsets[QUESTION_COUNT];
} Errand;

typedef struct SurveyInProgress
{
	Survey result;
	TimestampTz time;
	MemoryContext context;
	MemoryContextCallback abandon;
	Errand *errand;
	bool asked_for_offsets;
	bool names_only;
} SurveyInProgress;

static void
release_errand(void *arg)
{
	Errand *errand = arg;

	if (pg_atomic_sub_fetch_u32(&errand->references, 1) > 0)
		return;
	if (errand->metadata != NULL)
		rd_kafka_metadata_destroy(errand->metadata);
	if (errand->cluster_id != NULL)
		rd_kafka_mem_free(errand->asker->handle, errand->cluster_id);
	for (int question = 0; question < QUESTION_COUNT; question++)
		if (errand->offsets[question] != NULL)
			rd_kafka_topic_partition_list_destroy(errand->offsets[question]);
	kafka_client_release(errand->reader);
	kafka_client_release(errand->asker);
	free(errand);
}

static void *
finish_round(Errand *errand)
{
	pg_atomic_exchange_u32(&errand->busy, false);
	kafka_client_wake(errand->reader);
	release_errand(errand);
	return NULL;
}

static rd_kafka_resp_err_t
request_metadata(Errand *errand, int timeout_ms)
{
	return rd_kafka_metadata(errand->asker->handle, errand->all_topics, NULL, &errand->metadata,
							 timeout_ms);
}

/*
 * When one address refuses, librdkafka tries the next a second later unless it is asked anew, so a
 * new client asks in slices until it has a connection.  That also frees an abandoned one at once.
 */
static rd_kafka_resp_err_t
connect_and_request_metadata(Errand *errand)
{
	for (int waited = 0; waited < KAFKA_TIMEOUT_MS; waited += CONNECT_SLICE_MS)
	{
		rd_kafka_resp_err_t error = request_metadata(errand, CONNECT_SLICE_MS);

		if (error == RD_KAFKA_RESP_ERR__TIMED_OUT)
			return request_metadata(errand, KAFKA_TIMEOUT_MS);
		if (error != RD_KAFKA_RESP_ERR__TRANSPORT || pg_atomic_read_u32(&errand->references) == 1)
			return error;
	}
	return RD_KAFKA_RESP_ERR__TRANSPORT;
}

static void *
ask_for_metadata(void *arg)
{
	Errand *errand = arg;

	errand->error = errand->is_first ? connect_and_request_metadata(errand)
									 : request_metadata(errand, KAFKA_TIMEOUT_MS);
	if (!errand->error)
		errand->cluster_id = rd_kafka_clusterid(errand->asker->handle, 0);
	return finish_round(errand);
}

static void *
ask_for_offsets(void *arg)
{
	Errand *errand = arg;

	for (int question = 0; question < QUESTION_COUNT && !errand->error; question++)
	{
		KafkaClient *client = question == ASK_END ? errand->reader : errand->asker;

		if (errand->offsets[question] != NULL)
			errand->error = rd_kafka_offsets_for_times(client->handle, errand->offsets[question],
													   KAFKA_TIMEOUT_MS);
	}
	return finish_round(errand);
}

static void
start_round(Errand *errand, void *(*round)(void *) )
{
	errand->round_started_at = GetCurrentTimestamp();
	pg_atomic_exchange_u32(&errand->busy, true);
	pg_atomic_fetch_add_u32(&errand->references, 1);
	if (!kafka_thread_start(round, errand))
	{
		pg_atomic_fetch_sub_u32(&errand->references, 1);
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not start a thread to query Kafka"));
	}
}

Survey *
kafka_survey_start(KafkaClient *reader, KafkaClient *watcher, const TopicSet *topics,
				   TimestampTz time)
{
	SurveyInProgress *survey = palloc0(sizeof(SurveyInProgress));
	Errand *errand = calloc(1, sizeof(Errand));
	ListCell *cell;

	if (errand == NULL)
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory"));
	pg_atomic_init_u32(&errand->references, 1);
	pg_atomic_init_u32(&errand->busy, false);
	errand->reader = reader;
	errand->asker = watcher ? watcher : reader;
	errand->all_topics = topics->pattern != NULL;
	errand->is_first = !errand->asker->has_answered;
	kafka_client_retain(errand->reader);
	kafka_client_retain(errand->asker);

	survey->result.asked_at = GetCurrentTimestamp();
	survey->result.topics = topics;
	survey->result.partitions = palloc(0);
	survey->time = time;
	survey->context = CurrentMemoryContext;
	survey->errand = errand;
	survey->abandon.func = release_errand;
	survey->abandon.arg = errand;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &survey->abandon);

	/* Without all_topics, the request covers the topics that the client has handles for. */
	foreach (cell, topics->names)
		(void) kafka_client_topic(errand->asker, lfirst(cell));
	start_round(errand, ask_for_metadata);
	return &survey->result;
}

static bool
search(const char *pattern, const char *name)
{
	return RE_compile_and_execute(cstring_to_text(pattern), unconstify(char *, name),
								  (int) strlen(name), REG_ADVANCED, C_COLLATION_OID, 0, NULL);
}

static bool
matches_pattern(const char *pattern, const char *name)
{
	return search(psprintf("^(?:%s)$", pattern), name);
}

static bool
is_valid_topic_name(const char *name)
{
	size_t length = strlen(name);

	/* Event Hubs and Kafka agree on these. */
	return length > 0 && length <= MAX_TOPIC_NAME_LENGTH &&
		   strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-") ==
			   length;
}

void
kafka_check_topic_name(const char *name)
{
	if (!is_valid_topic_name(name))
		ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
				errmsg("\"%s\" is not a valid topic name", name),
				errdetail("A name has up to %d letters, digits, dots, underscores and hyphens.",
						  MAX_TOPIC_NAME_LENGTH),
				errhint("For a regular expression use the option topic_pattern."));
}

void
kafka_check_topic_pattern(const char *pattern)
{
	/* Alone too, or its parentheses might pair with ours. */
	(void) search(pattern, "");
	(void) matches_pattern(pattern, "");
}

bool
kafka_topics_include(const TopicSet *topics, const char *name)
{
	/* Kafka's own topics begin with two underscores. */
	if (topics->pattern != NULL)
		return strncmp(name, "__", 2) != 0 && is_valid_topic_name(name) &&
			   matches_pattern(topics->pattern, name);
	return options_listed(name, topics->names);
}

static int
compare_topics(const ListCell *a, const ListCell *b)
{
	return strcmp(((const rd_kafka_metadata_topic_t *) lfirst(a))->topic,
				  ((const rd_kafka_metadata_topic_t *) lfirst(b))->topic);
}

static void
list_partitions(SurveyInProgress *survey)
{
	const struct rd_kafka_metadata *metadata = survey->errand->metadata;
	Survey *result = &survey->result;
	List *wanted = NIL;
	int total = 0;
	ListCell *cell;

	for (int i = 0; i < metadata->topic_cnt; i++)
	{
		rd_kafka_metadata_topic_t *topic = &metadata->topics[i];

		if (!kafka_topics_include(result->topics, topic->topic))
			continue;
		if (topic->err && !survey->names_only)
			kafka_client_raise(survey->errand->asker, topic->err, topic->topic);
		wanted = lappend(wanted, topic);
		total += topic->partition_cnt;
	}
	if (list_length(wanted) < list_length(result->topics->names))
		kafka_client_raise(survey->errand->asker, RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC, NULL);
	list_sort(wanted, compare_topics);

	result->partitions = palloc0(total * sizeof(PartitionBounds));
	foreach (cell, wanted)
	{
		const rd_kafka_metadata_topic_t *topic = lfirst(cell);
		char *name = pstrdup(topic->topic);

		for (int32 partition = 0; partition < topic->partition_cnt; partition++)
			result->partitions[result->count++] = (PartitionBounds) {name, partition};
	}
}

static void
pose(SurveyInProgress *survey, Question question, int64 time)
{
	rd_kafka_topic_partition_list_t *list = rd_kafka_topic_partition_list_new(survey->result.count);

	for (int i = 0; i < survey->result.count; i++)
	{
		const PartitionBounds *bounds = &survey->result.partitions[i];

		rd_kafka_topic_partition_list_add(list, bounds->topic, bounds->partition)->offset = time;
	}
	survey->errand->offsets[question] = list;
}

static void
pose_questions(SurveyInProgress *survey)
{
	pose(survey, ASK_EARLIEST, RD_KAFKA_OFFSET_BEGINNING);
	pose(survey, ASK_END, RD_KAFKA_OFFSET_END);
	if (survey->errand->asker != survey->errand->reader)
		pose(survey, ASK_HIGH_WATERMARK, RD_KAFKA_OFFSET_END);

	/* Kafka's times are whole milliseconds, so round up. */
	if (survey->time != SURVEY_NO_TIME)
		pose(survey, ASK_AT_TIME,
			 Max(survey->time / 1000 + (survey->time % 1000 > 0) + POSTGRES_EPOCH_UNIX_MS, 0));
}

/* Negative if the question was not put, or if no message is that late. */
static int64
answer(const Errand *errand, Question question, int index)
{
	const rd_kafka_topic_partition_t *entry;

	if (errand->offsets[question] == NULL)
		return -1;
	entry = &errand->offsets[question]->elems[index];

	/* A reader beside a watcher has not heard of partitions that were added since it began. */
	if (question == ASK_END && errand->asker != errand->reader &&
		entry->err == RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION)
		return answer(errand, ASK_HIGH_WATERMARK, index);
	if (entry->err)
		kafka_client_raise(errand->asker, entry->err, entry->topic);
	if (entry->offset < 0 && question != ASK_AT_TIME)
		kafka_client_raise(errand->asker, RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE, entry->topic);
	return entry->offset;
}

static void
take_answers(SurveyInProgress *survey)
{
	for (int i = 0; i < survey->result.count; i++)
	{
		PartitionBounds *bounds = &survey->result.partitions[i];
		int64 at_time = answer(survey->errand, ASK_AT_TIME, i);
		int64 high_watermark = answer(survey->errand, ASK_HIGH_WATERMARK, i);

		bounds->earliest = answer(survey->errand, ASK_EARLIEST, i);
		bounds->end = answer(survey->errand, ASK_END, i);
		bounds->high_watermark = high_watermark < 0 ? bounds->end : high_watermark;
		bounds->at_time = at_time < 0 ? bounds->end : Min(at_time, bounds->end);
	}
}

static bool
round_is_over(Survey *result)
{
	SurveyInProgress *survey = (SurveyInProgress *) result;
	Errand *errand = survey->errand;

	if (pg_atomic_read_u32(&errand->busy))
	{
		kafka_client_check_silence(errand->asker, errand->round_started_at);
		return false;
	}
	pg_read_barrier();
	if (errand->error)
		kafka_client_raise(errand->asker, errand->error,
						   list_length(result->topics->names) == 1 ? linitial(result->topics->names)
																   : NULL);
	kafka_client_note_answer(errand->asker);
	if (result->cluster_id == NULL)
		result->cluster_id =
			MemoryContextStrdup(survey->context, errand->cluster_id ? errand->cluster_id : "");
	return true;
}

bool
kafka_survey_poll(Survey *result)
{
	SurveyInProgress *survey = (SurveyInProgress *) result;
	Errand *errand = survey->errand;

	if (!round_is_over(result))
		return false;
	if (!survey->asked_for_offsets)
	{
		MemoryContext caller = MemoryContextSwitchTo(survey->context);

		list_partitions(survey);
		MemoryContextSwitchTo(caller);
		survey->asked_for_offsets = true;
		if (result->count > 0 && !survey->names_only)
		{
			pose_questions(survey);
			start_round(errand, ask_for_offsets);
			return false;
		}
	}
	take_answers(survey);
	kafka_client_forget_failures(errand->asker);
	kafka_client_forget_failures(errand->reader);
	return true;
}

static void
wait_until(bool (*condition)(Survey *), Survey *result)
{
	while (!condition(result))
	{
		kafka_client_wait(((SurveyInProgress *) result)->errand->reader, 100);
		CHECK_FOR_INTERRUPTS();
	}
}

void
kafka_survey_identify(Survey *result)
{
	wait_until(round_is_over, result);
}

void
kafka_survey_finish(Survey *result)
{
	wait_until(kafka_survey_poll, result);
}

Survey *
kafka_survey(KafkaClient *reader, KafkaClient *watcher, const TopicSet *topics, TimestampTz time)
{
	Survey *survey = kafka_survey_start(reader, watcher, topics, time);

	kafka_survey_finish(survey);
	return survey;
}

Survey *
kafka_survey_copy(const Survey *survey, MemoryContext context)
{
	Survey *copy = MemoryContextAlloc(context, sizeof(Survey));

	*copy = (Survey) {.asked_at = survey->asked_at, .count = survey->count};
	copy->partitions = MemoryContextAlloc(context, survey->count * sizeof(PartitionBounds));
	for (int i = 0; i < survey->count; i++)
	{
		copy->partitions[i] = survey->partitions[i];
		copy->partitions[i].topic = MemoryContextStrdup(context, survey->partitions[i].topic);
	}
	return copy;
}

List *
kafka_list_topics(KafkaClient *client, char *pattern)
{
	TopicSet topics = {NIL, pattern};
	Survey *survey = kafka_survey_start(client, NULL, &topics, SURVEY_NO_TIME);
	List *names = NIL;

	((SurveyInProgress *) survey)->names_only = true;
	kafka_survey_finish(survey);
	for (int i = 0; i < survey->count; i++)
		if (survey->partitions[i].partition == 0)
			names = lappend(names, survey->partitions[i].topic);
	return names;
}
