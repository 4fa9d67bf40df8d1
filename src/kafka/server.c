/*
 * The allow-list of server and user mapping options.
 *
 * This is a privilege boundary.  librdkafka has properties that load code, run commands and read
 * files, some as soon as they are set, so no name reaches it that is not listed here.  Errors quote
 * no secret and keep the statement, which may hold one, out of the log.
 */
#include "postgres.h"

#include <librdkafka/rdkafka.h>

#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/acl.h"
#include "utils/syscache.h"

#include "compat.h"
#include "base/options.h"
#include "kafka/server.h"

#define OURS 0x01		/* not a librdkafka property */
#define SECRET 0x02		/* belongs on a user mapping */
#define READS_FILE 0x04 /* superusers only */
#define ANY_LENGTH 0x08

/* librdkafka copies a password to a thread's stack, and gives some strings a length of 15 bits. */
#define MAX_VALUE_BYTES 16384

typedef struct AllowedOption
{
	const char *name;
	int flags;
} AllowedOption;

static const AllowedOption allowed_options[] = {
	{"brokers", OURS},
	{"schema_registry", OURS},
	{"schema_registry_ca", OURS | ANY_LENGTH},
	{"security.protocol", 0},
	{"sasl.mechanism", 0},
	{"sasl.mechanisms", 0},
	{"ssl.ca.pem", ANY_LENGTH},
	{"ssl.cipher.suites", 0},
	{"ssl.endpoint.identification.algorithm", 0},
	{"enable.ssl.certificate.verification", 0},
	{"ssl.certificate.pem", 0},
	{"ssl.ca.location", READS_FILE},
	{"ssl.crl.location", READS_FILE},
	{"ssl.certificate.location", READS_FILE},
	{"client.id", 0},
	{"client.rack", 0},
	{"broker.address.family", 0},
	{"broker.address.ttl", 0},
	{"connections.max.idle.ms", 0},
	{"metadata.max.age.ms", 0},
	{"socket.timeout.ms", 0},
	{"socket.connection.setup.timeout.ms", 0},
	{"socket.keepalive.enable", 0},
	{"socket.receive.buffer.bytes", 0},
	{"reconnect.backoff.ms", 0},
	{"reconnect.backoff.max.ms", 0},
	{"fetch.min.bytes", 0},
	{"fetch.max.bytes", 0},
	{"fetch.wait.max.ms", 0},
	{"max.partition.fetch.bytes", 0},
	{"receive.message.max.bytes", 0},
	{"sasl.username", SECRET},
	{"sasl.password", SECRET},
	{"ssl.certificate.pem", SECRET},
	{"ssl.key.pem", SECRET},
	{"ssl.key.password", SECRET},
	{"ssl.certificate.location", SECRET | READS_FILE},
	{"ssl.key.location", SECRET | READS_FILE},
	{"connection_string", SECRET | OURS},
	{"schema_registry_user", SECRET | OURS},
	{"schema_registry_password", SECRET | OURS},
};

static const AllowedOption *
find_allowed(const char *name, bool secret)
{
	for (size_t i = 0; i < lengthof(allowed_options); i++)
	{
		const AllowedOption *allowed = &allowed_options[i];

		if (strcmp(allowed->name, name) == 0 && ((allowed->flags & SECRET) != 0) == secret)
			return allowed;
	}
	return NULL;
}

List *
kafka_server_option_names(Oid catalog)
{
	List *names = NIL;

	for (size_t i = 0; i < lengthof(allowed_options); i++)
		if (((allowed_options[i].flags & SECRET) != 0) == (catalog == UserMappingRelationId))
			names = lappend(names, unconstify(char *, allowed_options[i].name));
	return names;
}

static void
refuse_value(const char *name, const char *detail)
{
	ereport(ERROR, errcode(ERRCODE_FDW_INVALID_ATTRIBUTE_VALUE),
			errmsg("invalid value for option \"%s\"", name), errdetail_internal("%s", detail),
			options_errhide());
}

static void
check_property(const char *name, const char *value, bool secret)
{
	char problem[256];
	rd_kafka_conf_t *conf = rd_kafka_conf_new();
	rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, problem, sizeof(problem));

	rd_kafka_conf_destroy(conf);
	if (result != RD_KAFKA_CONF_OK)
		refuse_value(name, secret ? "librdkafka does not accept it." : problem);

	/* GSSAPI runs a shell command, and OAUTHBEARER reaches out with the host's identity. */
	if (strncmp(name, "sasl.mechanism", strlen("sasl.mechanism")) == 0 &&
		strcmp(value, "PLAIN") != 0 && strcmp(value, "SCRAM-SHA-256") != 0 &&
		strcmp(value, "SCRAM-SHA-512") != 0)
		refuse_value(name, "The mechanisms are PLAIN, SCRAM-SHA-256 and SCRAM-SHA-512.");
}

static void
check_brokers(const char *brokers)
{
	ListCell *cell;

	if (brokers == NULL)
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("option \"brokers\" is required"),
				errhint("Add OPTIONS (brokers 'host:9092')."), options_errhide());
	foreach (cell, options_split(brokers))
	{
		const char *broker = lfirst(cell);

		if (*broker == '\0' || strpbrk(broker, "@;=/ ") != NULL)
			refuse_value("brokers", "It takes host:port pairs with commas between them.");
	}
}

static void
check_registry(const char *url)
{
	if (url == NULL)
		return;
	if (pg_strncasecmp(url, "http://", 7) != 0 && pg_strncasecmp(url, "https://", 8) != 0)
		refuse_value("schema_registry", "It takes an http:// or https:// URL.");
	if (strchr(url, '@') != NULL)
		refuse_value(
			"schema_registry",
			"Credentials belong on a user mapping, as schema_registry_user and schema_registry_password.");
}

