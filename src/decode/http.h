/*
 * HTTP GET, for the schema registry.
 */
#ifndef EVENT_INGEST_HTTP_H
#define EVENT_INGEST_HTTP_H

#include "base/message.h"

typedef struct HttpSite
{
	const char *url;
	const char *ca; /* PEM text that replaces the system's authorities, or NULL */
	const char *user;
	const char *password; /* both may be NULL */
} HttpSite;

typedef struct HttpReply
{
	int status;			 /* zero if there was no whole reply */
	const char *failure; /* then why not, with no secret in it */
	Bytes body;			 /* lasts until the client's next request */
} HttpReply;

typedef struct HttpClient HttpClient;

/* A client keeps its connection until the current memory context goes. */
extern HttpClient *http_open(const HttpSite *site);

/* path starts with a slash.  Raises only for an interrupt or for lack of memory. */
extern HttpReply http_get(HttpClient *client, const char *path);

/* Any text as one segment of a path. */
extern char *http_escape(const char *text);

#endif
