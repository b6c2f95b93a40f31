emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT id, row_number() OVER w, rank() OVER w, dense_rank() OVER w, percent_rank() OVER w, cume_dist() OVER w, ntile(4) OVER w FROM emp WINDOW w AS (ORDER BY dept DESC, id) ORDER BY id
----
1 | 5 | 5 | 5 | 0.8 | 0.8333333333333334 | 3
2 | 6 | 6 | 6 | 1 | 1 | 4
3 | 2 | 2 | 2 | 0.2 | 0.3333333333333333 | 1
4 | 3 | 3 | 3 | 0.4 | 0.5 | 2
5 | 1 | 1 | 1 | 0 | 0.16666666666666666 | 1
6 | 4 | 4 | 4 | 0.6 | 0.6666666666666666 | 2

SELECT id, rank() OVER (ORDER BY pay), percent_rank() OVER (PARTITION BY dept ORDER BY pay), cume_dist() OVER (ORDER BY pay), rank() OVER (), count(*) OVER (), count(pay) OVER (PARTITION BY dept) FROM emp ORDER BY id
----
1 | 4 | 1 | 0.6666666666666666 | 1 | 6 | 2
2 | 2 | 0 | 0.5 | 1 | 6 | 2
3 | 2 | 0 | 0.5 | 1 | 6 | 2
4 | 6 | 1 | 1 | 1 | 6 | 2
5 | 1 | 0 | 0.16666666666666666 | 1 | 6 | 1
6 | 5 | 0.5 | 0.8333333333333334 | 1 | 6 | 2

SELECT id, sum(pay) OVER (ORDER BY pay), sum(id) OVER (PARTITION BY dept ORDER BY id ROWS UNBOUNDED PRECEDING), avg(pay) OVER (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING), sum(pay) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 PRECEDING), sum(id) OVER (ORDER BY id ROWS BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING) FROM emp ORDER BY id
----
1 | 315.75 | 1 | 90.2500000000000000 | NULL | 21
2 | 215.25 | 3 | 86.8333333333333333 | 100.50 | 20
3 | 215.25 | 3 | 80.0000000000000000 | 180.50 | 18
4 | 435.75 | 7 | 67.6250000000000000 | 160.00 | 15
5 | 55.25 | 5 | 87.6250000000000000 | 80.00 | 11
6 | 435.75 | 13 | 87.6250000000000000 | 55.25 | 6

SELECT id, min(name) OVER w, max(hired) OVER w, max(pay) OVER w, bool_or(boss = 1) OVER w, count(name) OVER w, stddev(pay) OVER w, array_agg(boss) OVER w, string_agg(name, '') OVER w, sum(pay::FLOAT8) OVER w, bit_or(id) OVER w FROM emp WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id
----
1 | Ann | 2020-01-15 | 100.50 | NULL | 1 | NULL | {NULL} | Ann | 100.5 | 1
2 | Ann | 2021-06-01 | 100.50 | t | 2 | 14.4956890143242243 | {NULL,1} | AnnBob | 180.5 | 3
3 | Bob | 2021-06-03 | 80.00 | t | 2 | 0 | {1,1} | BobCy | 160 | 3
4 | Cy | 2023-02-28 | 80.00 | t | 2 | NULL | {1,3} | CyDi | 80 | 7
5 | Di | 2023-02-28 | 55.25 | f | 1 | NULL | {3,3} | Di | 55.25 | 5
6 | Ed | 2019-11-30 | 120.00 | f | 1 | 45.7851640818289522 | {3,NULL} | Ed | 175.25 | 7

SELECT id, sum(x) OVER w, avg(x) OVER w, max(x) OVER w FROM (VALUES (1, 1e20::FLOAT8), (2, 1), (3, 2), (4, NULL), (5, NULL)) AS t(id, x) WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id
----
1 | 1e+20 | 1e+20 | 1e+20
2 | 1e+20 | 5e+19 | 1e+20
3 | 3 | 1.5 | 2
4 | 2 | 2 | 2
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
1 | NULL | Cy | 0 | 2 | 2020-01-15 | NULL | 1
2 | 100.50 | Di | 100.50 | 3 | 2020-01-15 | 503 | 2
3 | 80.00 | NULL | 80.00 | 4 | 2021-06-01 | 2 | 3
4 | 80.00 | Ed | 80.00 | 5 | 2021-06-03 | 635 | 4
5 | NULL | none | NULL | 6 | 2023-02-28 | NULL | 5
6 | 55.25 | none | 55.25 | NULL | NULL | NULL | 6

SELECT id, first_value(name) OVER w, last_value(name) OVER w, nth_value(id, 2) OVER w, last_value(id) OVER (w ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING) FROM emp WINDOW p AS (PARTITION BY dept), w AS (p ORDER BY id) ORDER BY id
----
1 | Ann | Ann | NULL | 2
2 | Ann | Bob | 2 | 2
3 | Cy | Cy | NULL | 6
4 | Cy | Di | 4 | 6
5 | NULL | NULL | NULL | 5
6 | Cy | Ed | 4 | 6

SELECT id, sum(pay) FILTER (WHERE boss IS NOT NULL) OVER (ORDER BY id), count(*) FILTER (WHERE pay > 80) OVER (PARTITION BY dept), corr(id, pay) OVER (), array_agg(id) OVER (PARTITION BY dept ORDER BY id) FROM emp ORDER BY id
----
1 | NULL | 1 | 0.0751703381145961 | {1}
2 | 80.00 | 1 | 0.0751703381145961 | {1,2}
3 | 160.00 | 1 | 0.0751703381145961 | {3}
4 | 160.00 | 1 | 0.0751703381145961 | {3,4}
5 | 215.25 | 0 | 0.0751703381145961 | {5}
6 | 215.25 | 1 | 0.0751703381145961 | {3,4,6}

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
