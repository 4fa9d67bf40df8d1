/*
 * The process's cache of writers' schemas.  JSON needs none.
 */
#include "postgres.h"

#include "decode/decoder.h"

void
decoder_defer_fetches(void)
{
}

bool
decoder_fetch_deferred(void)
{
	return false;
}
