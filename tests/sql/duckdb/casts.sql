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
3

SELECT '1e3'::INT
----
1000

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
1000

SELECT '0x1F'::INT
----
31

SELECT 3000000000::INT
----
error: overflow: cannot convert 3000000000 to INTEGER

SELECT 40000::SMALLINT
----
error: overflow: cannot convert 40000 to SMALLINT

SELECT 1e30::BIGINT
----
error: overflow: cannot convert 1e+30 to BIGINT

SELECT 'nan'::FLOAT8::INT
----
error: overflow: cannot convert nan to INTEGER

SELECT '9223372036854775808'::BIGINT
----
error: cannot convert '9223372036854775808' to BIGINT

SELECT '-9223372036854775808'::BIGINT
----
-9223372036854775808

SELECT 1.005::FLOAT8::DECIMAL(10,2)
----
1.00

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
7.000

SELECT 1.50::NUMERIC
----
1.500

SELECT (0.25::FLOAT8::NUMERIC)::TEXT
----
0.250

SELECT 1e15::FLOAT8::TEXT
----
1000000000000000.0

SELECT 1e16::FLOAT8::TEXT
----
1e+16

SELECT 1e14::FLOAT8::TEXT
----
100000000000000.0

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
1234567.0

SELECT 0.1::REAL::TEXT
----
0.1

SELECT 0.1::REAL::FLOAT8::TEXT
----
0.10000000149011612

SELECT '-inf'::FLOAT8::TEXT
----
-inf

SELECT 'NaN'::FLOAT8::TEXT
----
nan

SELECT '1e999'::FLOAT8
----
inf

SELECT 1e100::FLOAT8::REAL
----
error: overflow: cannot convert 1e+100 to FLOAT

SELECT (-0.5)::TEXT
----
-0.5

SELECT .5::TEXT
----
.5

SELECT 1e3
----
1000.0

SELECT 1.5e-3
----
0.0015

SELECT 0.50::DECIMAL(2,2)::TEXT
----
.50

SELECT 'yes'::BOOLEAN
----
true

SELECT 'N'::BOOLEAN
----
false

SELECT 'on'::BOOLEAN
----
error: cannot convert 'on' to BOOLEAN

SELECT ' true'::BOOLEAN
----
error: cannot convert ' true' to BOOLEAN

SELECT 'maybe'::BOOLEAN
----
error: cannot convert 'maybe' to BOOLEAN

SELECT 2::BOOLEAN
----
true

SELECT 0.5::BOOLEAN
----
true

SELECT TRUE::TEXT
----
true

SELECT TRUE::FLOAT8
----
1.0

SELECT FALSE::DECIMAL(3,1)
----
0.0

SELECT '2024-3-9'::DATE
----
2024-03-09

SELECT '2024/03/09'::DATE
----
2024-03-09

SELECT '20240309'::DATE
----
error: cannot convert '20240309' to DATE

SELECT '03/09/2024'::DATE
----
error: cannot convert '03/09/2024' to DATE

SELECT 'March 9, 2024'::DATE
----
error: cannot convert 'March 9, 2024' to DATE

SELECT '9 Mar 2024'::DATE
----
error: cannot convert '9 Mar 2024' to DATE

SELECT '09-MAR-24'::DATE
----
error: cannot convert '09-MAR-24' to DATE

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
error: cannot convert '2024.03.09' to DATE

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

SELECT 'infinity'::DATE > DATE '9999-12-31'
----
true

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
2024-03-09 10:11:12.123456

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
error: cannot convert '2024-03-09 1:02:03 PM' to TIMESTAMP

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
1 year 2 months 3 days 04:05:06.5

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
1 month 15 days

SELECT INTERVAL '1.5 years'
----
1 year 6 months

SELECT INTERVAL '2 weeks'
----
14 days

SELECT INTERVAL '1.5 weeks'
----
10 days 12:00:00

SELECT INTERVAL '-1 day'
----
-1 day

SELECT INTERVAL '-1 day 2 hours'
----
-1 day 02:00:00

SELECT INTERVAL '1 day ago'
----
-1 day

SELECT INTERVAL '0 days'
----
00:00:00

SELECT INTERVAL '14 months'
----
1 year 2 months

SELECT INTERVAL '1 quarter'
----
3 months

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
error: cannot convert 'P1Y2M3DT4H5M' to INTERVAL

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
error: cannot convert '1-2' to INTERVAL

SELECT INTERVAL '1 day' DAY
----
error: cannot convert '1 day' to DOUBLE

SELECT 'abc'::CHAR(2)
----
abc

SELECT 'abc'::CHAR
----
abc

