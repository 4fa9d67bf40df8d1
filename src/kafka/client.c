/*
 * The life of a librdkafka handle inside a PostgreSQL process.
 *
 * Destroying a handle can block for ever, so it is left to a thread that nobody waits for.
 * Callbacks from librdkafka touch only the client's own fields.
 */
#include "postgres.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "commands/defrem.h"
#include "miscadmin.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "kafka/handle.h"

#define API_KEY_FETCH 1
#define API_KEY_METADATA 3
#define API_KEY_API_VERSIONS 18

/* A fetcher that was held up this long, by a full queue or the network, may have missed anything.
 */
#define LONG_SILENCE USECS_PER_SEC

typedef struct Property
{
	const char *name;
	const char *value;
} Property;

/* A server's options override these.  None that the guarantee rests on is on the allow-list. */
static const Property common_properties[] = {
	{"client.id", "event_ingest"},
	{"auto.offset.reset", "error"},
	{"auto.commit.enable", "false"},
	{"enable.auto.commit", "false"},
	{"enable.auto.offset.store", "false"},
	{"enable.partition.eof", "true"},
	{"check.crcs", "true"},
	{"socket.nagle.disable", "true"},
	{"socket.keepalive.enable", "true"},
	{"allow.auto.create.topics", "false"},
	{"topic.metadata.propagation.max.ms", "0"},

	/* The default is GSSAPI, which runs a shell command and uses the host's identity. */
	{"sasl.mechanism", "PLAIN"},

	/* Half of the first is also the least time between two attempts to connect to any broker. */
	{"reconnect.backoff.ms", "20"},
	{"reconnect.backoff.max.ms", "1000"},

	/* Other requests wait behind an idle fetch. */
	{"fetch.wait.max.ms", "100"},

	/* The queue overshoots its limits by one response a broker, and that is before inflating. */
	{"fetch.max.bytes", "4194304"},
	{"queued.min.messages", CppAsString2(KAFKA_QUEUE_MESSAGES)},
	{"queued.max.messages.kbytes", CppAsString2(KAFKA_QUEUE_KILOBYTES)},

	/* Ask for metadata only when disturbed, and then before the failed fetch is tried again. */
	{"topic.metadata.refresh.interval.ms", "-1"},
	{"metadata.max.age.ms", "1800000"}, /* as microseconds it must fit an int */
	{"topic.metadata.refresh.fast.interval.ms", "100"},
	{"fetch.error.backoff.ms", "500"},
};

static int exit_status;

static void
exit_at_once(void)
{
	(void) fflush(NULL);
	_exit(exit_status);
}

/*
 * exit() would run OpenSSL's clean-up under threads that still use it, and the crash would restart
 * the cluster.  Registered this late, our handler runs before any other.
 */
static void
preempt_exit_handlers(int status, Datum arg)
{
	exit_status = status;
	(void) atexit(exit_at_once);
}

bool
kafka_thread_start(void *(*work)(void *), void *arg)
{
	sigset_t all;
	sigset_t previous;
	pthread_t thread;
	int failure;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	failure = pthread_create(&thread, NULL, work, arg);
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (failure == 0)
		pthread_detach(thread);
	return failure == 0;
}

static void *
destroy_client(void *arg)
{
	KafkaClient *client = arg;

	for (int i = 0; i < client->started->cnt; i++)
		rd_kafka_consume_stop(client->started->elems[i].opaque,
							  client->started->elems[i].partition);
	if (client->messages != NULL)
		rd_kafka_queue_destroy(client->messages);
	for (int i = 0; i < client->topics->cnt; i++)
		rd_kafka_topic_destroy(client->topics->elems[i].opaque);
	rd_kafka_topic_partition_list_destroy(client->started);
	rd_kafka_topic_partition_list_destroy(client->topics);

	/* With NO_CONSUMER_CLOSE it would spin, not sleep, for as long as a commit is outstanding. */
	if (client->handle != NULL)
		rd_kafka_destroy(client->handle);
	close(client->wake_pipe[0]);
	close(client->wake_pipe[1]);
	free(client);
	return NULL;
}

void
kafka_client_retain(KafkaClient *client)
{
	pg_atomic_fetch_add_u32(&client->references, 1);
}

void
kafka_client_release(KafkaClient *client)
{
	/* If no thread can be had the client leaks, which is better than a hang. */
	if (pg_atomic_sub_fetch_u32(&client->references, 1) == 0)
		(void) kafka_thread_start(destroy_client, client);
}

