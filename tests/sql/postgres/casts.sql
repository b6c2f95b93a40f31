SELECT 2.5::INT
----
3

SELECT (-2.5)::INT
----
-3

SELECT 2.5::FLOAT8::INT
----
2

SELECT 3.5::FLOAT8::INT
----
4

SELECT '2.5'::INT
----
error: cannot convert '2.5' to INTEGER

SELECT '1e3'::INT
----
error: cannot convert '1e3' to INTEGER

SELECT ' 7 '::INT
----
7

SELECT '+7'::INT
----
7

SELECT ''::INT
----
error: cannot convert '' to INTEGER

SELECT 'fifty'::INT
----
error: cannot convert 'fifty' to INTEGER

SELECT '1,000'::INT
----
error: cannot convert '1,000' to INTEGER

SELECT '1_000'::INT
----
error: cannot convert '1_000' to INTEGER

SELECT '0x1F'::INT
----
error: cannot convert '0x1F' to INTEGER

SELECT 3000000000::INT
----
error: overflow: cannot convert 3000000000 to INTEGER

SELECT 40000::SMALLINT
----
error: overflow: cannot convert 40000 to SMALLINT

SELECT 1e30::BIGINT
----
error: overflow: cannot convert 1000000000000000000000000000000 to BIGINT

SELECT 'nan'::FLOAT8::INT
----
error: overflow: cannot convert NaN to INTEGER

SELECT '9223372036854775808'::BIGINT
----
error: cannot convert '9223372036854775808' to BIGINT

SELECT '-9223372036854775808'::BIGINT
----
-9223372036854775808

SELECT 1.005::FLOAT8::DECIMAL(10,2)
----
1.01

SELECT 2.675::FLOAT8::DECIMAL(10,2)
----
2.68

SELECT 0.125::FLOAT8::DECIMAL(10,2)
----
0.13

SELECT 1.005::DECIMAL(10,2)
----
1.01

SELECT '-1.005'::DECIMAL(10,2)
----
-1.01

SELECT 999.995::DECIMAL(5,2)
----
error: overflow: cannot convert 999.995 to DECIMAL(5,2)

SELECT 1000::DECIMAL(5,2)
----
error: overflow: cannot convert 1000 to DECIMAL(5,2)

SELECT '1e2'::DECIMAL(5,1)
----
100.0

SELECT '.5'::DECIMAL(5,1)
----
0.5

SELECT '5.'::DECIMAL(5,1)
----
5.0

SELECT 12.5::DECIMAL(5)
----
13

SELECT 7::NUMERIC
----
7

SELECT 1.50::NUMERIC
----
1.50

SELECT 1.1::REAL::DECIMAL(12,8)
----
1.10000000

SELECT (0.25::FLOAT8::NUMERIC)::TEXT
----
0.25

SELECT 1e15::FLOAT8::TEXT
----
1e+15

SELECT 1e16::FLOAT8::TEXT
----
1e+16

SELECT 1e14::FLOAT8::TEXT
----
100000000000000

SELECT 0.0001::FLOAT8::TEXT
----
0.0001

SELECT 0.00001::FLOAT8::TEXT
----
1e-05

SELECT 1.5e300::FLOAT8::TEXT
----
1.5e+300

SELECT 1234567::REAL::TEXT
----
1.234567e+06

SELECT 0.1::REAL::TEXT
----
0.1

SELECT 0.1::REAL::FLOAT8::TEXT
----
0.10000000149011612

SELECT '-inf'::FLOAT8::TEXT
----
-Infinity

SELECT 'NaN'::FLOAT8::TEXT
----
NaN

SELECT '1e999'::FLOAT8
----
error: cannot convert '1e999' to DOUBLE

SELECT 1e100::FLOAT8::REAL
----
error: overflow: cannot convert 1e+100 to FLOAT

SELECT (-0.5)::TEXT
----
-0.5

SELECT .5::TEXT
----
0.5

SELECT 1e3
----
1000

SELECT 1.5e-3
----
0.0015

SELECT 0.50::DECIMAL(2,2)::TEXT
----
0.50

SELECT 'yes'::BOOLEAN
----
t

SELECT 'N'::BOOLEAN
----
f

SELECT 'on'::BOOLEAN
----
t

SELECT ' true'::BOOLEAN
----
t

SELECT 'maybe'::BOOLEAN
----
error: cannot convert 'maybe' to BOOLEAN

SELECT 2::BOOLEAN
----
t

SELECT 0.5::BOOLEAN
----
error: cannot cast DECIMAL(2,1) to BOOLEAN

SELECT TRUE::TEXT
----
true

SELECT TRUE::FLOAT8
----
error: cannot cast BOOLEAN to DOUBLE

SELECT FALSE::DECIMAL(3,1)
----
error: cannot cast BOOLEAN to DECIMAL(3,1)

SELECT '2024-3-9'::DATE
----
2024-03-09

SELECT '2024/03/09'::DATE
----
2024-03-09

