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

SELECT DATE '2024-03-01' - '2024-01-01'
----
60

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

SELECT TIMESTAMPTZ '2024-01-02 10:00+02' - TIMESTAMP '2024-01-01'
----
1 day 08:00:00

SELECT TIMESTAMPTZ '2024-01-02 10:00+02' + INTERVAL '1 day'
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
01:30:00

SELECT INTERVAL '1 month' * 1.5
----
1 mon 15 days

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
error: division by zero

SELECT -INTERVAL '1 day 1 hour'
----
-1 days -01:00:00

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
23 | 59 | 58.500000 | 58500.000 | 58500000 | -1.500000 | 58.5 | -1.5
14 | 5 | 6.789012 | 6789.012 | 6789012 | 1709993106.789012 | 6.789012 | 1709993106.789012

SELECT extract(year FROM i), extract(month FROM i), extract(day FROM i), extract(hour FROM i), extract(minute FROM i), extract(second FROM i), extract(epoch FROM i), extract(quarter FROM i) FROM (VALUES (INTERVAL '14 months 40 days 30:05:06.5'), (INTERVAL '-3 days -01:30:00')) AS v(i) ORDER BY i
----
0 | 0 | -3 | -1 | -30 | 0.000000 | -264600.000000 | 1
1 | 2 | 40 | 30 | 5 | 6.500000 | 40305906.500000 | 1

SELECT date_trunc('year', t), date_trunc('quarter', t), date_trunc('MONTH', t), date_trunc('week', t), date_trunc('day', t), date_trunc('hour', t), date_trunc('minute', t), date_trunc('second', t), date_trunc('decade', t), date_trunc('century', t) FROM (VALUES (TIMESTAMP '2024-08-11 14:05:06.789'), (TIMESTAMP '1969-12-31 23:59:58.5')) AS v(t) ORDER BY t
----
1969-01-01 00:00:00 | 1969-10-01 00:00:00 | 1969-12-01 00:00:00 | 1969-12-29 00:00:00 | 1969-12-31 00:00:00 | 1969-12-31 23:00:00 | 1969-12-31 23:59:00 | 1969-12-31 23:59:58 | 1960-01-01 00:00:00 | 1901-01-01 00:00:00
2024-01-01 00:00:00 | 2024-07-01 00:00:00 | 2024-08-01 00:00:00 | 2024-08-05 00:00:00 | 2024-08-11 00:00:00 | 2024-08-11 14:00:00 | 2024-08-11 14:05:00 | 2024-08-11 14:05:06 | 2020-01-01 00:00:00 | 2001-01-01 00:00:00

SELECT extract(epoch FROM DATE '2024-01-01')
----
1704067200

SELECT extract(hour FROM DATE '2024-01-01')
----
error: DATE has no part 'hour'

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
2460311

SELECT extract(year FROM DATE '2024-01-01') / 10
----
202.4000000000000000

SELECT extract(year FROM DATE '2024-01-01') || '-Q' || extract(quarter FROM DATE '2024-01-01')
----
2024-Q1

SELECT date_part('year', DATE '2024-01-01') || 'x'
----
2024x

SELECT date_trunc('day', TIMESTAMPTZ '2024-01-01 01:00+05')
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
1.5000000000000000

SELECT age(DATE '2024-03-01', DATE '2024-01-31')
----
1 mon 1 day

SELECT age(DATE '2023-03-30', DATE '2023-01-31')
----
1 mon 30 days

SELECT age(TIMESTAMP '2020-01-01 10:00', TIMESTAMP '2024-03-09 08:00')
----
-4 years -2 mons -7 days -22:00:00

SELECT age(TIMESTAMP '2001-04-10', TIMESTAMP '1957-06-13')
----
43 years 9 mons 27 days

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
f

SELECT current_date = now()::DATE
----
t

SELECT current_timestamp = now()
----
t

SELECT localtimestamp <= now()
----
t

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

SELECT TIMESTAMPTZ '2024-07-01 12:00Z' AT TIME ZONE 'EST'
----
2024-07-01 07:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00Z' AT TIME ZONE 'PST'
----
2024-07-01 04:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00Z' AT TIME ZONE 'CET'
----
2024-07-01 13:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00Z' AT TIME ZONE 'US/Pacific'
----
2024-07-01 05:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00Z' AT TIME ZONE 'UTC+3'
----
2024-07-01 09:00:00

SELECT TIMESTAMPTZ '2024-07-01 12:00Z' AT TIME ZONE 'Mars/Olympus'
----
error: unknown time zone 'Mars/Olympus'

SELECT DATE '2024-07-01' AT TIME ZONE 'Europe/Paris'
----
2024-07-01 02:00:00

SELECT timezone('America/Chicago', TIMESTAMPTZ '2024-01-15 12:00Z')
----
2024-01-15 06:00:00

SELECT '2024-01-15 12:00Z'::TIMESTAMPTZ AT TIME ZONE 'Asia/Tokyo' + INTERVAL '1 hour'
----
2024-01-15 22:00:00

SELECT d, d <= TIMESTAMP '2024-01-01 23:59:59.999', d >= TIMESTAMP '2024-01-01 00:00:01', d = TIMESTAMP '2024-01-01 10:00', d < TIMESTAMPTZ '2024-01-02', d > '2024-01-01 10:00:00', d IN ('2024-01-02', DATE '2030-01-01') FROM (VALUES (DATE '2024-01-01'), (DATE '2024-01-02')) AS v(d) ORDER BY d
----
2024-01-01 | t | f | f | t | f | f
2024-01-02 | f | t | f | f | t | t