static void
close_with_context(void *client)
{
	kafka_client_release(client);
}

/* Called from rd_kafka_poll, on the main thread. */
static void
remember_error(rd_kafka_t *handle, int error, const char *text, void *arg)
{
	KafkaClient *client = arg;

	/* In TLS 1.3 a broker refuses our certificate only after the handshake has ended. */
	if (error == RD_KAFKA_RESP_ERR__TRANSPORT && strstr(text, "SSL alert number") != NULL)
		error = RD_KAFKA_RESP_ERR__SSL;

	if (error == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
		client->all_brokers_down = true;
	else if (error != RD_KAFKA_RESP_ERR__TRANSPORT ||
			 client->last_error == RD_KAFKA_RESP_ERR_NO_ERROR ||
			 client->last_error == RD_KAFKA_RESP_ERR__TRANSPORT)
	{
		/* A disconnection follows most failures, and says less than they do. */
		client->last_error = error;
		strlcpy(client->last_error_text, text, sizeof(client->last_error_text));
	}
}

/* Leaves the verdict to OpenSSL, and keeps the reason, which librdkafka's error leaves out. */
static int
note_certificate(rd_kafka_t *handle, const char *broker, int32_t broker_id,
				 int *fault, /* NOLINT(readability-non-const-parameter) */
				 int depth, const char *certificate, size_t size, char *problem,
				 size_t problem_size, void *arg)
{
	KafkaClient *client = arg;

	if (*fault == 0)
		return true;
	pg_atomic_write_u32(&client->certificate_fault, *fault);
	strlcpy(problem, "not verified", problem_size);
	return false;
}

static rd_kafka_resp_err_t
count_reorientation(rd_kafka_t *handle, int socket, const char *broker, int32_t broker_id,
					int16_t api_key, int16_t api_version, int32_t request_id, size_t size,
					void *arg)
{
	KafkaClient *client = arg;

	if (api_key == API_KEY_METADATA || api_key == API_KEY_API_VERSIONS)
		pg_atomic_fetch_add_u32(&client->disturbances, 1);
	return RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* Called on each broker's own thread, before the response's messages are queued. */
static rd_kafka_resp_err_t
count_silence(rd_kafka_t *handle, int socket, const char *broker, int32_t broker_id,
			  int16_t api_key, int16_t api_version, int32_t request_id, size_t size,
			  int64_t round_trip, rd_kafka_resp_err_t error, void *arg)
{
	static _Thread_local TimestampTz fetched_at;
	KafkaClient *client = arg;

	if (api_key == API_KEY_FETCH)
	{
		TimestampTz now = GetCurrentTimestamp();

		if (fetched_at != 0 && now - fetched_at > LONG_SILENCE)
			pg_atomic_fetch_add_u32(&client->disturbances, 1);
		fetched_at = now;
	}
	return RD_KAFKA_RESP_ERR_NO_ERROR;
}

static rd_kafka_resp_err_t
watch_traffic(rd_kafka_t *handle, const rd_kafka_conf_t *conf, void *client,
			  char *problem, /* NOLINT(readability-non-const-parameter) */
			  size_t problem_size)
{
	(void) rd_kafka_interceptor_add_on_request_sent(handle, "event_ingest", count_reorientation,
													client);
	return rd_kafka_interceptor_add_on_response_received(handle, "event_ingest", count_silence,
														 client);
}

uint32
kafka_client_disturbances(const KafkaClient *client)
{
	return pg_atomic_read_u32(unconstify(pg_atomic_uint32 *, &client->disturbances));
}

/* Destroys conf if it raises. */
static void
set_property(rd_kafka_conf_t *conf, const char *name, const char *value)
{
	if (rd_kafka_conf_set(conf, name, value, NULL, 0) == RD_KAFKA_CONF_OK)
		return;
	rd_kafka_conf_destroy(conf);
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("librdkafka %s does not accept the value of option \"%s\"",
				   rd_kafka_version_str(), name));
}

static rd_kafka_conf_t *
configure(KafkaClient *client, KafkaPurpose purpose, const char *group_id)
{
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	ListCell *cell;

	for (size_t i = 0; i < lengthof(common_properties); i++)
		set_property(conf, common_properties[i].name, common_properties[i].value);
	set_property(conf, "isolation.level",
				 purpose == KAFKA_WATCH ? "read_uncommitted" : "read_committed");
	if (kafka_has_queue_backoff())
		set_property(conf, "fetch.queue.backoff.ms", "10");
	if (purpose == KAFKA_PEEK)
	{
		set_property(conf, "max.partition.fetch.bytes", "65536");
		set_property(conf, "fetch.wait.max.ms", "10");
	}
	if (group_id != NULL)
		set_property(conf, "group.id", group_id);
	foreach (cell, client->server->properties)
		set_property(conf, lfirst_node(DefElem, cell)->defname, defGetString(lfirst(cell)));

	rd_kafka_conf_set_opaque(conf, client);
	rd_kafka_conf_set_error_cb(conf, remember_error);
	rd_kafka_conf_set_log_cb(conf, NULL);
	(void) rd_kafka_conf_set_ssl_cert_verify_cb(conf, note_certificate);
	if (purpose == KAFKA_FOLLOW)
		rd_kafka_conf_interceptor_add_on_new(conf, "event_ingest", watch_traffic, client);
	return conf;
}

static KafkaClient *
allocate_client(const KafkaServer *server)
{
	MemoryContextCallback *callback = palloc0(sizeof(MemoryContextCallback));
	KafkaClient *client = calloc(1, sizeof(KafkaClient));

	if (client == NULL || pipe(client->wake_pipe) != 0)
	{
		free(client);
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not create a Kafka client: %m"));
	}
	for (int end = 0; end < 2; end++)
	{
		(void) fcntl(client->wake_pipe[end], F_SETFL, O_NONBLOCK);
		(void) fcntl(client->wake_pipe[end], F_SETFD, FD_CLOEXEC);
	}
	pg_atomic_init_u32(&client->references, 1);
	pg_atomic_init_u32(&client->disturbances, 0);
	pg_atomic_init_u32(&client->certificate_fault, 0);
	client->topics = rd_kafka_topic_partition_list_new(1);
	client->started = rd_kafka_topic_partition_list_new(1);
	client->server = server;

	callback->func = close_with_context;
	callback->arg = client;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, callback);
	return client;
}