void
kafka_server_validate(List *options, Oid catalog)
{
	bool on_mapping = catalog == UserMappingRelationId;
	ListCell *cell;

	foreach (cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		const AllowedOption *allowed = find_allowed(option->defname, on_mapping);

		if (allowed == NULL)
			elog(ERROR, "option \"%s\" is not on the allow-list", option->defname);
		else if ((allowed->flags & READS_FILE) && !superuser())
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("only a superuser may set option \"%s\"", option->defname),
					errdetail("It reads a file on the server."),
					errhint("Give the contents in the option that ends in \".pem\"."),
					options_errhide());
		else if (!(allowed->flags & ANY_LENGTH) && strlen(defGetString(option)) > MAX_VALUE_BYTES)
			refuse_value(option->defname, "It is longer than 16 kB.");
		else if (!on_mapping && strstr(defGetString(option), "PRIVATE KEY-----") != NULL)
			refuse_value(
				option->defname,
				"It holds a private key, and every role can read a server's options. The key belongs on a user mapping, as \"ssl.key.pem\".");
		else if (!(allowed->flags & OURS))
			check_property(option->defname, defGetString(option), on_mapping);
	}
	if (!on_mapping)
	{
		check_brokers(options_find(options, "brokers"));
		check_registry(options_find(options, "schema_registry"));
	}
	else if (options_find(options, "connection_string") &&
			 (options_find(options, "sasl.username") || options_find(options, "sasl.password")))
		refuse_value("connection_string",
					 "It stands for \"sasl.username\" and \"sasl.password\", so leave those out.");
}

/* Replaces an earlier value. */
static void
add_property(KafkaServer *server, const char *name, const char *value)
{
	ListCell *cell;

	foreach (cell, server->properties)
		if (strcmp(lfirst_node(DefElem, cell)->defname, name) == 0)
			server->properties = foreach_delete_current(server->properties, cell);
	server->properties = lappend(
		server->properties, makeDefElem(pstrdup(name), (Node *) makeString(pstrdup(value)), -1));
}

static void
add_listed_properties(KafkaServer *server, List *options, bool secret)
{
	ListCell *cell;

	foreach (cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);
		const AllowedOption *allowed = find_allowed(option->defname, secret);

		if (allowed != NULL && !(allowed->flags & OURS))
			add_property(server, option->defname, defGetString(option));
	}
}

static void
add_event_hubs_properties(KafkaServer *server, const char *connection_string)
{
	add_property(server, "security.protocol", "SASL_SSL");
	add_property(server, "sasl.mechanism", "PLAIN");
	add_property(server, "sasl.username", "$ConnectionString");
	add_property(server, "sasl.password", connection_string);

	/* Event Hubs silently drops connections that are idle for 240 s. */
	add_property(server, "connections.max.idle.ms", "180000");
	add_property(server, "metadata.max.age.ms", "180000");
}

static List *
mapping_options(Oid server, Oid user)
{
	if (!SearchSysCacheExists2(USERMAPPINGUSERSERVER, user, server) &&
		!SearchSysCacheExists2(USERMAPPINGUSERSERVER, InvalidOid, server))
		return NIL;
	return GetUserMapping(user, server)->options;
}

bool
kafka_server_uses_sasl(const KafkaServer *server)
{
	const char *protocol = options_find(server->properties, "security.protocol");

	/* librdkafka takes it in either case, and with spaces around it. */
	return protocol != NULL && strcasestr(protocol, "sasl") != NULL;
}

void
kafka_server_check_credentials(const KafkaServer *server)
{
	if (!kafka_server_uses_sasl(server))
		return;

	/* PLAIN by default would give away a password that was meant for SCRAM. */
	if (!options_find(server->properties, "sasl.mechanism") &&
		!options_find(server->properties, "sasl.mechanisms"))
		ereport(
			ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
			errmsg("server \"%s\" uses SASL but names no mechanism", server->name),
			errhint("Set its option \"sasl.mechanism\" to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."));
	if (!options_find(server->properties, "sasl.username") ||
		!options_find(server->properties, "sasl.password"))
		ereport(ERROR, errcode(ERRCODE_FDW_OPTION_NAME_NOT_FOUND),
				errmsg("there are no credentials for server \"%s\"", server->name),
				errhint("Create a USER MAPPING with \"sasl.username\" and \"sasl.password\"."));
}

KafkaServer *
kafka_server_load(Oid server_oid, Oid user)
{
	ForeignServer *foreign = GetForeignServer(server_oid);
	KafkaServer *server = palloc0(sizeof(KafkaServer));
	AclResult rights = compat_server_aclcheck(server_oid, user, ACL_USAGE);
	const char *connection_string;
	List *secrets;

	if (rights != ACLCHECK_OK)
		aclcheck_error(rights, OBJECT_FOREIGN_SERVER, foreign->servername);
	check_brokers(options_find(foreign->options, "brokers"));

	secrets = mapping_options(server_oid, user);
	server->name = foreign->servername;
	server->options = list_concat_copy(foreign->options, secrets);

	add_property(server, "bootstrap.servers", options_find(foreign->options, "brokers"));
	connection_string = options_find(secrets, "connection_string");
	if (connection_string != NULL)
		add_event_hubs_properties(server, connection_string);
	add_listed_properties(server, foreign->options, false);
	add_listed_properties(server, secrets, true);
	return server;
}
