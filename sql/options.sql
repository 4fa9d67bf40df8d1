-- The options of servers, user mappings and topic tables. Nothing here connects.
\set SHOW_CONTEXT never

-- Servers.
CREATE SERVER s FOREIGN DATA WRAPPER event_ingest;
CREATE SERVER s FOREIGN DATA WRAPPER event_ingest OPTIONS ("bootstrap.servers" 'localhost:9092');
CREATE SERVER s FOREIGN DATA WRAPPER event_ingest OPTIONS (broker 'localhost:9092');
CREATE SERVER s FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers 'a:9092, b:9092', "client.id" 'me');
ALTER SERVER s OPTIONS (SET brokers 'a:9092,');
ALTER SERVER s OPTIONS (SET brokers 'Endpoint=sb://a/;SharedAccessKey=secret');
ALTER SERVER s OPTIONS (SET brokers 'SASL_SSL://a:9092');
ALTER SERVER s OPTIONS (DROP brokers);
ALTER SERVER s OPTIONS (security_protocol 'SSL');
ALTER SERVER s OPTIONS ("security.protocol" 'TLS');
ALTER SERVER s OPTIONS ("fetch.max.bytes" 'lots');
ALTER SERVER s OPTIONS (schema_registry 'registry:8081');
ALTER SERVER s OPTIONS (schema_registry 'https://me:secret@registry');
ALTER SERVER s OPTIONS (topic 'a');
ALTER SERVER s OPTIONS ("sasl.password" 'secret');
ALTER SERVER s OPTIONS (password 'secret');
ALTER FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers 'a:9092');

-- User mappings.
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (user 'me');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (sasl_password 'secret');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS ("sasl.mechanism" 'PLAIN');
CREATE USER MAPPING FOR PUBLIC SERVER s OPTIONS (connection_string 'secret', "sasl.username" 'me');

-- Tables and columns.
CREATE FOREIGN TABLE t (n int) SERVER s;
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic 'a', topic_pattern 'a.*');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topics 'a');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic 'logs-*');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic 'a,,b');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic_pattern '*logs');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic_pattern 'a)|(b');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic 'a', brokers 'a:9092');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic 'a', path '$.n');
CREATE FOREIGN TABLE t (n int) SERVER s OPTIONS (topic 'a', nothing_like_it 'x');
CREATE FOREIGN TABLE t (n int OPTIONS (meta_data 'offset')) SERVER s OPTIONS (topic 'a');
CREATE FOREIGN TABLE t (n int OPTIONS (rows '$[*]')) SERVER s OPTIONS (topic 'a');

CREATE FOREIGN TABLE t (
    n int,
    part int OPTIONS (metadata 'partition'),
    off bigint OPTIONS (metadata 'offset'),
    at timestamptz OPTIONS (metadata 'timestamp')
) SERVER s OPTIONS (topic 'a, b');
EXPLAIN (COSTS OFF) SELECT * FROM t WHERE n = 1;
EXPLAIN (COSTS OFF) SELECT * FROM t WHERE off > 1 AND off < 9 AND part = 2 AND at > now();
ALTER FOREIGN TABLE t OPTIONS (DROP topic, topic_pattern 'logs-.*');
EXPLAIN (COSTS OFF) SELECT * FROM t;
INSERT INTO t VALUES (1);

-- Imports.
IMPORT FOREIGN SCHEMA orders FROM SERVER s INTO public;
IMPORT FOREIGN SCHEMA kafka FROM SERVER s INTO public OPTIONS (format 'avro');
IMPORT FOREIGN SCHEMA kafka FROM SERVER s INTO public OPTIONS (sample_size '0');
IMPORT FOREIGN SCHEMA kafka FROM SERVER s INTO public OPTIONS (topic_pattern '*logs');

-- These mechanisms run a command, or reach out with the host's identity.
ALTER SERVER s OPTIONS ("sasl.mechanism" 'GSSAPI');
ALTER SERVER s OPTIONS ("sasl.mechanisms" 'OAUTHBEARER');

-- What loads code, runs a command, prints secrets or breaks the guarantee is for nobody, and what
-- reads a file is for superusers.
CREATE ROLE regress_server_owner;
GRANT USAGE ON FOREIGN DATA WRAPPER event_ingest TO regress_server_owner;
CREATE SERVER empty FOREIGN DATA WRAPPER event_ingest OPTIONS (brokers 'a:9092');
CREATE USER MAPPING FOR regress_server_owner SERVER empty;
ALTER SERVER empty OWNER TO regress_server_owner;

CREATE FUNCTION takes(who text, object text, option text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('role', who, true);
    EXECUTE format('ALTER %s empty OPTIONS (%I ''x'')', object, option);
    RAISE division_by_zero;
EXCEPTION
    WHEN division_by_zero THEN RETURN true;
    WHEN fdw_invalid_option_name OR insufficient_privilege THEN RETURN false;
END $$;

SELECT option,
       bool_or(takes('none', object, option)) AS superuser,
       bool_or(takes('regress_server_owner', object, option)) AS owner
FROM unnest('{plugin.library.paths, ssl.engine.location, ssl.engine.id, ssl.providers,
              sasl.kerberos.kinit.cmd, sasl.kerberos.keytab, sasl.oauthbearer.token.endpoint.url,
              ssl.keystore.location, debug, auto.offset.reset, isolation.level, check.crcs,
              group.id, ssl.ca.location, ssl.crl.location, ssl.certificate.location,
              ssl.key.location, ssl.ca.pem, ssl.key.pem}'::text[]) option,
     unnest('{SERVER, USER MAPPING FOR regress_server_owner SERVER}'::text[]) object
GROUP BY 1 ORDER BY 1;

SET ROLE regress_server_owner;
ALTER SERVER empty OPTIONS ("ssl.ca.location" 'ca.pem');
RESET ROLE;

DROP FUNCTION takes;
DROP FOREIGN TABLE t;
DROP SERVER s;
DROP OWNED BY regress_server_owner CASCADE;
DROP ROLE regress_server_owner;
