/*
 * The server settings.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "base/settings.h"

bool setting_enabled = true;
bool setting_skip_bad_events = false;

void
settings_define(void)
{
	DefineCustomBoolVariable("event_ingest.enabled", "Runs the streams that are started.",
							 "Turn it off to keep a clone of a server from consuming.",
							 &setting_enabled, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomBoolVariable("event_ingest.skip_bad_events",
							 "Makes plain scans skip and count the events that do not decode.",
							 "It has no effect on streams.", &setting_skip_bad_events, false,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("event_ingest");
}

void
settings_override(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
							 false);
}
