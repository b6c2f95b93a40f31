emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT id, row_number() OVER w, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w, ntile(4) OVER w FROM emp WINDOW w AS (ORDER BY dept DESC, id) ORDER BY id
----
1 | 4 | 4 | 4 | 0.6 | 0.6666666666666666 | 2
2 | 5 | 5 | 5 | 0.8 | 0.8333333333333334 | 3
3 | 1 | 1 | 1 | 0.0 | 0.16666666666666666 | 1
4 | 2 | 2 | 2 | 0.2 | 0.3333333333333333 | 1
5 | 6 | 6 | 6 | 1.0 | 1.0 | 4
6 | 3 | 3 | 3 | 0.4 | 0.5 | 2

SELECT id, rank() OVER (ORDER BY pay), percent_rank() OVER (PARTITION BY dept ORDER BY pay), cume_dist() OVER (ORDER BY pay), rank() OVER (), count(*) OVER (), count(pay) OVER (PARTITION BY dept) FROM emp ORDER BY id
----
1 | 4 | 1.0 | 0.6666666666666666 | 1 | 6 | 2
2 | 2 | 0.0 | 0.5 | 1 | 6 | 2
3 | 2 | 0.0 | 0.5 | 1 | 6 | 2
4 | 6 | 1.0 | 1.0 | 1 | 6 | 2
5 | 1 | 0.0 | 0.16666666666666666 | 1 | 6 | 1
6 | 5 | 0.5 | 0.8333333333333334 | 1 | 6 | 2

SELECT id, sum(pay) OVER (ORDER BY pay), sum(id) OVER (PARTITION BY dept ORDER BY id ROWS UNBOUNDED PRECEDING), avg(pay) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING), sum(pay) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING), sum(id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM emp ORDER BY id
----
1 | 315.75 | 1 | 90.25 | NULL | 21
2 | 215.25 | 3 | 86.83333333333333 | 100.50 | 20
3 | 215.25 | 3 | 80.0 | 180.50 | 18
4 | 435.75 | 7 | 67.625 | 160.00 | 15
5 | 55.25 | 5 | 87.625 | 80.00 | 11
6 | 435.75 | 13 | 87.625 | 55.25 | 6

SELECT id, min(name) OVER w, max(hired) OVER w, max(pay) OVER w, bool_or(boss = 1) OVER w, count(name) OVER w, stddev(pay) OVER w, array_agg(boss) OVER w, string_agg(name, '') OVER w, sum(pay::FLOAT8) OVER w, bit_or(id) OVER w FROM emp WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id
----
1 | Ann | 2020-01-15 | 100.50 | NULL | 1 | NULL | [NULL] | Ann | 100.5 | 1
2 | Ann | 2021-06-01 | 100.50 | true | 2 | 14.495689014324224 | [NULL, 1] | AnnBob | 180.5 | 3
3 | Bob | 2021-06-03 | 80.00 | true | 2 | 0.0 | [1, 1] | BobCy | 160.0 | 3
4 | Cy | 2023-02-28 | 80.00 | true | 2 | NULL | [1, 3] | CyDi | 80.0 | 7
5 | Di | 2023-02-28 | 55.25 | false | 1 | NULL | [3, 3] | Di | 55.25 | 5
6 | Ed | 2019-11-30 | 120.00 | false | 1 | 45.78516408182895 | [3, NULL] | Ed | 175.25 | 7

SELECT id, sum(x) OVER w, avg(x) OVER w, max(x) OVER w FROM (VALUES (1, 1e20::FLOAT8), (2, 1), (3, 2), (4, NULL), (5, NULL)) AS t(id, x) WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id
----
1 | 1e+20 | 1e+20 | 1e+20
2 | 1e+20 | 5e+19 | 1e+20
3 | 3.0 | 1.5 | 2.0
4 | 2.0 | 2.0 | 2.0
5 | NULL | NULL | NULL

SELECT id, count(*) OVER (ORDER BY hired RANGE BETWEEN INTERVAL '7 days' PRECEDING AND CURRENT ROW), count(*) OVER (ORDER BY hired DESC RANGE BETWEEN CURRENT ROW AND INTERVAL '2 years' FOLLOWING), sum(id) OVER (ORDER BY pay RANGE BETWEEN 20.5 PRECEDING AND 0 FOLLOWING), sum(id) OVER (ORDER BY dept RANGE 10 PRECEDING), sum(id) OVER (ORDER BY dept GROUPS 1 PRECEDING) FROM emp ORDER BY id
----
1 | 1 | 2 | 6 | 3 | 3
2 | 1 | 3 | 5 | 3 | 3
3 | 2 | 4 | 5 | 16 | 16
4 | 1 | 3 | 4 | 16 | 16
5 | 1 | 1 | 5 | 5 | 18
6 | 1 | 1 | 7 | 16 | 16

SELECT id, sum(id) OVER (ORDER BY name), sum(id) OVER (ORDER BY dept, pay), sum(id) OVER (ORDER BY id > 3), sum(id) OVER (ORDER BY id * INTERVAL '1 day'), sum(id) OVER (ORDER BY 1), count(*) OVER (PARTITION BY 1) FROM emp ORDER BY id
----
1 | 1 | 3 | 6 | 1 | 21 | 6
2 | 3 | 2 | 6 | 3 | 21 | 6
3 | 6 | 6 | 6 | 6 | 21 | 6
4 | 10 | 16 | 21 | 10 | 21 | 6
5 | 21 | 21 | 21 | 15 | 21 | 6
6 | 16 | 12 | 21 | 21 | 21 | 6

SELECT id, lag(pay) OVER w, lead(name, 2, 'none') OVER w, lag(pay, 1, 0) OVER w, lag(id, -1) OVER w, lag(hired, 1, hired) OVER w, hired - lag(hired) OVER w, lag(id, 0) OVER w FROM emp WINDOW w AS (ORDER BY id) ORDER BY id
----
1 | NULL | Cy | 0.00 | 2 | 2020-01-15 | NULL | 1
2 | 100.50 | Di | 100.50 | 3 | 2020-01-15 | 503 | 2
3 | 80.00 | NULL | 80.00 | 4 | 2021-06-01 | 2 | 3
4 | 80.00 | Ed | 80.00 | 5 | 2021-06-03 | 635 | 4
5 | NULL | none | NULL | 6 | 2023-02-28 | NULL | 5
6 | 55.25 | none | 55.25 | NULL | NULL | NULL | 6

SELECT id, first_value(name) OVER w, last_value(name) OVER w, nth_value(id, 2) OVER w, last_value(id) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM emp WINDOW w AS (PARTITION BY dept ORDER BY id) ORDER BY id
----
1 | Ann | Ann | NULL | 2
2 | Ann | Bob | 2 | 2
3 | Cy | Cy | NULL | 6
4 | Cy | Di | 4 | 6
5 | NULL | NULL | NULL | 5
6 | Cy | Ed | 4 | 6

SELECT id, sum(pay) FILTER (WHERE boss IS NOT NULL) OVER (ORDER BY id), count(*) FILTER (WHERE pay > 80) OVER (PARTITION BY dept), corr(id, pay) OVER (), array_agg(id) OVER (PARTITION BY dept ORDER BY id) FROM emp ORDER BY id
----
1 | NULL | 1 | 0.07517033811459617 | [1]
2 | 80.00 | 1 | 0.07517033811459617 | [1, 2]
3 | 160.00 | 1 | 0.07517033811459617 | [3]
4 | 160.00 | 1 | 0.07517033811459617 | [3, 4]
5 | 215.25 | 0 | 0.07517033811459617 | [5]
6 | 215.25 | 1 | 0.07517033811459617 | [3, 4, 6]

SELECT id, row_number() OVER (ORDER BY id), row_number() OVER (ORDER BY id DESC), sum(id) OVER (ORDER BY id DESC), lead(id) OVER (ORDER BY id DESC) FROM emp ORDER BY row_number() OVER (ORDER BY name, id)
----
1 | 1 | 6 | 21 | NULL
2 | 2 | 5 | 20 | 1
3 | 3 | 4 | 18 | 2
4 | 4 | 3 | 15 | 3
6 | 6 | 1 | 6 | 5
5 | 5 | 2 | 11 | 4

SELECT DISTINCT dept, max(pay) OVER (PARTITION BY dept) FROM emp ORDER BY 1
----
10 | 100.50
20 | 120.00
NULL | 55.25

SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY dept ORDER BY hired DESC) AS n FROM emp) AS s WHERE n <= 1 ORDER BY 1
----
2
4
5