SELECT 12345::VARCHAR(3)
----
12345

SELECT 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'::UUID
----
a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11

SELECT 'nope'::UUID
----
error: cannot convert 'nope' to UUID

SELECT 'a b'::BYTEA
----
a b

SELECT '\x41'::BYTEA
----
A

SELECT NULL::INT
----
NULL

SELECT NULL::TEXT IS NULL
----
true

SELECT 1::NOSUCH
----
error: the type NOSUCH is not supported

SELECT ARRAY[1.5, 2.5]::INT[]
----
[2, 3]

SELECT ARRAY['1', '2']::INT[]
----
[1, 2]

SELECT ARRAY['a b', 'c,d', '', NULL, 'null', 'it''s', 'x"y']::TEXT
----
[a b, 'c,d', '', NULL, 'null', 'it\'s', 'x"y']

SELECT ARRAY[DATE '2024-01-01']
----
[2024-01-01]

SELECT ARRAY[TIMESTAMP '2024-01-01 01:02:03']
----
['2024-01-01 01:02:03']

SELECT ARRAY[TRUE, NULL]
----
[true, NULL]

SELECT ARRAY[[1, 2], [3, 4]]
----
[[1, 2], [3, 4]]

SELECT ROW(1, 'a b', NULL)
----
(1, a b, NULL)

SELECT (1, 2)
----
(1, 2)

SELECT '[1, 2, NULL]'::INT[]
----
[1, 2, NULL]

SELECT '[a, "b,c", ''d'']'::TEXT[]
----
[a, 'b,c', d]

SELECT '[[1], [2, 3]]'::INT[][]
----
[[1], [2, 3]]

SELECT '[1, x]'::INT[]
----
error: cannot convert 'x' to INTEGER

SELECT TRY_CAST('[1, x]' AS INT[])
----
[1, NULL]

SELECT '{a: 1, b: x}'::STRUCT(a INT, b TEXT)
----
{'a': 1, 'b': x}

SELECT {'a': 1, 'b': 2}::STRUCT(b TEXT, a DOUBLE)
----
{'b': 2, 'a': 1.0}

SELECT (1, 'x')::STRUCT(a INT, b TEXT)
----
{'a': 1, 'b': x}

SELECT '{a=1, b=2}'::MAP(VARCHAR, INTEGER)
----
{a=1, b=2}

SELECT MAP {'a': 1}::MAP(VARCHAR, DOUBLE)
----
{a=1.0}

SELECT {'a': [1], 'b': {'c': 'x y', 'd': 'it''s'}}
----
{'a': [1], 'b': {'c': x y, 'd': 'it\'s'}}

SELECT ROW(1)
----
(1)

SELECT (-1)::UTINYINT
----
error: overflow: cannot convert -1 to UTINYINT

SELECT 255::UTINYINT
----
255

SELECT 4000000000::UINTEGER
----
4000000000

SELECT 18446744073709551615::UBIGINT
----
18446744073709551615

SELECT 12345678901234567890123
----
12345678901234567890123

SELECT '12'::HUGEINT
----
12

SELECT 1_000
----
1000

SELECT TRY_CAST('1.5x' AS DOUBLE)
----
NULL

SELECT TRY_CAST(300 AS TINYINT)
----
NULL

SELECT TRY_CAST('x' AS BOOLEAN)
----
NULL

SELECT TRY_CAST(1234.5 AS DECIMAL(3,1))
----
NULL

SELECT TRY_CAST('x' AS UUID)
----
NULL

SELECT TRY_CAST('x' AS JSON)
----
NULL

SELECT '\xAA''b'::BLOB
----
\xAA\x27b

SELECT E'a\tb'
----
a	b

SELECT typeof(1)
----
INTEGER

SELECT typeof(3000000000)
----
BIGINT

SELECT typeof(-2147483648)
----
BIGINT

SELECT typeof(1.50)
----
DECIMAL(3,2)

SELECT typeof(0.5)
----
DECIMAL(2,1)

SELECT typeof(1e3)
----
DOUBLE

SELECT typeof('a')
----
VARCHAR

SELECT typeof(NULL)
----
"NULL"

SELECT typeof([1, 2.5])
----
DECIMAL(11,1)[]

SELECT typeof(1::TINYINT + 1)
----
TINYINT

SELECT typeof(1::TINYINT + 300)
----
INTEGER

SELECT typeof(1::UINTEGER + 1::INT)
----
BIGINT

SELECT typeof(1::UBIGINT + 1::BIGINT)
----
HUGEINT

SELECT typeof(1.5 + 1)
----
DECIMAL(12,1)

