/*
 * The module's entry point.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"

#include "base/settings.h"
#include "fdw/plan.h"
#include "shmem/registry.h"
#include "worker/hooks.h"
#include "worker/launcher.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	plan_install_hook();

	/* pg_upgrade's servers must not change the data that it is moving. */
	if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade)
		return;
	registry_install();
	hooks_install();
	launcher_register();
}
