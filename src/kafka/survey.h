/*
 * Asking a cluster which partitions there are, and where they begin and end.
 */
#ifndef EVENT_INGEST_KAFKA_SURVEY_H
#define EVENT_INGEST_KAFKA_SURVEY_H

#include "datatype/timestamp.h"

#include "kafka/client.h"

typedef struct TopicSet
{
	List *names;   /* C strings, or NIL with a pattern */
	char *pattern; /* a regular expression for whole names */
} TopicSet;

typedef struct PartitionBounds
{
	char *topic;
	int32 partition;
	int64 earliest;
	int64 end;			  /* the last stable offset: where an open transaction begins */
	int64 high_watermark; /* without a watcher, the same as end */
	int64 at_time;		  /* the first offset at or after the survey's time, else end */
} PartitionBounds;

typedef struct Survey
{
	const TopicSet *topics;
	TimestampTz asked_at; /* before the first request was sent */
	char *cluster_id;	  /* empty if the cluster has none */
	int count;
	PartitionBounds *partitions; /* by topic and number */
} Survey;

#define SURVEY_NO_TIME DT_NOBEGIN

/*
 * Starts a survey in the current memory context, whose reset abandons it.  watcher, a KAFKA_WATCH
 * client, may be NULL.  Progress ends a wait on reader.
 */
extern Survey *kafka_survey_start(KafkaClient *reader, KafkaClient *watcher, const TopicSet *topics,
								  TimestampTz time);

/* Whether the survey is complete.  Never blocks, and raises if the survey has failed. */
extern bool kafka_survey_poll(Survey *result);

/*
 * Waits until a survey that has just started knows the cluster's id.  It has found no partitions
 * by then, nor raised that a topic is missing.
 */
extern void kafka_survey_identify(Survey *result);

/* Waits until the survey is complete. */
extern void kafka_survey_finish(Survey *result);

/* Starts a survey and waits for it. */
extern Survey *kafka_survey(KafkaClient *reader, KafkaClient *watcher, const TopicSet *topics,
							TimestampTz time);

/* Its time and its partitions, in the given memory context. */
extern Survey *kafka_survey_copy(const Survey *survey, MemoryContext context);

/* The names of the topics that match, in order. */
extern List *kafka_list_topics(KafkaClient *client, char *pattern);

extern bool kafka_topics_include(const TopicSet *topics, const char *name);

/* Raises unless it is a valid topic name, or a valid pattern. */
extern void kafka_check_topic_name(const char *name);
extern void kafka_check_topic_pattern(const char *pattern);

#endif
