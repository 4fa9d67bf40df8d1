/*
 * What the processes of a cluster know about each other's streams.  None of it outlives a restart,
 * and the guarantee rests on none of it.
 *
 * One lock guards everything here.  Pointers are good only while it is held.
 */
#ifndef EVENT_INGEST_REGISTRY_H
#define EVENT_INGEST_REGISTRY_H

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "utils/dsa.h"

typedef struct StreamKey
{
	Oid database;
	Oid catalog; /* ids start again when the extension is created again */
	int32 id;
} StreamKey;

/* In rising order of concern. */
typedef enum StreamState
{
	STREAM_STOPPED,
	STREAM_RUNNING,
	STREAM_STARTING,
	STREAM_RETRYING,
	STREAM_FAILED,
} StreamState;

typedef struct EventAddress
{
	char topic[256]; /* empty for no event */
	int32 partition;
	int64 offset;
} EventAddress;

#define REASON_BYTES 2560

/* Why a stream is not simply running. */
typedef struct Reason
{
	char text[REASON_BYTES];
	char public_text[REASON_BYTES]; /* the same, without what may quote an event */
	int sqlstate;
	EventAddress stuck_on;
} Reason;

typedef struct PartitionEnd
{
	uint64 topic_hash;
	int32 partition;
	int64 end;
} PartitionEnd;

/* The place of one of a stream's workers, which outlasts the processes that take it. */
typedef struct Lane
{
	pid_t pid; /* 0 while vacant */
	Latch *latch;
	TimestampTz launch_at;		/* while vacant, when to start a process */
	TimestampTz starving_since; /* or 0: since when there has been no worker slot for it */
	int false_starts;

	StreamState state;
	Reason reason;
	TimestampTz caught_up_to; /* 0 if unknown */
	bool drained;			  /* for run_stream: it has reached the end that it first saw */
	EventAddress open_transaction;
	int end_count;
	dsa_pointer ends; /* PartitionEnds */
} Lane;

typedef struct SharedStream
{
	dsa_pointer next;
	StreamKey key;
	TimestampTz added_at;

	/* As the last probe of its database found it. */
	NameData name;
	Oid owner;
	int64 generation;
	int workers;
	bool wanted;
	bool dropped;

	/* Replaced, once all are vacant, when the generation changes. */
	TimestampTz renewed_at;
	int64 lanes_generation;
	int lane_count;
	dsa_pointer lanes;

	uint32 announced;			  /* a mark for the state and reason in its history, or 0 */
	TimestampTz poked_at;		  /* someone waits for news from after this time */
	TimestampTz take_turns_until; /* its workers have got in each other's way */
	dsa_pointer statistics;
} SharedStream;

#define MAX_CHANGED_DATABASES 32
#define MAX_PROBES 4

typedef struct Registry
{
	LWLock *lock;
	dsa_handle area;
	dsa_pointer streams;

	Latch *launcher;
	TimestampTz probes_starving_since;
	bool informed;	   /* the launcher has done what it can about the changes that it has taken */
	int changed_count; /* above the maximum, any database may have changed */
	Oid changed[MAX_CHANGED_DATABASES];
	Oid probed[MAX_PROBES]; /* where each probe leaves its database when it has succeeded */
} Registry;

/* NULL unless the library was preloaded.  Nothing below may be called then. */
extern Registry *registry;

extern void registry_install(void);

/* Maps the streams, which may raise.  From then on registry_lock does not. */
extern void registry_attach(void);
extern void registry_lock(LWLockMode mode);
extern void registry_unlock(void);

extern void *registry_address(dsa_pointer pointer);
extern dsa_pointer registry_allocate(Size size); /* zeroed */
extern void registry_free(dsa_pointer pointer);

/* The first stream for NULL, and NULL after the last. */
extern SharedStream *registry_next(const SharedStream *stream);
extern SharedStream *registry_find(const StreamKey *key);
extern SharedStream *registry_add(const StreamKey *key);
extern void registry_remove(SharedStream *stream);

/* The same, but NULL too unless its lanes are of that generation. */
extern SharedStream *registry_find_current(const StreamKey *key, int64 generation);

extern Lane *registry_lanes(const SharedStream *stream);
extern void registry_renew_lanes(SharedStream *stream);

/* Asks the stream's workers to exit, and returns whether there were any. */
extern bool registry_terminate_workers(const SharedStream *stream);

extern void registry_wake_launcher(void);
extern void registry_note_change(Oid database);

extern uint64 registry_topic_hash(const char *topic);
extern const char *registry_state_name(StreamState state);

/* Both texts are cut to fit; public_text may be NULL if text quotes no event. */
extern void reason_set(Reason *reason, int sqlstate, const char *text, const char *public_text);

/* Adds where the event is, which skip_event will act on.  It is live, or else being replayed. */
extern void reason_name_event(Reason *reason, const EventAddress *event, bool live);

#endif
