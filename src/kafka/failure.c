/*
 * What went wrong with a client, as an error that names the cause and the remedy.
 */
#include "postgres.h"

#include "utils/timestamp.h"

#include "base/options.h"
#include "kafka/handle.h"

/* Long enough to reconnect after a broker closed an idle connection. */
#define ALL_DOWN_PATIENCE_MS 1500

/* Earlier releases send a SCRAM nonce that Kafka 4 refuses. */
#define FIRST_VERSION_WITH_SOUND_SCRAM 0x02060100

void
kafka_client_check_silence(KafkaClient *client, TimestampTz since)
{
	int patience = KAFKA_TIMEOUT_MS;

	rd_kafka_poll(client->handle, 0);
	if (client->all_brokers_down)
		patience =
			client->last_error == RD_KAFKA_RESP_ERR__AUTHENTICATION ? 0 : ALL_DOWN_PATIENCE_MS;
	if (TimestampDifferenceExceeds(since, GetCurrentTimestamp(), patience))
		kafka_client_raise(client, RD_KAFKA_RESP_ERR__TIMED_OUT, NULL);
}

void
kafka_client_forget_failures(KafkaClient *client)
{
	rd_kafka_poll(client->handle, 0);
	client->all_brokers_down = false;
	client->last_error = RD_KAFKA_RESP_ERR_NO_ERROR;
}

/* A broker's words are in no known encoding. */
static const char *
printable(char *text)
{
	for (char *c = text; *c != '\0'; c++)
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	return text;
}

static void
raise_authentication_failure(KafkaClient *client)
{
	bool old_scram = rd_kafka_version() < FIRST_VERSION_WITH_SOUND_SCRAM &&
					 strstr(client->last_error_text, "SCRAM") != NULL;

	ereport(
		ERROR, errcode(ERRCODE_INVALID_PASSWORD),
		errmsg("authentication failed on server \"%s\"", client->server->name),
		errdetail_internal("%s", printable(client->last_error_text)),
		errhint("Check the password in the user mapping.%s",
				old_scram ? " SCRAM against Kafka 4 also needs librdkafka 2.6.1 or later." : ""));
}

static void
raise_unreachable(KafkaClient *client)
{
	const KafkaServer *server = client->server;

	if (client->last_error == RD_KAFKA_RESP_ERR__AUTHENTICATION)
		raise_authentication_failure(client);
	if (client->last_error == RD_KAFKA_RESP_ERR__SSL)
		ereport(
			ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
			errmsg("TLS failed on server \"%s\"", server->name),
			errdetail_internal("%s", printable(client->last_error_text)),
			errhint(
				"Check that \"ssl.ca.pem\" vouches for the broker's certificate, and that the broker trusts ours if it asks for one."));
	ereport(
		ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
		errmsg("no answer from the brokers of server \"%s\" at %s", server->name,
			   options_find(server->options, "brokers")),
		client->last_error ? errdetail_internal("%s", printable(client->last_error_text)) : 0,
		errhint("Check that they are up, and the options \"brokers\" and \"security.protocol\"."));
}

void
kafka_client_raise(KafkaClient *client, rd_kafka_resp_err_t error, const char *topic)
{
	const char *server = client->server->name;
	const char *subject = topic ? psprintf("topic \"%s\"", topic) : "the topics";

	rd_kafka_poll(client->handle, 0);
	switch (error)
	{
		case RD_KAFKA_RESP_ERR__TIMED_OUT:
		case RD_KAFKA_RESP_ERR__TIMED_OUT_QUEUE:
		case RD_KAFKA_RESP_ERR__TRANSPORT:
		case RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN:
			raise_unreachable(client);
			break;
		case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
		case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
			ereport(
				ERROR, errcode(ERRCODE_FDW_TABLE_NOT_FOUND),
				errmsg("%s does not exist on server \"%s\"", topic ? subject : "a topic", server),
				errhint("Create the topic, or correct the topic table's option \"topic\"."));
			break;
		case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("not authorized to read %s on server \"%s\"", subject, server),
					options_find(client->server->options, "connection_string")
						? errhint("Check the user mapping's connection_string.")
						: errhint("Grant the Kafka user Describe and Read on the topic."));
			break;
		default:
			ereport(ERROR, errcode(ERRCODE_FDW_ERROR),
					errmsg("could not read %s on server \"%s\"", subject, server),
					errdetail_internal("%s", rd_kafka_err2str(error)),
					errhint("Check the health of the Kafka cluster."));
	}
}
