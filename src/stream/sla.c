/*
 * sla_met is false whenever it is not known to be true.  The history is slower to accuse: it holds
 * against a stream neither its first moments nor a restart of the server that delayed no event.
 */
#include "postgres.h"

#include "access/xlog.h"

#include "catalog/history.h"
#include "catalog/progress.h"
#include "stream/condition.h"
#include "stream/sla.h"

Standing
sla_standing(const Stream *stream, TimestampTz caught_up_to)
{
	Standing standing = {GetCurrentTimestamp(), caught_up_to, statistics_activity(&stream->key)};
	Verdicts verdicts = standing.activity.verdicts;

	standing.stale = caught_up_to == DT_NOBEGIN || standing.at - caught_up_to > stream->sla;
	standing.rejecting =
		verdicts_mostly_reject(verdicts != VERDICTS_UNKNOWN ? verdicts : progress_verdicts(stream));
	standing.met = !standing.stale && !standing.rejecting;
	return standing;
}

/* The time from which staleness counts against the stream. */
static TimestampTz
answerable_since(const Stream *stream, const Standing *standing)
{
	bool never_caught_up = standing->caught_up_to == DT_NOBEGIN;
	TimestampTz since = standing->at;
	const SharedStream *shared;

	if (!stream->started || stream->failure != NULL || registry == NULL)
		return never_caught_up ? standing->at : standing->caught_up_to;

	/* An idle stream does not save its caught_up_to, so after a restart that may be far too old. */
	registry_lock(LW_SHARED);
	shared = never_caught_up ? registry_find_current(&stream->key, stream->generation)
							 : registry_find(&stream->key);
	if (shared != NULL)
		since = never_caught_up ? shared->renewed_at
								: Min(shared->added_at, standing->activity.oldest_published);
	registry_unlock();
	return Max(since, standing->caught_up_to);
}

static const Breach *
find_breach(const Stream *stream, const Standing *standing)
{
	TimestampTz since = answerable_since(stream, standing);
	bool late = standing->at - since > stream->sla;
	Breach *breach;

	if (!late && !standing->rejecting)
		return NULL;
	breach = palloc(sizeof(Breach));
	if (late)
		*breach = (Breach) {since + stream->sla, psprintf("staleness passed the sla of %.10g s",
														  (double) stream->sla / USECS_PER_SEC)};
	else
		*breach = (Breach) {standing->activity.last_arrival, MOSTLY_REJECTED};

	/* The sla itself may be newer than that. */
	breach->began_at = Max(breach->began_at, history_last_time(stream));
	return breach;
}

const Breach *
sla_present_breach(const Stream *stream)
{
	Standing standing;

	/* A standby hears nothing of an idle stream, and is sent the primary's history. */
	if (RecoveryInProgress())
		return NULL;
	standing = sla_standing(stream, condition_caught_up_to(stream));
	return find_breach(stream, &standing);
}

void
sla_record(const Stream *stream, TimestampTz caught_up_to)
{
	Standing standing = sla_standing(stream, caught_up_to);
	const Breach *breach = standing.met ? NULL : find_breach(stream, &standing);

	if (breach != NULL && progress_set_sla_breached(stream, true, caught_up_to))
		history_add_at(stream, breach->began_at, "sla_breached", breach->cause);
	if (standing.met && progress_set_sla_breached(stream, false, caught_up_to))
		history_add(stream, "sla_recovered",
					psprintf("staleness is %.3f s",
							 (double) Max(standing.at - caught_up_to, 0) / USECS_PER_SEC),
					NULL);
}
