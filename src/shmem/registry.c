/*
 * The registry of streams: a list in dynamic shared memory, so that their number needs no setting.
 */
#include "postgres.h"

#include <signal.h>

#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "shmem/registry.h"

#define REGISTRY_NAME "event_ingest"

Registry *registry;

static dsa_area *area;
static shmem_request_hook_type previous_request_hook;
static shmem_startup_hook_type previous_startup_hook;

static void
request_memory(void)
{
	if (previous_request_hook)
		previous_request_hook();
	RequestAddinShmemSpace(sizeof(Registry));
	RequestNamedLWLockTranche(REGISTRY_NAME, 1);
}

static void
initialize_memory(void)
{
	bool found;

	if (previous_startup_hook)
		previous_startup_hook();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	registry = ShmemInitStruct(REGISTRY_NAME, sizeof(Registry), &found);
	if (!found)
	{
		memset(registry, 0, sizeof(Registry));
		registry->lock = &GetNamedLWLockTranche(REGISTRY_NAME)->lock;
	}
	LWLockRelease(AddinShmemInitLock);
}

void
registry_install(void)
{
	previous_request_hook = shmem_request_hook;
	shmem_request_hook = request_memory;
	previous_startup_hook = shmem_startup_hook;
	shmem_startup_hook = initialize_memory;
}

void
registry_attach(void)
{
	MemoryContext caller;

	if (area != NULL)
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	LWLockAcquire(registry->lock, LW_EXCLUSIVE);
	if (registry->area == 0)
	{
		area = dsa_create(registry->lock->tranche);
		dsa_pin(area);
		registry->area = dsa_get_handle(area);
	}
	else
		area = dsa_attach(registry->area);
	dsa_pin_mapping(area);
	LWLockRelease(registry->lock);
	MemoryContextSwitchTo(caller);
}

void
registry_lock(LWLockMode mode)
{
	registry_attach();
	LWLockAcquire(registry->lock, mode);
}

void
registry_unlock(void)
{
	LWLockRelease(registry->lock);
}

void *
registry_address(dsa_pointer pointer)
{
	return dsa_get_address(area, pointer);
}

dsa_pointer
registry_allocate(Size size)
{
	return dsa_allocate0(area, Max(size, 1));
}

void
registry_free(dsa_pointer pointer)
{
	if (DsaPointerIsValid(pointer))
		dsa_free(area, pointer);
}

SharedStream *
registry_next(const SharedStream *stream)
{
	return registry_address(stream ? stream->next : registry->streams);
}

SharedStream *
registry_find(const StreamKey *key)
{
	SharedStream *stream = NULL;

	while ((stream = registry_next(stream)) != NULL)
		if (memcmp(&stream->key, key, sizeof(StreamKey)) == 0)
			break;
	return stream;
}

SharedStream *
registry_find_current(const StreamKey *key, int64 generation)
{
	SharedStream *stream = registry_find(key);

	return stream && stream->lane_count > 0 && stream->lanes_generation == generation ? stream
																					  : NULL;
}

SharedStream *
registry_add(const StreamKey *key)
{
	dsa_pointer pointer = registry_allocate(sizeof(SharedStream));
	SharedStream *stream = registry_address(pointer);

	stream->key = *key;
	stream->added_at = GetCurrentTimestamp();
	stream->next = registry->streams;
	registry->streams = pointer;
	return stream;
}

Lane *
registry_lanes(const SharedStream *stream)
{
	return registry_address(stream->lanes);
}

static void
free_lanes(SharedStream *stream)
{
	for (int i = 0; i < stream->lane_count; i++)
		registry_free(registry_lanes(stream)[i].ends);
	registry_free(stream->lanes);
	stream->lanes = InvalidDsaPointer;
	stream->lane_count = 0;
}

void
registry_renew_lanes(SharedStream *stream)
{
	free_lanes(stream);
	stream->lanes = registry_allocate(stream->workers * sizeof(Lane));
	stream->lane_count = stream->workers;
	stream->lanes_generation = stream->generation;
	stream->renewed_at = GetCurrentTimestamp();
	stream->announced = 0;
	for (int i = 0; i < stream->lane_count; i++)
		registry_lanes(stream)[i].state = STREAM_STARTING;
}

void
registry_remove(SharedStream *stream)
{
	dsa_pointer *link = &registry->streams;
	dsa_pointer pointer;

	while (registry_address(*link) != stream)
		link = &((SharedStream *) registry_address(*link))->next;
	pointer = *link;
	*link = stream->next;
	free_lanes(stream);
	registry_free(stream->statistics);
	registry_free(pointer);
}

bool
registry_terminate_workers(const SharedStream *stream)
{
	bool any = false;

	for (int i = 0; i < stream->lane_count; i++)
	{
		pid_t pid = registry_lanes(stream)[i].pid;

		if (pid != 0)
		{
			(void) kill(pid, SIGTERM);
			any = true;
		}
	}
	return any;
}

void
registry_wake_launcher(void)
{
	if (registry->launcher != NULL)
		SetLatch(registry->launcher);
}

void
registry_note_change(Oid database)
{
	if (registry->changed_count < MAX_CHANGED_DATABASES)
		registry->changed[registry->changed_count] = database;
	registry->changed_count = Min(registry->changed_count, MAX_CHANGED_DATABASES) + 1;
	registry_wake_launcher();
}

uint64
registry_topic_hash(const char *topic)
{
	return hash_bytes_extended((const unsigned char *) topic, (int) strlen(topic), 0);
}

const char *
registry_state_name(StreamState state)
{
	static const char *const names[] = {
		[STREAM_STOPPED] = "stopped",	[STREAM_RUNNING] = "running",
		[STREAM_STARTING] = "starting", [STREAM_RETRYING] = "retrying",
		[STREAM_FAILED] = "failed",
	};

	return names[state];
}

static void
copy_clipped(char *to, const char *text)
{
	strlcpy(to, text, pg_mbcliplen(text, (int) strlen(text), REASON_BYTES - 1) + 1);
}

void
reason_set(Reason *reason, int sqlstate, const char *text, const char *public_text)
{
	copy_clipped(reason->text, text);
	copy_clipped(reason->public_text, public_text ? public_text : text);
	reason->sqlstate = sqlstate;
	reason->stuck_on.topic[0] = '\0';
}

void
reason_name_event(Reason *reason, const EventAddress *event, bool live)
{
	const char *place =
		psprintf(" The event is at topic \"%s\", partition %d, offset %lld; skip_event would %s.",
				 event->topic, event->partition, (long long) event->offset,
				 live ? "make it a dead letter" : "call off its replay");

	copy_clipped(reason->text, psprintf("%s%s", reason->text, place));
	copy_clipped(reason->public_text, psprintf("%s%s", reason->public_text, place));
	reason->stuck_on = *event;
}
