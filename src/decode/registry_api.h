/*
 * Questions to a schema registry, in Confluent's REST API.  Nothing is remembered here.
 */
#ifndef EVENT_INGEST_REGISTRY_API_H
#define EVENT_INGEST_REGISTRY_API_H

#include "decode/http.h"

#define SCHEMA_NUMBER_BYTES 4
#define SCHEMA_GUID_BYTES 16

/* As in a message: a big-endian number, or a GUID.  The unused bytes are zero. */
typedef struct SchemaId
{
	uint8 len;
	uint8 bytes[SCHEMA_GUID_BYTES];
} SchemaId;

typedef struct RegistryApi
{
	const char *server; /* its name, for errors */
	HttpClient *client;
} RegistryApi;

typedef struct SchemaSource
{
	const char *format; /* "AVRO", "JSON", "PROTOBUF" */
	List *texts;		/* of Avro only: what it refers to, each before its users, then itself */
} SchemaSource;

extern char *registry_api_show_id(const SchemaId *id);

/*
 * False only if the registry itself says that it has no such schema.  Any other failure raises an
 * error of class 08, which is no message's fault.
 */
extern bool registry_api_get_schema(const RegistryApi *api, const SchemaId *id,
									SchemaSource *source);

#endif
