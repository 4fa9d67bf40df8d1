/*
 * watermark(name).  It is read on the caller's snapshot, or a window could look closed to a query
 * that does not see its last events.  A condition calls it for every row, so its value is kept for
 * as long as nothing can have changed it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "api/call.h"
#include "catalog/progress.h"
#include "worker/lane.h"

/* Two calls with equal occasions get the same answer. */
typedef struct Occasion
{
	TimestampTz statement_start; /* in a worker, that of the batch */
	NameData stream;
	Oid user;
	TransactionId xmax;
	uint32 running;
	CommandId command;
} Occasion;

static void
describe_occasion(Occasion *occasion, const char *name)
{
	memset(occasion, 0, sizeof(Occasion));
	namestrcpy(&occasion->stream, name);
	occasion->user = GetUserId();
	occasion->statement_start = GetCurrentStatementStartTimestamp();

	/* All the statements of a batch see one value, whatever other workers commit meanwhile. */
	if (lane_assignment() == NULL)
	{
		occasion->xmax = GetActiveSnapshot()->xmax;
		occasion->running = GetActiveSnapshot()->xcnt + GetActiveSnapshot()->subxcnt;
		occasion->command = GetActiveSnapshot()->curcid;
	}
}

PG_FUNCTION_INFO_V1(event_ingest_watermark);

Datum
event_ingest_watermark(PG_FUNCTION_ARGS)
{
	static struct
	{
		Occasion occasion;
		TimestampTz value;
	} kept[8];
	static int kept_count;
	const char *name = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Occasion occasion;
	int slot = 0;

	describe_occasion(&occasion, name);
	while (slot < (int) lengthof(kept) &&
		   memcmp(&kept[slot].occasion, &occasion, sizeof(Occasion)) != 0)
		slot++;
	if (slot == lengthof(kept))
	{
		TimestampTz value;

		if (!progress_read_watermark(name, GetActiveSnapshot(), &value))
			call_raise_no_stream(name);
		slot = kept_count = (kept_count + 1) % (int) lengthof(kept);
		memcpy(&kept[slot].occasion, &occasion, sizeof(Occasion));
		kept[slot].value = value;
	}
	if (kept[slot].value == DT_NOBEGIN)
		PG_RETURN_NULL();
	PG_RETURN_TIMESTAMPTZ(kept[slot].value);
}
