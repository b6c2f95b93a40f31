SELECT DATE '2024-01-31' + INTERVAL '1 month'
----
2024-02-29 00:00:00

SELECT DATE '2024-03-31' - INTERVAL '1 month 1 day'
----
2024-02-28 00:00:00

SELECT DATE '2024-02-29' + INTERVAL '1 year'
----
2025-02-28 00:00:00

SELECT 7 + DATE '2024-01-01'
----
2024-01-08

SELECT DATE '2024-01-01' - 1
----
2023-12-31

SELECT DATE '2024-01-01' + 1.5
----
error: cannot apply + to DATE and DECIMAL(2,1)

SELECT DATE '2024-01-01' + TIME '10:00'
----
2024-01-01 10:00:00

SELECT INTERVAL '1 day' + DATE '2024-01-01'
----
2024-01-02 00:00:00

SELECT TIMESTAMP '2024-01-01 10:00' - TIMESTAMP '2024-03-01 00:00'
----
-59 days -14:00:00

SELECT TIMESTAMP '2024-01-02 10:00' - DATE '2024-01-01'
----
1 day 10:00:00

SELECT TIMESTAMPTZ '2024-01-02 10:00:00+02' - TIMESTAMP '2024-01-01'
----
1 day 08:00:00

SELECT TIMESTAMPTZ '2024-01-02 10:00:00+02' + INTERVAL '1 day'
----
2024-01-03 08:00:00+00

SELECT TIMESTAMP '2024-01-01' + '1 day'
----
2024-01-02 00:00:00

SELECT TIMESTAMP '2024-01-01' + 1
----
error: cannot apply + to TIMESTAMP and INTEGER

SELECT TIME '23:00' + INTERVAL '2 hours'
----
01:00:00

SELECT TIME '10:00' - TIME '08:30'
----
error: cannot apply - to TIME and TIME

SELECT INTERVAL '1 month' * 1.5
----
1 month 15 days

SELECT INTERVAL '1 day' * 0.1
----
02:24:00

SELECT INTERVAL '1 month 1 day' / 7
----
4 days 10:17:08.546743

SELECT INTERVAL '1 hour' / 2.5
----
00:24:00

SELECT INTERVAL '1 day' / 0
----
NULL

SELECT -INTERVAL '1 day 1 hour'
----
-1 day -01:00:00

SELECT INTERVAL '1 day' - INTERVAL '1 hour'
----
1 day -01:00:00

SELECT DATE '9999-12-31' + 1
----
10000-01-01

SELECT DATE '2024-01-01' + DATE '2024-01-01'
----
error: cannot apply + to DATE and DATE

SELECT DATE '2024-01-01' + NULL::INT
----
NULL

SELECT extract(year FROM t), extract(quarter FROM t), extract(month FROM t), extract(week FROM t), extract(day FROM t), extract(doy FROM t), extract(dow FROM t), extract(isodow FROM t), extract(isoyear FROM t), extract(decade FROM t), extract(century FROM t), extract(millennium FROM t) FROM (VALUES (DATE '2021-01-03'), (DATE '2000-12-31'), (DATE '2024-12-30'), (DATE '1969-07-20'), (NULL)) AS v(t) ORDER BY t
----
1969 | 3 | 7 | 29 | 20 | 201 | 0 | 7 | 1969 | 196 | 20 | 2
2000 | 4 | 12 | 52 | 31 | 366 | 0 | 7 | 2000 | 200 | 20 | 2
2021 | 1 | 1 | 53 | 3 | 3 | 0 | 7 | 2020 | 202 | 21 | 3
2024 | 4 | 12 | 1 | 30 | 365 | 1 | 1 | 2025 | 202 | 21 | 3
NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL | NULL

SELECT extract(hour FROM t), extract(minute FROM t), extract(second FROM t), extract(milliseconds FROM t), extract(microseconds FROM t), extract(epoch FROM t), date_part('second', t), date_part('epoch', t) FROM (VALUES (TIMESTAMP '2024-03-09 14:05:06.789012'), (TIMESTAMP '1969-12-31 23:59:58.5')) AS v(t) ORDER BY t
----
23 | 59 | 58 | 58500 | 58500000 | -1.5 | 58 | -1.5
14 | 5 | 6 | 6789 | 6789012 | 1709993106.789012 | 6 | 1709993106.789012