SELECT id FROM emp WHERE row_number() OVER () = 1
----
error: a window function is not allowed in WHERE

SELECT row_number() FROM emp
----
error: row_number needs OVER

SELECT sum(id) OVER nowhere FROM emp
----
error: unknown window `nowhere`

SELECT sum(id) OVER (ORDER BY id ROWS BETWEEN 1 FOLLOWING AND CURRENT ROW) FROM emp
----
error: the window frame starts after its end

SELECT id, last_value(boss IGNORE NULLS) OVER w, lag(pay IGNORE NULLS) OVER w, lead(boss, 1, 0 IGNORE NULLS) OVER w, first(name) OVER w, last(name) OVER w, any_value(boss) OVER w FROM emp WINDOW w AS (ORDER BY id) ORDER BY id
----
1 | NULL | NULL | 1 | Ann | Ann | NULL
2 | 1 | 100.50 | 1 | Ann | Bob | 1
3 | 1 | 80.00 | 3 | Ann | Cy | 1
4 | 3 | 80.00 | 3 | Ann | Di | 1
5 | 3 | 80.00 | 0 | Ann | NULL | 1
6 | 3 | 55.25 | 0 | Ann | Ed | 1

SELECT id, count(DISTINCT dept) OVER (), count(DISTINCT pay) OVER (ORDER BY id ROWS 2 PRECEDING), sum(DISTINCT dept) OVER (ORDER BY id), median(pay) OVER (PARTITION BY dept), arg_max(name, pay) OVER (PARTITION BY dept), list(id ORDER BY id DESC) OVER (PARTITION BY dept), quantile_cont(id, 0.5) OVER (ORDER BY id ROWS 1 PRECEDING) FROM emp ORDER BY id
----
1 | 2 | 1 | 10 | 90.25 | Ann | [2, 1] | 1.0
2 | 2 | 2 | 10 | 90.25 | Ann | [2, 1] | 1.5
3 | 2 | 2 | 30 | 100.00 | Ed | [6, 4, 3] | 2.5
4 | 2 | 1 | 30 | 100.00 | Ed | [6, 4, 3] | 3.5
5 | 2 | 2 | 30 | 55.25 | NULL | [5] | 4.5
6 | 2 | 2 | 30 | 100.00 | Ed | [6, 4, 3] | 5.5