KafkaClient *
kafka_client_open(const KafkaServer *server, KafkaPurpose purpose, const char *group_id)
{
	static bool exit_prepared = false;
	KafkaClient *client;
	rd_kafka_conf_t *conf;
	char problem[512];

	kafka_server_check_credentials(server);
	if (!exit_prepared)
		on_proc_exit(preempt_exit_handlers, 0);
	exit_prepared = true;

	client = allocate_client(server);
	conf = configure(client, purpose, group_id);
	client->handle = rd_kafka_new(RD_KAFKA_CONSUMER, conf, problem, sizeof(problem));
	if (client->handle == NULL)
	{
		/* librdkafka may have freed the interceptors already, and would do so again. */
		if (purpose != KAFKA_FOLLOW)
			rd_kafka_conf_destroy(conf);
		ereport(ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
				errmsg("the options of server \"%s\" are not usable", server->name),
				errdetail_internal("%s", problem),
				errhint("Correct them with ALTER SERVER or ALTER USER MAPPING."));
	}
	client->messages = rd_kafka_queue_new(client->handle);
	rd_kafka_queue_io_event_enable(client->messages, client->wake_pipe[1], "m", 1);
	return client;
}

rd_kafka_topic_t *
kafka_client_topic(KafkaClient *client, const char *name)
{
	rd_kafka_topic_partition_t *known = rd_kafka_topic_partition_list_find(client->topics, name, 0);
	rd_kafka_topic_t *topic;

	if (known != NULL)
		return known->opaque;
	topic = rd_kafka_topic_new(client->handle, name, NULL);
	if (topic == NULL)
		kafka_client_raise(client, rd_kafka_last_error(), name);
	rd_kafka_topic_partition_list_add(client->topics, name, 0)->opaque = topic;
	return topic;
}

void
kafka_client_wake(KafkaClient *client)
{
	/* A full pipe wakes just as well. */
	ssize_t written pg_attribute_unused() = write(client -> wake_pipe[1], "w", 1);
}

void
kafka_client_wait(KafkaClient *client, long timeout_ms)
{
	char discarded[256];
	int events = WaitLatchOrSocket(
		MyLatch, WL_LATCH_SET | WL_SOCKET_READABLE | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
		client->wake_pipe[0], timeout_ms, compat_wait_event("EventIngestKafka"));

	ResetLatch(MyLatch);
	if (events & WL_SOCKET_READABLE)
		while (read(client->wake_pipe[0], discarded, sizeof(discarded)) == sizeof(discarded))
			continue;
}