SELECT * FROM generate_series(TIMESTAMP '2024-01-31', TIMESTAMP '2024-04-30', INTERVAL '1 month') ORDER BY 1
----
2024-01-31 00:00:00
2024-02-29 00:00:00
2024-03-29 00:00:00
2024-04-29 00:00:00

SELECT * FROM generate_series('2024-01-01'::DATE, '2024-01-02', '12 hours'::INTERVAL) AS t(d) ORDER BY 1
----
2024-01-01 00:00:00+00
2024-01-01 12:00:00+00
2024-01-02 00:00:00+00

SELECT * FROM generate_series(5, 1, -2) ORDER BY 1
----
1
3
5

SELECT * FROM generate_series(1, 0)
----

SELECT * FROM generate_series(0.5, 1.5, 0.5) ORDER BY 1
----
0.5
1.0
1.5

SELECT to_char(TIMESTAMP '2024-03-09 14:05:06.789', 'YYYY YY MM DD DDD D ID HH HH12 HH24 MI SS MS US AM pm Q WW IW IYYY W CC J')
----
2024 24 03 09 069 7 6 02 02 14 05 06 789 789000 PM pm 1 10 10 2024 2 21 2460379

SELECT to_char(DATE '2024-03-09', 'Month|MONTH|month|Mon|MON|Day|DY|dy|FMDay|FMDD|FMMM|DDth|FMDDTH|RM')
----
March    |MARCH    |march    |Mar|MAR|Saturday |SAT|sat|Saturday|9|3|09th|9TH|III 

SELECT to_char(DATE '2024-03-09', 'YYYY-"Q"Q')
----
2024-Q1

SELECT to_char(DATE '2021-01-03', 'IYYY-"W"IW')
----
2020-W53

SELECT to_char(DATE '2024-03-09', 'yyyy-mm-dd')
----
2024-03-09

SELECT to_char(TIMESTAMPTZ '2024-03-09 10:00+02', 'YYYY-MM-DD"T"HH24:MI:SSOF TZ')
----
2024-03-09T08:00:00+00 UTC

SELECT to_char(DATE '2024-03-09', 'FMMonth FMDD, YYYY')
----
March 9, 2024

SELECT to_char(INTERVAL '1 day 26:03:04', 'DD HH24:MI:SS')
----
01 26:03:04

SELECT to_char(TIME '14:05', 'HH12:MI AM')
----
02:05 PM

SELECT to_char(NULL::DATE, 'YYYY')
----
NULL

SELECT to_date('09/03/2024', 'DD/MM/YYYY')
----
2024-03-09

SELECT to_date('20240309', 'YYYYMMDD')
----
2024-03-09

SELECT to_date('9 Mar 24', 'DD Mon YY')
----
2024-03-09

SELECT to_date('2024-3', 'YYYY-MM')
----
2024-03-01

SELECT to_date('March 9, 2024', 'Month DD, YYYY')
----
2024-03-09

SELECT to_date('2024-02-30', 'YYYY-MM-DD')
----
error: cannot read '2024-02-30' with the format 'YYYY-MM-DD'

SELECT to_date('2024/03/09 junk', 'YYYY-MM-DD')
----
2024-03-09

SELECT to_date('x', 'YYYY')
----
error: cannot read 'x' with the format 'YYYY'

SELECT to_date('2024-10', 'IYYY-IW')
----
2024-03-04

SELECT to_date('09MAR2024', 'DDMONYYYY')
----
2024-03-09

SELECT to_timestamp('2024-03-09 02:05 PM', 'YYYY-MM-DD HH12:MI AM')
----
2024-03-09 14:05:00+00

SELECT to_timestamp('2024-03-09T10:11:12.5', 'YYYY-MM-DD"T"HH24:MI:SS.MS')
----
2024-03-09 10:11:12.5+00

SELECT to_timestamp('2024-03-09 14:05', 'YYYY-MM-DD HH:MI')
----
error: cannot read '2024-03-09 14:05' with the format 'YYYY-MM-DD HH:MI'

SELECT to_timestamp('2024-03-09 10:00 -05:30', 'YYYY-MM-DD HH24:MI TZH:TZM')
----
2024-03-09 15:30:00+00

SELECT make_interval(days => 3, hours => 2)
----
3 days 02:00:00

SELECT make_interval(1, 2)
----
1 year 2 mons

SELECT justify_hours(INTERVAL '50 hours')
----
2 days 02:00:00

SELECT justify_days(INTERVAL '65 days')
----
2 mons 5 days

SELECT justify_interval(INTERVAL '1 month -1 hour')
----
29 days 23:00:00

SELECT date_bin('15 minutes', TIMESTAMP '2024-03-09 10:22', TIMESTAMP '2001-01-01')
----
2024-03-09 10:15:00

SELECT date_trunc('day', TIMESTAMPTZ '2024-01-01 03:00Z', 'America/Chicago')
----
2023-12-31 06:00:00+00

SELECT (DATE '2024-01-01', DATE '2024-02-01') OVERLAPS (DATE '2024-02-01', INTERVAL '1 day')
----
f

SELECT (DATE '2024-01-01', DATE '2024-02-02') OVERLAPS (DATE '2024-02-01', DATE '2024-03-01')
----
t

SELECT generate_series(1, 2)
----
1
2

SELECT INTERVAL '1 2:03:04'
----
1 day 02:03:04

SELECT current_timestamp(0) IS NULL
----
f

SELECT TIME '01:30' * 2
----
03:00:00

SELECT DATE '2024-01-02' - TIME '01:30'
----
2024-01-01 22:30:00

SELECT TIME '01:30' + TIMESTAMP '2024-01-01'
----
2024-01-01 01:30:00

SELECT INTERVAL '1 hour' + TIME '01:30'
----
02:30:00