SELECT extract(year FROM i), extract(month FROM i), extract(day FROM i), extract(hour FROM i), extract(minute FROM i), extract(second FROM i), extract(epoch FROM i), extract(quarter FROM i) FROM (VALUES (INTERVAL '14 months 40 days 30:05:06.5'), (INTERVAL '-3 days -01:30:00')) AS v(i) ORDER BY i
----
0 | 0 | -3 | -1 | -30 | 0 | -264600.0 | 1
1 | 2 | 40 | 30 | 5 | 6 | 40305906.5 | 1

SELECT date_trunc('year', t), date_trunc('quarter', t), date_trunc('MONTH', t), date_trunc('week', t), date_trunc('day', t), date_trunc('hour', t), date_trunc('minute', t), date_trunc('second', t), date_trunc('decade', t), date_trunc('century', t) FROM (VALUES (TIMESTAMP '2024-08-11 14:05:06.789'), (TIMESTAMP '1969-12-31 23:59:58.5')) AS v(t) ORDER BY t
----
1969-01-01 00:00:00 | 1969-10-01 00:00:00 | 1969-12-01 00:00:00 | 1969-12-29 00:00:00 | 1969-12-31 00:00:00 | 1969-12-31 23:00:00 | 1969-12-31 23:59:00 | 1969-12-31 23:59:58 | 1960-01-01 00:00:00 | 1900-01-01 00:00:00
2024-01-01 00:00:00 | 2024-07-01 00:00:00 | 2024-08-01 00:00:00 | 2024-08-05 00:00:00 | 2024-08-11 00:00:00 | 2024-08-11 14:00:00 | 2024-08-11 14:05:00 | 2024-08-11 14:05:06 | 2020-01-01 00:00:00 | 2000-01-01 00:00:00

SELECT extract(epoch FROM DATE '2024-01-01')
----
1704067200.0

SELECT extract(hour FROM DATE '2024-01-01')
----
0

SELECT date_part('hour', DATE '2024-01-01')
----
0

SELECT extract(minute FROM TIME '10:30')
----
30

SELECT extract(year FROM TIME '10:30')
----
error: TIME has no part 'year'

SELECT extract('year' FROM DATE '2024-01-01')
----
2024

SELECT extract(year FROM 2024)
----
error: date_part cannot take (VARCHAR, INTEGER)

SELECT date_part('fortnight', DATE '2024-01-01')
----
error: unknown date part 'fortnight'

SELECT extract(julian FROM DATE '2024-01-01')
----
2460311.0

SELECT extract(year FROM DATE '2024-01-01') / 10
----
202.4

SELECT extract(year FROM DATE '2024-01-01') || '-Q' || extract(quarter FROM DATE '2024-01-01')
----
2024-Q1

SELECT date_part('year', DATE '2024-01-01') || 'x'
----
2024x

SELECT date_trunc('day', TIMESTAMPTZ '2024-01-01 01:00:00+05')
----
2023-12-31 00:00:00+00

SELECT date_trunc('hour', INTERVAL '2 days 03:04:05')
----
2 days 03:00:00

SELECT date_trunc('month', NULL::DATE)
----
NULL

SELECT extract(epoch FROM INTERVAL '90 minutes') / 3600
----
1.5

SELECT age(DATE '2024-03-01', DATE '2024-01-31')
----
1 month 1 day

SELECT age(DATE '2023-03-30', DATE '2023-01-31')
----
1 month 30 days

SELECT age(TIMESTAMP '2020-01-01 10:00', TIMESTAMP '2024-03-09 08:00')
----
-4 years -2 months -7 days -22:00:00

SELECT age(TIMESTAMP '2001-04-10', TIMESTAMP '1957-06-13')
----
43 years 9 months 27 days

SELECT make_date(2023, 2, 29)
----
error: there is no date 2023-2-29

SELECT make_time(1, 2, 3.5)
----
01:02:03.5

SELECT make_timestamp(2024, 1, 2, 3, 4, 5.5)
----
2024-01-02 03:04:05.5

SELECT make_timestamptz(2024, 1, 2, 3, 4, 5, 'Asia/Tokyo')
----
2024-01-01 18:04:05+00

SELECT to_timestamp(1700000000)
----
2023-11-14 22:13:20+00

SELECT to_timestamp(1700000000.25)::DATE
----
2023-11-14

SELECT date('2024-01-02')
----
2024-01-02

SELECT isfinite(DATE 'infinity')
----
false

SELECT current_date = now()::DATE
----
true

SELECT current_timestamp = now()
----
true

SELECT localtimestamp <= now()
----
true

SELECT age(current_date)
----
00:00:00

SELECT TIMESTAMP '2024-07-01 12:00' AT TIME ZONE 'Europe/Paris'
----
2024-07-01 10:00:00+00

