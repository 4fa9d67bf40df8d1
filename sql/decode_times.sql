\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/decode.sql
\set ECHO all
SET LOCAL TimeZone = 'Europe/Berlin';
SELECT try_as('timestamptz', '"2027-01-02T03:04:05Z"', '"2027-01-02 03:04:05+02:00"',
              '"2027-01-02T03:04:05-0230"', '"2027-01-02t03:04:05+02"', '"2027-01-02T03:04:05"',
              '"2027-07-02T03:04:05,5z"', '"2027-01-02T03:04:05.123456789Z"',
              '"2027-12-31T23:59:59.9999999Z"', '"2027-01-02"', '"2027-01-02T03:04Z"',
              '"20270102T030405Z"', '"2027/01/02 03:04:05"', '"2027-01-02 03:04:05 UTC"',
              '"2027-01-02 03:04:05 +0200"', '"2027-01-02T03:04:05+02:00[Europe/Athens]"',
              '"2016-12-31T23:59:60Z"', '"Sat, 02 Jan 2027 03:04:05 GMT"', '"January 2, 2027 3:04 PM"',
              '"02-Jan-2027"', '"Sat Jan 02 2027 03:04:05 GMT+0200 (Eastern European Standard Time)"',
              '"2027-01-02 03:04:05 UTC+2"', '"2027-01-02 03:04:05 America/New_York"', '"infinity"');
SELECT try_as('timestamptz', '"01/02/2027"', '"13.02.2027"', '"27-01-02"', '"2 Jan 27"', '"now"',
              '"today"', '"2027-01-02 today"', '"epoch"', '""', 'true', '1798761600000', '"1798761600"',
              '20270102', '"2027-02-29"', '"2027-01-02T25:00:00Z"', '"2027-01-02T03:04:05 (EST)"');

-- A zone is converted, never stripped; a time without one is kept even where clocks skip it.
SELECT try_as('timestamp', '"2027-01-02T23:30:00Z"', '"2027-01-02T23:30:00"', '"2 Jan 2027 23:30 -0100"',
              '"2027-03-28T02:30:00"', '"28 March 2027 02:30"');
SELECT try_as('date', '"2027-01-02"', '"2027-01-02T23:30:00Z"', '"2027-01-02T23:59:59.9999999"',
              '"20270102"', '"Jan 2, 2027"', '"1969-12-31T12:00:00"', '20820');
SELECT try_as('timestamptz(0)', '"2027-01-02T03:04:05.6Z"');

-- As Go and Java print them, and what PostgreSQL's parser would take for something else.
SELECT try_as('timestamptz', '"2027-01-02 03:04:05.5 +0800 CST"', '"2027-01-02 03:04:05 +0300 +03"',
              '"2027-01-02 03:04:05 +0000 UTC m=+0.000123"', '"Jan 2, 2027, 3:04:05\u202fPM"',
              '"Sat Jan 02 03:04:05 +0000 2027"', '"0044-03-15 12:00:00 +0000 BC"',
              '"2027-01-02 03:04:05 Etc/GMT+2"', '"02/Jan/2027:03:04:05 -0100"');
SELECT try_as('timestamptz', '"2027-01-02 03:04:05 +0300 +04"', '"2027-01-02T03:04.5"',
              '"2027-01-02 03:04:05 UT+2"', '"2027-01-02 03:04:05 UTC2"', '"2027-01-02 03:04:05 XYZ3"');
SELECT try_as('date', '"Jan 2 2027 23:59:59.9999999"');

SELECT try_as('time', '"13:04:05.5"', '"1:04 PM"', '"24:00"', '123456', '"now"', '"03:04.5"',
              '"13:04:05+02:00"', '"13:04:05Z"', '"25:00"');
SELECT try_as('timetz', '"13:04:05Z"', '"13:04:05 GMT+2"', '"now"');
SELECT try_as('interval', '"1.02:03:04.5"', '"-1.02:03:04"', '"02:03:04.5"', '"1.5 days"', '"1h30m"',
              '1500', '"1500"');
SELECT try_as($$interval OPTIONS (format 'epoch_ms')$$, '1500');

SELECT try_as($$timestamptz OPTIONS (format 'epoch_s')$$, '1798761600', '"1798761600.25"', '-1.5',
              '1.7987616e9', '0.0000005', '1798761600000000', '1e999', '"2027-01-02"');
SELECT try_as($$timestamptz OPTIONS (format 'epoch_ms')$$, '1798761600123', '-1');
SELECT try_as($$timestamp OPTIONS (format 'epoch_us')$$, '1798761600123456', '-9223372036854775808');
SELECT try_as($$timestamptz OPTIONS (format 'epoch_ns')$$, '1798761600123456789', '99999999999999999999');
SELECT try_as($$date OPTIONS (format 'epoch_days')$$, '20820', '-1', '"0.5"', '1e9');
SELECT try_as($$timestamp OPTIONS (format 'epoch_days')$$, '20820.25', '0.00000000001');
SELECT try_as($$date[] OPTIONS (format 'epoch_s')$$, '[0, 1798761599]');
SELECT try_as($$timestamptz OPTIONS (format 'DD/MM/YYYY HH24:MI')$$, '"01/02/2027 13:04"',
              '"1/2/2027 3:04"', '"01/02/27 13:04"', '"01/02/2027 13:04 PST"', '"01/02/2027"',
              '"30/02/2027 13:04"');
SELECT try_as($$timestamp OPTIONS (format 'YYYY.MM.DD"T"HH24 TZH')$$, '"2027.01.02T10 -05"');
SELECT try_as($$date OPTIONS (format 'YYYYMMDD')$$, '20270102');

SET LOCAL DateStyle = 'ISO, DMY';
SELECT try_as('date', '"2027-1-2"', '"2027/01/02"', '"01/02/2027"');
ROLLBACK;
