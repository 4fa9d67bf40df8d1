/*
 * A change replaces the stream's lanes, so what only they know is saved first.
 */
#include "postgres.h"

#include "catalog/history.h"
#include "catalog/locks.h"
#include "catalog/progress.h"
#include "stream/change.h"
#include "stream/condition.h"
#include "stream/sla.h"

Stream *
change_begin(const Stream *stream)
{
	Stream *locked;
	TimestampTz caught_up_to;

	locks_take_for_change(stream);
	locked = streams_load(stream->key.id);
	if (locked == NULL)
		return NULL;
	caught_up_to = condition_caught_up_to(locked);
	sla_record(locked, caught_up_to);
	if (locked->started)
	{
		progress_raise_caught_up_to(locked, caught_up_to);
		progress_save_ends(locked);
		progress_save_statistics(locked, DT_NOBEGIN);
	}
	return locked;
}

void
change_finish(const Stream *stream)
{
	locks_supersede(stream);
}

void
change_start(const Stream *stream, bool draining)
{
	streams_mark_started(stream, draining);
	history_announce(stream, STREAM_STARTING, NULL);
	change_finish(stream);
}

void
change_stop(const Stream *stream)
{
	streams_mark_stopped(stream);
	history_announce(stream, STREAM_STOPPED, NULL);
	change_finish(stream);
}

void
change_fail(const Stream *stream, const Reason *reason)
{
	streams_mark_failed(stream, reason);
	history_announce(stream, STREAM_FAILED, reason);
	change_finish(stream);
}
