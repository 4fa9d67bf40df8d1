/*
 * The only user of libcurl.
 *
 * A request is limited in time and size and can be cancelled.  It goes to the site and nowhere
 * else: by HTTP or HTTPS, through no proxy, following no redirect.  No callback may raise an error.
 */
#include "postgres.h"

#include <curl/curl.h>
#include <signal.h>

#include "miscadmin.h"

#include "decode/http.h"

#define TIMEOUT_MS 10000L
#define POLL_MS 50
#define MAX_BODY_BYTES ((size_t) 4 * 1024 * 1024)

struct HttpClient
{
	char *url; /* with no slash at its end */
	CURLM *multi;
	CURL *easy;
	struct curl_slist *headers;
	char *body;
	size_t body_len;
	MemoryContextCallback closing;
};

static void
require(bool succeeded)
{
	if (!succeeded)
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not set up an HTTP request"),
				errdetail("libcurl is out of memory, or does not support an option."));
}

#define set_option(client, name, value)                                                            \
	require(curl_easy_setopt((client)->easy, name, value) == CURLE_OK)

static void
close_client(void *arg)
{
	HttpClient *client = arg;

	curl_easy_cleanup(client->easy);
	curl_multi_cleanup(client->multi);
	curl_slist_free_all(client->headers);
}

static size_t
receive(char *data, size_t size, size_t len, void *arg)
{
	HttpClient *client = arg;

	if (len > MAX_BODY_BYTES - client->body_len)
		return 0;
	memcpy(client->body + client->body_len, data, len);
	client->body_len += len;
	return len;
}

HttpClient *
http_open(const HttpSite *site)
{
	HttpClient *client = palloc0(sizeof(HttpClient));

	client->body = palloc(MAX_BODY_BYTES);
	client->url = pstrdup(site->url);
	for (size_t len = strlen(client->url); len > 0 && client->url[len - 1] == '/'; len--)
		client->url[len - 1] = '\0';

	client->closing = (MemoryContextCallback) {.func = close_client, .arg = client};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &client->closing);
	client->easy = curl_easy_init();
	client->multi = curl_multi_init();
	client->headers =
		curl_slist_append(NULL, "Accept: application/vnd.schemaregistry.v1+json, application/json");
	require(client->easy && client->multi && client->headers);

	set_option(client, CURLOPT_PROTOCOLS_STR, "http,https");
	set_option(client, CURLOPT_PROXY, "");
	set_option(client, CURLOPT_PATH_AS_IS, 1L);
	set_option(client, CURLOPT_TIMEOUT_MS, TIMEOUT_MS);
	set_option(client, CURLOPT_NOSIGNAL, 1L);
	set_option(client, CURLOPT_QUICK_EXIT, 1L); /* or a cancel would wait for a slow DNS server */
	set_option(client, CURLOPT_HTTPHEADER, client->headers);
	set_option(client, CURLOPT_USERAGENT, "event_ingest");
	set_option(client, CURLOPT_WRITEFUNCTION, receive);
	set_option(client, CURLOPT_WRITEDATA, client);
	if (site->user || site->password)
	{
		set_option(client, CURLOPT_USERNAME, site->user ? site->user : "");
		set_option(client, CURLOPT_PASSWORD, site->password ? site->password : "");
	}
	if (site->ca)
	{
		struct curl_blob ca = {unconstify(char *, site->ca), strlen(site->ca), CURL_BLOB_COPY};

		set_option(client, CURLOPT_CAINFO_BLOB, &ca);
		set_option(client, CURLOPT_CAPATH, NULL);
	}
	return client;
}

/* libcurl looks names up on a thread, which must inherit a mask that keeps our signals from it. */
static bool
perform(HttpClient *client)
{
	sigset_t all;
	sigset_t before;
	CURLMcode code;
	int running = 0;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	code = curl_multi_perform(client->multi, &running);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	require(code == CURLM_OK);
	return running > 0;
}

HttpReply
http_get(HttpClient *client, const char *path)
{
	const CURLMsg *done;
	CURLcode code;
	long status = 0;
	int unread;

	client->body_len = 0;
	set_option(client, CURLOPT_URL, psprintf("%s%s", client->url, path));
	require(curl_multi_add_handle(client->multi, client->easy) == CURLM_OK);
	while (perform(client))
	{
		require(curl_multi_poll(client->multi, NULL, 0, POLL_MS, NULL) == CURLM_OK);
		CHECK_FOR_INTERRUPTS();
	}
	done = curl_multi_info_read(client->multi, &unread);
	code = done ? done->data.result : CURLE_FAILED_INIT;
	curl_multi_remove_handle(client->multi, client->easy);

	if (code == CURLE_WRITE_ERROR)
		return (HttpReply) {.failure = "The reply is longer than 4 MB"};
	if (code != CURLE_OK)
		return (HttpReply) {.failure = curl_easy_strerror(code)};
	curl_easy_getinfo(client->easy, CURLINFO_RESPONSE_CODE, &status);
	return (HttpReply) {.status = (int) status, .body = {client->body, client->body_len}};
}

char *
http_escape(const char *text)
{
	size_t room = 3 * strlen(text) + 1;
	char *result = palloc(room);
	char *escaped = curl_easy_escape(NULL, text, 0);

	require(escaped != NULL);
	strlcpy(result, escaped, room);
	curl_free(escaped);
	return result;
}
