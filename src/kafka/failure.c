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

/* OpenSSL's X509_V_ERR codes, which are part of its ABI. */
#define CERTIFICATE_NOT_YET_VALID 9
#define CERTIFICATE_EXPIRED 10
#define CERTIFICATE_FOR_OTHER_HOST 62
#define CERTIFICATE_FOR_OTHER_IP 64

/* librdkafka has few codes and many causes, which only its words tell apart. */
static bool
last_error_says(const KafkaClient *client, const char *words)
{
	return client->last_error && strstr(client->last_error_text, words) != NULL;
}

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
kafka_client_note_answer(KafkaClient *client)
{
	rd_kafka_poll(client->handle, 0);
	client->all_brokers_down = false;
	client->has_answered = true;
}

void
kafka_client_forget_failures(KafkaClient *client)
{
	rd_kafka_poll(client->handle, 0);
	client->all_brokers_down = false;
	client->last_error = RD_KAFKA_RESP_ERR_NO_ERROR;
	pg_atomic_write_u32(&client->certificate_fault, 0);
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

static const char *
authentication_remedy(const KafkaClient *client)
{
	if (last_error_says(client, "mechanism handshake failed"))
		return "Check that the listener uses SASL, and offers the server's \"sasl.mechanism\".";
	if (options_find(client->server->options, "connection_string"))
		return "Check the user mapping's connection_string.";
	if (rd_kafka_version() < FIRST_VERSION_WITH_SOUND_SCRAM && last_error_says(client, "SCRAM"))
		return "Check the password in the user mapping. SCRAM against Kafka 4 also needs librdkafka 2.6.1 or later.";
	return "Check the password in the user mapping.";
}

static void
raise_tls_failure(KafkaClient *client)
{
	uint32 fault = pg_atomic_read_u32(&client->certificate_fault);
	const char *cause = "the handshake failed";
	const char *remedy = "Check that the listener uses TLS, and the option \"security.protocol\".";

	if (fault == CERTIFICATE_FOR_OTHER_HOST || fault == CERTIFICATE_FOR_OTHER_IP)
	{
		cause = "the broker's certificate is for another address";
		remedy =
			"Have the option \"brokers\" and the advertised listeners use a name that is in it.";
	}
	else if (fault == CERTIFICATE_EXPIRED || fault == CERTIFICATE_NOT_YET_VALID)
	{
		cause = "the broker's certificate has expired, or is not yet valid";
		remedy = "Renew it, or correct this host's clock.";
	}
	else if (fault != 0)
	{
		cause = "the broker's certificate is not trusted";
		remedy = "Give its authority's certificate in the server's option \"ssl.ca.pem\".";
	}
	else if (last_error_says(client, "alert") &&
			 (last_error_says(client, "certificate") || last_error_says(client, "unknown ca")))
	{
		cause = "the broker wants a client certificate that it trusts";
		remedy = "Give one in the user mapping, as \"ssl.certificate.pem\" and \"ssl.key.pem\".";
	}
	ereport(ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
			errmsg("TLS failed on server \"%s\": %s", client->server->name, cause),
			errdetail_internal("%s", printable(client->last_error_text)), errhint("%s", remedy));
}

/* Recent releases of librdkafka do not count it as an error when a broker hangs up. */
static int
errdetail_silence(KafkaClient *client)
{
	if (client->last_error)
		return errdetail_internal("%s", printable(client->last_error_text));
	return client->all_brokers_down ? errdetail("Disconnected, with no reason given.") : 0;
}

static const char *
unreachable_remedy(const KafkaClient *client)
{
	const KafkaServer *server = client->server;

	if (client->has_answered)
		return "Check that they are up, and that this host can reach the addresses that they advertise.";
	if (options_find(server->properties, "sasl.password") && !kafka_server_uses_sasl(server))
		return "Check that they are up, and the options \"brokers\" and \"security.protocol\". The password is used only if that is SASL_SSL or SASL_PLAINTEXT.";
	return "Check that they are up, and the options \"brokers\" and \"security.protocol\".";
}

static void
raise_unreachable(KafkaClient *client)
{
	const KafkaServer *server = client->server;

	if (client->last_error == RD_KAFKA_RESP_ERR__AUTHENTICATION)
		ereport(ERROR, errcode(ERRCODE_INVALID_PASSWORD),
				errmsg("authentication failed on server \"%s\"", server->name),
				errdetail_internal("%s", printable(client->last_error_text)),
				errhint("%s", authentication_remedy(client)));
	if (client->last_error == RD_KAFKA_RESP_ERR__SSL ||
		last_error_says(client, "SSL handshake failed"))
		raise_tls_failure(client);
	ereport(ERROR, errcode(ERRCODE_FDW_UNABLE_TO_ESTABLISH_CONNECTION),
			errmsg("no answer from the brokers of server \"%s\" at %s", server->name,
				   options_find(server->options, "brokers")),
			errdetail_silence(client), errhint("%s", unreachable_remedy(client)));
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