SELECT TIMESTAMP '2024-07-01 12:00' AT TIME ZONE 'UTC' AT TIME ZONE 'Asia/Kolkata'
----
2024-07-01 17:30:00

SELECT TIMESTAMP '2024-03-10 02:30' AT TIME ZONE 'America/New_York'
----
2024-03-10 07:30:00+00

SELECT TIMESTAMP '2024-11-03 01:30' AT TIME ZONE 'America/New_York'
----
2024-11-03 06:30:00+00

SELECT TIMESTAMPTZ '2024-07-01 12:00:00Z' AT TIME ZONE 'EST'
----
2024-07-01 07:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00:00Z' AT TIME ZONE 'CET'
----
2024-07-01 14:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00:00Z' AT TIME ZONE 'US/Pacific'
----
2024-07-01 05:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00:00Z' AT TIME ZONE 'Mars/Olympus'
----
error: unknown time zone 'Mars/Olympus'

SELECT DATE '2024-07-01' AT TIME ZONE 'Europe/Paris'
----
2024-06-30 22:00:00+00

SELECT timezone('America/Chicago', TIMESTAMPTZ '2024-01-15 12:00:00Z')
----
2024-01-15 06:00:00

SELECT '2024-01-15 12:00:00Z'::TIMESTAMPTZ AT TIME ZONE 'Asia/Tokyo' + INTERVAL '1 hour'
----
2024-01-15 22:00:00

SELECT d, d <= TIMESTAMP '2024-01-01 23:59:59.999', d >= TIMESTAMP '2024-01-01 00:00:01', d = TIMESTAMP '2024-01-01 10:00', d < TIMESTAMPTZ '2024-01-02', d > '2024-01-01 10:00:00', d IN ('2024-01-02', DATE '2030-01-01') FROM (VALUES (DATE '2024-01-01'), (DATE '2024-01-02')) AS v(d) ORDER BY d
----
2024-01-01 | true | false | false | true | false | false
2024-01-02 | false | true | false | false | true | true

SELECT * FROM generate_series(TIMESTAMP '2024-01-31', TIMESTAMP '2024-04-30', INTERVAL '1 month') ORDER BY 1
----
2024-01-31 00:00:00
2024-02-29 00:00:00
2024-03-29 00:00:00
2024-04-29 00:00:00

SELECT * FROM generate_series(5, 1, -2) ORDER BY 1
----
1
3
5

SELECT * FROM generate_series(1, 0)
----

SELECT * FROM generate_series(0.5, 1.5, 0.5) ORDER BY 1
----
error: generate_series cannot take (DECIMAL(2,1), DECIMAL(2,1), DECIMAL(2,1))

SELECT date_diff('year', a, b), date_diff('quarter', a, b), date_diff('month', a, b), date_diff('week', a, b), date_diff('day', a, b), date_diff('hour', a, b), date_diff('second', a, b), date_diff('decade', a, b), date_sub('year', a, b), date_sub('month', a, b), date_sub('week', a, b), date_sub('day', a, b), date_sub('hour', a, b) FROM (VALUES (1, TIMESTAMP '2023-12-31 23:30', TIMESTAMP '2024-01-01 00:10'), (2, '2024-01-31 10:00', '2024-02-29 10:00'), (3, '2024-03-09', '2019-05-20 12:00'), (4, '1969-12-30 10:30', '1970-01-06 09:10')) AS v(n, a, b) ORDER BY n
----
1 | 1 | 1 | 0 | 1 | 1 | 2400 | 0 | 0 | 0 | 0 | 0 | 0
0 | 0 | 1 | 4 | 29 | 696 | 2505600 | 0 | 0 | 1 | 4 | 29 | 696
-5 | -19 | -58 | -250 | -1755 | -42108 | -151588800 | -1 | -4 | -57 | -250 | -1754 | -42108
1 | 1 | 1 | 1 | 7 | 167 | 600000 | 1 | 0 | 0 | 0 | 6 | 166

SELECT date_diff('minute', TIME '10:00', TIME '11:30')
----
90

SELECT date_diff('day', DATE '2024-01-01', NULL)
----
NULL

SELECT date_add(DATE '2024-01-01', 5)
----
2024-01-06

SELECT INTERVAL 3 MONTHS
----
3 months

SELECT INTERVAL (1 + 1) WEEK
----
14 days

SELECT INTERVAL (1.7) DAY
----
1 day

SELECT INTERVAL 1 QUARTER
----
3 months

SELECT INTERVAL '2' HOURS
----
02:00:00

SELECT to_days(3)
----
3 days

SELECT to_months(14)
----
1 year 2 months