SELECT typeof(1.5 * 2)
----
DECIMAL(12,1)

SELECT typeof(1.5 * 2::BIGINT)
----
DECIMAL(21,1)

SELECT typeof(1.25::DECIMAL(15,2) * 1.25::DECIMAL(15,2))
----
DECIMAL(18,4)

SELECT typeof(1::DECIMAL(18,3) + 1::DECIMAL(18,3))
----
DECIMAL(18,3)

SELECT typeof(1::DECIMAL(18,0) + 1::DECIMAL(18,5))
----
DECIMAL(18,5)

SELECT typeof(1::DECIMAL(20,2) * 1::DECIMAL(20,2))
----
DECIMAL(38,4)

SELECT typeof(1::HUGEINT * 1.5)
----
DECIMAL(38,1)

SELECT typeof(1::HUGEINT + 1)
----
HUGEINT

SELECT typeof(1.5::FLOAT + 1)
----
FLOAT

SELECT typeof(1.5::FLOAT / 2)
----
FLOAT

SELECT typeof(1.5::FLOAT * 1.5)
----
FLOAT

SELECT typeof(7.5 % 2)
----
DECIMAL(11,1)

SELECT typeof(7.5 // 2)
----
DOUBLE

SELECT typeof(COALESCE(1.5, 100))
----
DECIMAL(11,1)

SELECT typeof(COALESCE(1::DECIMAL(38,2), 1::DECIMAL(38,4)))
----
DECIMAL(38,2)

SELECT typeof(COALESCE(1::HUGEINT, 1.5))
----
DECIMAL(38,1)

SELECT typeof(round(1.255, 2))
----
DECIMAL(4,2)

SELECT typeof(round(1.255))
----
DECIMAL(4,0)

SELECT typeof(floor(1))
----
DOUBLE

SELECT typeof(ceil(1.5))
----
DECIMAL(2,0)

SELECT typeof(trunc(1))
----
INTEGER

SELECT typeof(sum(1))
----
HUGEINT

SELECT typeof(sum(1.5))
----
DECIMAL(38,1)

SELECT typeof(sum(1.5::FLOAT))
----
DOUBLE

SELECT typeof(avg(1.5))
----
DOUBLE

SELECT typeof(count_if(TRUE))
----
HUGEINT

SELECT typeof(median(1.5))
----
DECIMAL(2,1)

SELECT typeof(DATE '2024-01-01' - DATE '2023-01-01')
----
BIGINT

SELECT typeof(date_trunc('day', DATE '2024-01-01'))
----
TIMESTAMP

SELECT typeof(sign(1.5))
----
TINYINT

SELECT typeof({'a': 1})
----
STRUCT(a INTEGER)

SELECT typeof(len('a'))
----
BIGINT

SELECT typeof(now())
----
TIMESTAMP WITH TIME ZONE

SELECT typeof(current_date)
----
DATE

SELECT typeof(epoch(DATE '2024-01-01'))
----
DOUBLE

SELECT typeof(1::FLOAT + 1::BIGINT)
----
FLOAT

SELECT {'u': '550E8400E29B41D4A716446655440000', 'n': '1'}::STRUCT(u UUID, n INT), NULL::STRUCT(u UUID), row('550E8400E29B41D4A716446655440000')::STRUCT(u UUID)
----
{'u': 550e8400-e29b-41d4-a716-446655440000, 'n': 1} | NULL | {'u': 550e8400-e29b-41d4-a716-446655440000}

SELECT MAP {'550E8400E29B41D4A716446655440000': ['{550E8400-E29B-41D4-A716-446655440001}']}::MAP(UUID, UUID[])
----
{550e8400-e29b-41d4-a716-446655440000=[550e8400-e29b-41d4-a716-446655440001]}

SELECT {'u': 'none'}::STRUCT(u UUID)
----
error: UUID

SELECT {'e': 'c'}::STRUCT(e ENUM('a', 'b'))
----
error: 'c'

SELECT [{'j': 'oops'}]::STRUCT(j JSON)[]
----
error: to JSON

SELECT TRY_CAST({'u': 'none', 'n': 1} AS STRUCT(u UUID, n INT)), {'t': TIMESTAMP '2024-03-01 10:00:00.7'}::STRUCT(t TIMESTAMP_S)
----
{'u': NULL, 'n': 1} | {'t': '2024-03-01 10:00:01'}

SELECT [1, 2]::INT ARRAY, CAST([1.5] AS DECIMAL(4, 2) ARRAY), [1, 2]::DOUBLE PRECISION ARRAY[2], 1.5::DEC()
----
[1, 2] | [1.50] | [1.0, 2.0] | 1.500