SELECT id, rank() OVER (PARTITION BY dept ORDER BY pay DESC) AS r FROM emp QUALIFY r = 1 ORDER BY id
----
1 | 1
5 | 1
6 | 1

SELECT id, pay * 2 AS twice, sum(twice) OVER (ORDER BY id) FROM emp ORDER BY id
----
1 | 201.00 | 201.00
2 | 160.00 | 361.00
3 | 160.00 | 521.00
4 | NULL | 521.00
5 | 110.50 | 631.50
6 | 240.00 | 871.50

SELECT id, count(*) OVER (ORDER BY hired RANGE BETWEEN INTERVAL 3 DAYS PRECEDING AND INTERVAL 3 DAYS FOLLOWING) FROM emp ORDER BY id
----
1 | 1
2 | 2
3 | 2
4 | 1
5 | 1
6 | 1

SELECT id, string_agg(name, ',' ORDER BY id DESC) OVER w, mode(dept) OVER w, arg_min(name, hired) OVER w, median(id) FILTER (WHERE id <> 3) OVER w FROM emp WINDOW w AS (ORDER BY id ROWS BETWEEN 3 PRECEDING AND 1 PRECEDING) ORDER BY id
----
1 | NULL | NULL | NULL | NULL
2 | Ann | 10 | Ann | 1.0
3 | Bob,Ann | 10 | Ann | 1.5
4 | Cy,Bob,Ann | 10 | Ann | 1.5
5 | Di,Cy,Bob | 20 | Bob | 3.0
6 | Di,Cy | 20 | Cy | 4.5

SELECT ts, count(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 MONTH PRECEDING AND CURRENT ROW), count(*) OVER (ORDER BY ts DESC RANGE BETWEEN CURRENT ROW AND INTERVAL 1 MONTH FOLLOWING) FROM (VALUES (TIMESTAMP '2026-02-28 12:00'), (TIMESTAMP '2026-03-28 20:00'), (TIMESTAMP '2026-03-29 08:00'), (NULL)) t(ts) ORDER BY ts
----
2026-02-28 12:00:00 | 1 | 1
2026-03-28 20:00:00 | 1 | 1
2026-03-29 08:00:00 | 3 | 3
NULL | 1 | 1

SELECT n, count(*) OVER (ORDER BY x GROUPS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE GROUP) FROM (VALUES (1, '0.0'::DOUBLE), (2, '-0.0'::DOUBLE), (3, 1)) t(n, x) ORDER BY n
----
1 | 1
2 | 1
3 | 2

SELECT id, rank() OVER (PARTITION BY dept ORDER BY id), min(id) OVER (PARTITION BY dept) FROM emp WHERE dept % 100 = dept ORDER BY id
----
1 | 1 | 1
2 | 2 | 1
3 | 1 | 3
4 | 2 | 3
6 | 3 | 3

SELECT entropy(i) OVER (ORDER BY i ROWS BETWEEN 1 FOLLOWING AND 2 FOLLOWING) FROM range(3) t(i) ORDER BY i
----
1.0
0.0
0.0

SELECT count(*) FILTER (s <> 0) FROM (SELECT stddev((p + 0.99)::DOUBLE) OVER (PARTITION BY p ORDER BY i ROWS 6 PRECEDING) AS s FROM range(100) AS a(p), range(9) AS b(i))
----
0

SELECT isnan(corr(y, x) OVER w), isnan(regr_slope(y, x) OVER w), covar_samp(y, x) OVER w = 0, regr_sxx(y, x) OVER w = 0, round(regr_intercept(y, x) OVER w, 6), regr_count(y, x) OVER w FROM (VALUES (0, 1.5, 2), (1, 162.70, 5), (2, 337.31, 5), (3, 473.69, 5), (4, NULL, 6)) AS t(i, y, x) WINDOW w AS (ORDER BY i ROWS 2 PRECEDING) QUALIFY i > 1 ORDER BY i
----
false | false | false | false | -164.17 | 3
true | true | true | true | NULL | 3
true | true | true | true | NULL | 2

SELECT round(covar_pop(y, i) OVER w, 6), round(regr_avgy(y, i) OVER w, 6) FROM (VALUES (0, 1e20), (5, 1.0), (6, 2.0), (7, 4.0)) AS t(i, y) WINDOW w AS (ORDER BY i RANGE 2 PRECEDING) QUALIFY i > 0 ORDER BY i
----
0.0 | 1.0
0.25 | 1.5
1.0 | 2.333333