SELECT '20240309'::DATE
----
2024-03-09

SELECT '03/09/2024'::DATE
----
2024-03-09

SELECT 'March 9, 2024'::DATE
----
2024-03-09

SELECT '9 Mar 2024'::DATE
----
2024-03-09

SELECT '09-MAR-24'::DATE
----
2024-03-09

SELECT '2024-02-30'::DATE
----
error: cannot convert '2024-02-30' to DATE

SELECT '2024-03-09T10:11:12Z'::DATE
----
2024-03-09

SELECT '2024-03-09 23:00:00-05'::DATE
----
2024-03-09

SELECT '2024-03'::DATE
----
error: cannot convert '2024-03' to DATE

SELECT ' 2024-03-09 '::DATE
----
2024-03-09

SELECT '2024.03.09'::DATE
----
2024-03-09

SELECT 'infinity'::DATE
----
infinity

SELECT '-infinity'::TIMESTAMP
----
-infinity

SELECT 'epoch'::TIMESTAMP
----
1970-01-01 00:00:00

SELECT '0001-01-01'::DATE
----
0001-01-01

SELECT '12345-01-01'::DATE
----
12345-01-01

SELECT 20240309::DATE
----
error: cannot cast INTEGER to DATE

SELECT '2024-03-09x'::DATE
----
error: cannot convert '2024-03-09x' to DATE

SELECT 'infinity'::DATE > DATE '9999-12-31'
----
t

SELECT '2024-03-09T10:11:12'::TIMESTAMP
----
2024-03-09 10:11:12

SELECT '2024-03-09 10:11'::TIMESTAMP
----
2024-03-09 10:11:00

SELECT '2024-03-09 10'::TIMESTAMP
----
error: cannot convert '2024-03-09 10' to TIMESTAMP

SELECT '2024-03-09 10:11:12.1234567'::TIMESTAMP
----
2024-03-09 10:11:12.123457

SELECT '2024-03-09 10:11:12.120'::TIMESTAMP
----
2024-03-09 10:11:12.12

SELECT '2024-03-09 10:11:12+02'::TIMESTAMP
----
2024-03-09 10:11:12

SELECT '2024-03-09 10:11:12+02:30'::TIMESTAMPTZ
----
2024-03-09 07:41:12+00

SELECT '2024-03-09 10:11:12-0800'::TIMESTAMPTZ
----
2024-03-09 18:11:12+00

SELECT '2024-03-09T10:11:12.5Z'::TIMESTAMPTZ
----
2024-03-09 10:11:12.5+00

SELECT '2024-07-09 10:11:12 America/New_York'::TIMESTAMPTZ
----
2024-07-09 14:11:12+00

SELECT '2024-03-09 10:11:12 UTC'::TIMESTAMP
----
2024-03-09 10:11:12

SELECT '2024-03-09 24:00:00'::TIMESTAMP
----
2024-03-10 00:00:00

SELECT '2024-03-09 25:00:00'::TIMESTAMP
----
error: cannot convert '2024-03-09 25:00:00' to TIMESTAMP

SELECT '2024-03-09 1:02:03 PM'::TIMESTAMP
----
2024-03-09 13:02:03

SELECT '2024-03-09'::TIMESTAMPTZ
----
2024-03-09 00:00:00+00

SELECT '1969-12-31 23:59:59.5'::TIMESTAMP::DATE
----
1969-12-31

SELECT '2024-03-09 10:11:12.678'::TIMESTAMP(0)
----
2024-03-09 10:11:13

SELECT '2024-03-09 10:11:12.6789'::TIMESTAMP(3)
----
2024-03-09 10:11:12.679

SELECT TIMESTAMP WITH TIME ZONE '2024-03-09 10:11:12+01'
----
2024-03-09 09:11:12+00

SELECT '2024-03-09 10:11:12'::TIMESTAMP WITHOUT TIME ZONE::TIME
----
10:11:12

SELECT '10:30'::TIME
----
10:30:00

SELECT '7:05:09.25'::TIME
----
07:05:09.25

SELECT '24:00:00'::TIME
----
24:00:00

SELECT '10:61:00'::TIME
----
error: cannot convert '10:61:00' to TIME

SELECT '2024-03-09 10:11:12'::TIME
----
10:11:12

SELECT DATE '2024-03-09'::TIME
----
error: cannot cast DATE to TIME

SELECT DATE '2024-03-09'::INT
----
error: cannot cast DATE to INTEGER

SELECT INTERVAL '1 year 2 months 3 days 04:05:06.5'
----
1 year 2 mons 3 days 04:05:06.5

SELECT INTERVAL '90 minutes'
----
01:30:00

SELECT INTERVAL '36 hours'
----
36:00:00

SELECT INTERVAL '1.5 days'
----
1 day 12:00:00

SELECT INTERVAL '1.5 months'
----
1 mon 15 days

SELECT INTERVAL '1.5 years'
----
1 year 6 mons

SELECT INTERVAL '2 weeks'
----
14 days

