/*
 * A worker's connection to Kafka, which fills its live batch.
 */
#ifndef EVENT_INGEST_INTAKE_H
#define EVENT_INGEST_INTAKE_H

#include "stream/horizon.h"

typedef struct Intake
{
	Live *live;
	Horizon horizon;

	/* The rest is its own. */
	const Stream *stream;
	int lane;
	const TopicTable *table;
	MemoryContext connection;
	KafkaClient *client; /* NULL unless connected */
	KafkaClient *watcher;
	bool mirrors;
	int topic_partitions; /* of all lanes and shards */
	char *cluster_id;

	MemoryContext survey_context;
	Survey *survey; /* in progress, or NULL */

	bool verified;
	uint32 verified_disturbances;
	TimestampTz flowing_at; /* when it was last seen to have no overdue messages */
	int64 *seen_next;		/* each feed's reading position at the last survey */
} Intake;

extern Intake *intake_create(const Stream *stream, int lane);

/*
 * Connects if need be, and takes what has arrived.  Starts a survey unless the last one began after
 * wanted_since and is recent.  Called outside any transaction.  After an error, disconnect.
 */
extern void intake_step(Intake *intake, TimestampTz wanted_since);
extern void intake_disconnect(Intake *intake);

/* When intake_step has something to do even if nothing arrives. */
extern TimestampTz intake_next_step(const Intake *intake);

extern void intake_mirror_offsets(const Intake *intake, int wait_ms);

#endif