SELECT to_seconds(1.5)
----
00:00:01.5

SELECT to_years(1)
----
1 year

SELECT last_day(DATE '2024-02-10')
----
2024-02-29

SELECT weekofyear(DATE '2024-12-30')
----
1

SELECT yearweek(DATE '2024-12-30')
----
202501

SELECT isodow(DATE '2024-08-11')
----
7

SELECT dayofyear(DATE '2024-08-11')
----
224

SELECT quarter(DATE '2024-08-11')
----
3

SELECT hour(TIME '10:30')
----
10

SELECT epoch(TIMESTAMP '2024-01-01 00:00:01.5')
----
1704067201.5

SELECT epoch_ms(TIMESTAMP '2024-01-01')
----
1704067200000

SELECT epoch_ms(1700000000123)
----
2023-11-14 22:13:20.123

SELECT epoch_us(DATE '2024-01-01')
----
1704067200000000

SELECT make_timestamp(1700000000000000)
----
2023-11-14 22:13:20

SELECT make_date(19000)
----
2022-01-08

SELECT today() = current_date
----
true

SELECT date_part(['year', 'month'], DATE '2024-08-11')
----
{'year': 2024, 'month': 8}

SELECT julian(TIMESTAMP '2024-01-01 12:00')
----
2460311.5

SELECT days_in_month(DATE '2024-02-01')
----
29

SELECT time_bucket(INTERVAL '15 minutes', TIMESTAMP '2024-03-09 10:22')
----
2024-03-09 10:15:00

SELECT time_bucket(INTERVAL 1 WEEK, DATE '2024-03-09')
----
2024-03-04

SELECT time_bucket(INTERVAL 3 MONTH, DATE '2024-05-09')
----
2024-04-01

SELECT time_bucket('1 day', TIMESTAMP '2024-03-09 03:00', INTERVAL 6 HOUR)
----
2024-03-08 06:00:00

SELECT time_bucket(INTERVAL 7 DAY, DATE '2024-03-09', DATE '2024-01-07')
----
2024-03-03

SELECT range(DATE '2024-01-01', DATE '2024-01-03', INTERVAL 1 DAY)
----
['2024-01-01 00:00:00', '2024-01-02 00:00:00']

SELECT '2024-03-09 10:11:12.678'::TIMESTAMP_S
----
2024-03-09 10:11:13

SELECT strftime(TIMESTAMP '2024-03-09 14:05:06.789', '%a %A %b %B %d %-d %H %I %-I %p %j %m %-m %M %S %f %g %y %Y %%')
----
Sat Saturday Mar March 09 9 14 02 2 PM 069 03 3 05 06 789000 789 24 2024 %

SELECT strftime(DATE '2021-01-03', '%U %W %V %G %u %w')
----
01 00 53 2020 7 0

SELECT strftime(TIMESTAMPTZ '2024-03-09 14:05:06+02', '%c|%x|%X|%z|%Z')
----
2024-03-09 12:05:06|2024-03-09|12:05:06|+00|UTC

SELECT strftime('%Y', DATE '2024-01-01')
----
2024

SELECT strftime(DATE '2024-01-01', '%Q')
----
error: the date format %Q is unknown or not supported

SELECT strptime('9/3/24 1:05 PM', '%d/%m/%y %I:%M %p')
----
2024-03-09 13:05:00

SELECT strptime('Mar 9, 2024', '%b %d, %Y')
----
2024-03-09 00:00:00

SELECT strptime('09 march 2024', '%d %B %Y')
----
2024-03-09 00:00:00

SELECT strptime('20240309', '%Y%m%d')
----
2024-03-09 00:00:00

SELECT strptime('2024-03', '%Y-%m')
----
2024-03-01 00:00:00

SELECT strptime('10:30', '%H:%M')
----
1900-01-01 10:30:00

SELECT strptime('2024-03-09T10:11:12.5+0200', '%Y-%m-%dT%H:%M:%S.%f%z')
----
2024-03-09 08:11:12.5+00

SELECT strptime('2024-02-30', '%Y-%m-%d')
----
error: cannot read '2024-02-30' with the format '%Y-%m-%d'

SELECT strptime('2024-03-09 x', '%Y-%m-%d')
----
error: cannot read '2024-03-09 x' with the format '%Y-%m-%d'

SELECT strptime('9.3.2024', ['%Y-%m-%d', '%d.%m.%Y'])
----
2024-03-09 00:00:00

SELECT strptime('2024 060', '%Y %j')
----
2024-02-29 00:00:00

SELECT try_strptime('x', '%Y')
----
NULL