SELECT INTERVAL '1.5 weeks'
----
10 days 12:00:00

SELECT INTERVAL '-1 day'
----
-1 days

SELECT INTERVAL '-1 day 2 hours'
----
-1 days +02:00:00

SELECT INTERVAL '1 day ago'
----
-1 days

SELECT INTERVAL '0 days'
----
00:00:00

SELECT INTERVAL '14 months'
----
1 year 2 mons

SELECT INTERVAL '1h 30m'
----
01:30:00

SELECT INTERVAL '5'
----
00:00:05

SELECT INTERVAL '01:30'
----
01:30:00

SELECT INTERVAL '-01:30:00'
----
-01:30:00

SELECT INTERVAL 'P1Y2M3DT4H5M'
----
1 year 2 mons 3 days 04:05:00

SELECT INTERVAL '3' DAY
----
3 days

SELECT INTERVAL '1.5' SECOND
----
00:00:01.5

SELECT INTERVAL '1.5' HOUR
----
01:00:00

SELECT INTERVAL '250 ms'
----
00:00:00.25

SELECT INTERVAL 'soon'
----
error: cannot convert 'soon' to INTERVAL

SELECT '3 days'::INTERVAL
----
3 days

SELECT (3 || ' days')::INTERVAL
----
3 days

SELECT INTERVAL '1-2'
----
1 year 2 mons

SELECT INTERVAL '1 day' DAY
----
1 day

SELECT 'abc'::CHAR(2)
----
ab

SELECT 'abc'::CHAR
----
a

SELECT 12345::VARCHAR(3)
----
123

SELECT 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::UUID
----
a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11

SELECT 'nope'::UUID
----
error: cannot convert 'nope' to UUID

SELECT 'a b'::BYTEA
----
\x612062

SELECT '\x41'::BYTEA
----
\x41

SELECT NULL::INT
----
NULL

SELECT NULL::TEXT IS NULL
----
t

SELECT 1::NOSUCH
----
error: the type NOSUCH is not supported

SELECT ARRAY[1.5, 2.5]::INT[]
----
{2,3}

SELECT ARRAY['1', '2']::INT[]
----
{1,2}

SELECT ARRAY['a b', 'c,d', '', NULL, 'null', 'it''s', 'x"y']::TEXT
----
{"a b","c,d","",NULL,"null",it's,"x\"y"}

SELECT ARRAY[DATE '2024-01-01']
----
{2024-01-01}

SELECT ARRAY[TIMESTAMP '2024-01-01 01:02:03']
----
{"2024-01-01 01:02:03"}

SELECT ARRAY[TRUE, NULL]
----
{t,NULL}

SELECT ARRAY[[1, 2], [3, 4]]
----
{{1,2},{3,4}}

SELECT ROW(1, 'a b', NULL)
----
(1,"a b",)

SELECT (1, 2)
----
(1,2)

SELECT '{1,2,NULL}'::INT[]
----
{1,2,NULL}

SELECT '{a,"b,c"}'::TEXT[]
----
{a,"b,c"}

SELECT '{}'::INT[]
----
{}

SELECT ARRAY[]::TEXT[]
----
{}

SELECT '10:00'::TIME::INTERVAL
----
10:00:00

SELECT INTERVAL '26 hours'::TIME
----
02:00:00

SELECT E'a\tb'
----
a	b

SELECT $$it's$$
----
it's

SELECT 'x'::NUMERIC
----
error: cannot convert 'x' to DECIMAL(38,18)

SELECT int '5'
----
5

SELECT 'ab'::CHAR(4) || '|'
----
ab|

SELECT 'ab '::CHAR(4) = 'ab'::CHAR(3)
----
t

SELECT pg_typeof(1 / 2)
----
integer

SELECT pg_typeof(1.0 / 2)
----
numeric

SELECT pg_typeof(sum(1))
----
bigint

SELECT pg_typeof(sum(1::BIGINT))
----
numeric

SELECT pg_typeof(avg(1))
----
numeric

SELECT pg_typeof(sum(1::REAL))
----
real

SELECT pg_typeof(1::REAL * 2)
----
double precision

SELECT pg_typeof(1::SMALLINT + 1)
----
integer

SELECT pg_typeof(length('a'))
----
integer

SELECT pg_typeof(round(1))
----
double precision

SELECT pg_typeof(floor(1.5))
----
numeric

SELECT pg_typeof(2 ^ 2)
----
double precision

SELECT pg_typeof(2.0 ^ 2)
----
numeric

SELECT pg_typeof(extract(year FROM now()))
----
numeric

SELECT pg_typeof(date_part('year', now()))
----
double precision

SELECT pg_typeof(DATE '2024-01-01' + INTERVAL '1 day')
----
timestamp without time zone

SELECT pg_typeof(current_date - current_date)
----
integer

SELECT pg_typeof(stddev(1))
----
numeric

SELECT pg_typeof(ARRAY[1, 2.5])
----
numeric[]
