/*
 * Preloaded after AddressSanitizer, to start it before any other library's constructor runs.
 *
 * It starts at the first malloc. In postgres that comes from libgpg-error, inside bindtextdomain,
 * where starting corrupts a lock of glibc's and leaves the server hanging.
 */
#include <stdlib.h>

__attribute__((constructor)) static void
start_sanitizer(void)
{
	void *volatile block = malloc(1);

	free(block);
}