SELECT try_strptime('2024-13-01', '%Y-%m-%d')
----
NULL

SELECT strptime('24-03-09', '%Y-%m-%d')
----
0024-03-09 00:00:00

SELECT t, t::TIMESTAMP, t::TIME, t::DATE, epoch_ns(t), nanosecond(t), t + INTERVAL 1 DAY, date_trunc('second', t), year(t), to_json(t), hash(t), strftime(t, '%n'), t AT TIME ZONE 'PST' FROM (SELECT '2020-01-01 23:59:59.999999789'::TIMESTAMP_NS AS t)
----
2020-01-01 23:59:59.999999789 | 2020-01-01 23:59:59.999999 | 23:59:59.999999 | 2020-01-01 | 1577923199999999789 | 59999999789 | 2020-01-02 23:59:59.999999 | 2020-01-01 23:59:59 | 2020 | "2020-01-01 23:59:59.999999789" | 1202234805586115297 | 999999789 | 2020-01-02 07:59:59.999999+00

SELECT t > '2020-01-01 10:00:00.000000001', t = TIMESTAMP '2020-01-01 10:00:00', t > DATE '2020-01-01', typeof(coalesce(t, TIMESTAMP '2020-01-01')), [t], median(t) OVER () FROM (SELECT '2020-01-01 10:00:00.000000002'::TIMESTAMP(9) AS t)
----
true | false | true | TIMESTAMP_NS | ['2020-01-01 10:00:00.000000002'] | 2020-01-01 10:00:00.000000002

SELECT 'infinity'::TIMESTAMP_NS, TRY_CAST('9999-01-01' AS TIMESTAMP_NS), make_timestamp_ns(-5), '-infinity'::TIMESTAMP_S::TIMESTAMP, '5881580-07-10'::DATE, '2022-03-05 17:59:17 CST'::TIMESTAMPTZ
----
infinity | NULL | 1969-12-31 23:59:59.999999995 | -infinity | 5881580-07-10 | 2022-03-05 23:59:17+00

SELECT try_strptime('Mon Oct 17 2022 22:00:00 GMT+0100 (CET)', '%a %b %d %Y %X GMT%z (%Z)'), try_strptime('21:25+5', '%H:%M%z'), try_strptime('20 19', '%W %V'), try_strptime('2021 19', '%G %W'), strptime('2021-05-12 19-4', '%Y-%m-%d %V-%u'), try_strptime('epoch', '%Y %Z')
----
2022-10-17 21:00:00+00 | NULL | NULL | NULL | 2021-05-12 00:00:00 | 1970-01-01 00:00:00+00

SELECT '11:11:'::TIME, '2020-01-01'::TIME, '31.123456789'::INTERVAL, yearweek(DATE '-0043-03-15'), year(TIMESTAMPTZ '-1000-03-15'), decade(TIMESTAMPTZ '-1000-03-15'), make_timestamptz(-1001, 3, 15, 1, 1, 1)
----
11:11:00 | 00:00:00 | 00:00:31.123456 | -4311 | 1001 | 100 | 1001-03-15 (BC) 01:01:01+00

SELECT '2024-03-01 10:00:00 America/New_York'::TIMESTAMP
----
error: has no zone; cast it to TIMESTAMPTZ

SELECT '2024-03-01 10:00:00.123456789 Asia/Tokyo'::TIMESTAMP_NS
----
error: has no zone; cast it to TIMESTAMPTZ

SELECT TRY_CAST(t AS TIMESTAMP), TRY_CAST(t AS TIME), t::TIMESTAMPTZ FROM (VALUES ('2024-03-01 10:00:00 Europe/Paris'), ('2024-03-01 10:00:00 UTC'), ('2024-03-01T10:00:00Z')) v(t)
----
NULL | NULL | 2024-03-01 09:00:00+00
2024-03-01 10:00:00 | 10:00:00 | 2024-03-01 10:00:00+00
2024-03-01 10:00:00 | 10:00:00 | 2024-03-01 10:00:00+00

SELECT TIMESTAMP_NS '2024-03-01 10:00:00.123456789', TIMESTAMP_MS '2024-03-01 10:00:00.1236', TIMESTAMP_S '2024-03-01 10:00:00.2'
----
2024-03-01 10:00:00.123456789 | 2024-03-01 10:00:00.124 | 2024-03-01 10:00:00

SELECT try_strptime('2020 10 3', '%Y %V %u'), try_strptime('2020 10 3', '%G %V %u'), try_strptime('2020-03-04 10', '%Y-%m-%d %V')
----
NULL | 2020-03-04 00:00:00 | 2020-03-04 00:00:00
