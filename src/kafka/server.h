/*
 * How a role reaches a cluster: the options of a foreign server and of its user mapping.
 */
#ifndef EVENT_INGEST_KAFKA_SERVER_H
#define EVENT_INGEST_KAFKA_SERVER_H

#include "nodes/pg_list.h"

typedef struct KafkaServer
{
	char *name;
	List *options;	  /* all of them as DefElems, secrets included */
	List *properties; /* what they mean to librdkafka */
} KafkaServer;

/* The options of a server or of a user mapping, as catalog says, as C strings. */
extern List *kafka_server_option_names(Oid catalog);

/* Checks the values of such options. */
extern void kafka_server_validate(List *options, Oid catalog);

/* Raises unless user has USAGE on the server. */
extern KafkaServer *kafka_server_load(Oid server, Oid user);

extern bool kafka_server_uses_sasl(const KafkaServer *server);

/* Raises if the server wants SASL and its options do not say how. */
extern void kafka_server_check_credentials(const KafkaServer *server);

#endif
