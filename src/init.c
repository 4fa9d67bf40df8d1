/*
 * The module's entry point.
 */
#include "postgres.h"

#include "fmgr.h"

#include "base/settings.h"
#include "fdw/plan.h"

PG_MODULE_MAGIC;

extern PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	settings_define();
	plan_install_hook();
}
