/*
 * Holding a stream's positions against what the broker has.
 */
#ifndef EVENT_INGEST_POSITIONS_H
#define EVENT_INGEST_POSITIONS_H

#include "base/message.h"
#include "catalog/offsets.h"
#include "fdw/topic_table.h"

/* NULL if the survey did not find the partition. */
extern const PartitionBounds *positions_bounds(const Survey *survey, const char *topic,
											   int32 partition);

static inline bool
positions_in_shard(const Stream *stream, int32 partition)
{
	return partition % stream->shard_count == stream->shard_remainder;
}

/*
 * Gives positions to the partitions that have none, and notes which are no longer covered.  The
 * caller has fenced or locked the stream.  Returns them all.
 */
extern Positions positions_adopt(const Stream *stream, const Survey *survey);

extern Fingerprint positions_fingerprint(const Message *message);

/* For a position that is known to have no message just before it, as a new log probably would. */
extern Fingerprint positions_hole_before(int64 next);

/* What shows that the position is not of the log that the survey found, or NULL. */
extern const char *positions_mismatch(const Position *position, const Survey *survey);

/*
 * The same for each position, also reading its fingerprinted message again.  The client is a fresh
 * KAFKA_PEEK one, which made the survey after the positions were read.
 */
extern const char **positions_inspect(const Positions *positions, KafkaClient *client,
									  const Survey *survey);

extern void positions_raise_replaced(const Position *position, const char *mismatch);

/* If retention has passed the position, moves it on with a record or raises, by on_data_loss. */
extern void positions_handle_loss(const Stream *stream, Position *position,
								  const PartitionBounds *bounds);

#endif
