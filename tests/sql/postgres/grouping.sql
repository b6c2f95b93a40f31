emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT dept, count(*), count(pay), sum(pay), avg(pay), min(name), max(hired), sum(id), avg(id) FROM emp GROUP BY dept ORDER BY dept
----
10 | 2 | 2 | 180.50 | 90.2500000000000000 | Ann | 2021-06-01 | 3 | 1.5000000000000000
20 | 3 | 2 | 200.00 | 100.0000000000000000 | Cy | 2023-02-28 | 13 | 4.3333333333333333
NULL | 1 | 1 | 55.25 | 55.2500000000000000 | NULL | NULL | 5 | 5.0000000000000000

SELECT count(*), sum(pay), avg(pay), min(name), bool_and(id > 0), string_agg(name, ','), array_agg(id), stddev(id) FROM emp WHERE FALSE
----
0 | NULL | NULL | NULL | NULL | NULL | NULL | NULL

SELECT count(DISTINCT dept), count(DISTINCT pay), sum(DISTINCT pay), avg(DISTINCT pay), max(DISTINCT id), count(DISTINCT pay::INT), count(*) FROM emp
----
2 | 4 | 355.75 | 88.9375000000000000 | 6 | 4 | 6

SELECT dept, count(DISTINCT pay), sum(id) FROM emp GROUP BY 1 ORDER BY 1
----
10 | 2 | 3
20 | 2 | 13
NULL | 1 | 5

SELECT dept, sum(DISTINCT boss) FROM emp GROUP BY 1 ORDER BY 1
----
10 | 1
20 | 4
NULL | 3

SELECT count(DISTINCT id::BIGINT), count(DISTINCT id) FROM emp
----
6 | 6

SELECT dept, count(*) FILTER (WHERE pay > 80), sum(pay) FILTER (WHERE boss IS NULL), avg(id) FILTER (WHERE FALSE), count(DISTINCT boss) FILTER (WHERE id > 2) FROM emp GROUP BY 1 ORDER BY 1
----
10 | 1 | 100.50 | NULL | 0
20 | 1 | 120.00 | NULL | 2
NULL | 0 | NULL | NULL | 1

SELECT string_agg(name, '; ' ORDER BY hired DESC), string_agg(DISTINCT dept::TEXT, ',' ORDER BY dept::TEXT DESC), array_agg(name ORDER BY id DESC), array_agg(DISTINCT dept ORDER BY dept), array_agg(id ORDER BY pay DESC, id) FROM emp
----
Di; Cy; Bob; Ann; Ed | 20,10 | {Ed,NULL,Di,Cy,Bob,Ann} | {10,20,NULL} | {4,6,1,2,3,5}

SELECT dept, array_agg(id ORDER BY id) FILTER (WHERE id > 4), (array_agg(name ORDER BY hired))[1] FROM emp GROUP BY 1 ORDER BY 1
----
10 | NULL | Ann
20 | {6} | Ed
NULL | {5} | NULL

SELECT dept, bool_and(pay > 60), bool_or(boss IS NULL), bit_or(id), bit_and(id), bit_xor(id) FROM emp GROUP BY 1 ORDER BY 1
----
10 | t | t | 3 | 0 | 3
20 | t | t | 7 | 0 | 1
NULL | f | f | 5 | 5 | 5

SELECT dept, stddev_samp(pay), stddev_pop(pay), variance(id), var_pop(id), corr(id, pay), covar_samp(id, pay), covar_pop(id, pay) FROM emp GROUP BY 1 ORDER BY 1
----
10 | 14.4956890143242243 | 10.2500000000000000 | 0.50000000000000000000 | 0.25000000000000000000 | -1 | -10.25 | -5.125
20 | 28.2842712474619010 | 20.0000000000000000 | 2.3333333333333333 | 1.5555555555555556 | 1 | 60 | 30
NULL | NULL | 0 | NULL | 0 | NULL | NULL | 0

SELECT regr_slope(pay, id), regr_intercept(pay, id), regr_r2(pay, id), regr_count(pay, id), regr_avgx(pay, id), regr_sxy(pay, id) FROM emp
----
0.8837209302325582 | 84.1453488372093 | 0.005650579732262699 | 5 | 3.4 | 15.200000000000003

SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id), percentile_cont(0.9) WITHIN GROUP (ORDER BY pay), percentile_disc(0.5) WITHIN GROUP (ORDER BY name), percentile_disc(0.25) WITHIN GROUP (ORDER BY id DESC), percentile_cont(0.25) WITHIN GROUP (ORDER BY id DESC), percentile_cont(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY id), mode() WITHIN GROUP (ORDER BY dept) FROM emp
----
3.5 | 112.2 | Cy | 5 | 4.75 | {2.25,4.75} | 20

SELECT percentile_cont(2) WITHIN GROUP (ORDER BY id) FROM emp
----
error: a quantile must be between 0 and 1, not 2

SELECT min(i), max(i), avg(i) FROM (VALUES (INTERVAL '1 day'), (INTERVAL '30 hours'), (INTERVAL '2 hours'), (NULL)) AS t(i)
----
02:00:00 | 30:00:00 | 18:40:00

SELECT sum(x), avg(x), min(x), max(x) FROM (VALUES (1.5::FLOAT8), (2), (NULL)) AS t(x)
----
3.5 | 1.75 | 1.5 | 2

SELECT max(x), min(x) FROM (VALUES ('nan'::FLOAT8), (2), ('-inf')) AS t(x)
----
NaN | -Infinity

SELECT k, max(x), min(x) FROM (VALUES (1, 'nan'::FLOAT8), (1, 2), (2, '-inf'), (3, 'inf')) AS t(k, x) GROUP BY k ORDER BY k
----
1 | NaN | 2
2 | -Infinity | -Infinity
3 | Infinity | Infinity

SELECT sum(name) FROM emp
----
error: sum cannot take (VARCHAR)

SELECT sum(sum(id)) FROM emp
----
error: an aggregate is not allowed in an aggregate

SELECT name, count(*) FROM emp
----
error: the column `name` must be in GROUP BY or inside an aggregate

SELECT id FROM emp WHERE count(*) > 1
----
error: an aggregate is not allowed in WHERE

SELECT dept FROM emp GROUP BY dept ORDER BY id
----
error: the column `id` must be in GROUP BY or inside an aggregate

SELECT count(*) FROM emp GROUP BY 1
----
error: an aggregate is not allowed in GROUP BY

SELECT dept + 1, (dept + 1) * 2, count(*) FROM emp GROUP BY dept + 1 ORDER BY 1
----
11 | 22 | 2
21 | 42 | 3
NULL | NULL | 1

SELECT extract(year FROM hired) AS y, count(*) FROM emp GROUP BY y ORDER BY y
----
2019 | 1
2020 | 1
2021 | 2
2023 | 1
NULL | 1

SELECT id % 2 AS id, count(*) FROM emp GROUP BY id ORDER BY 1
----
0 | 1
0 | 1
0 | 1
1 | 1
1 | 1
1 | 1

SELECT 'all' AS k, 1 AS one, count(*) FROM emp GROUP BY 1, 2
----
all | 1 | 6

SELECT 'all' AS k, count(*) FROM emp WHERE FALSE GROUP BY 1
----

SELECT emp.dept, dept, sum(dept) FROM emp GROUP BY dept, emp.dept ORDER BY 1
----
10 | 10 | 20
20 | 20 | 60
NULL | NULL | NULL

SELECT dept FROM emp GROUP BY dept HAVING sum(pay) > 100 ORDER BY count(*) DESC
----
20
10

SELECT 1 FROM emp HAVING count(*) > 1
----
1

SELECT count(*) FROM emp GROUP BY ()
----
6

SELECT dept, boss, count(*), grouping(dept), grouping(dept, boss) FROM emp GROUP BY ROLLUP (dept, boss) ORDER BY 5, 1, 2
----
10 | 1 | 1 | 0 | 0
10 | NULL | 1 | 0 | 0
20 | 1 | 1 | 0 | 0
20 | 3 | 1 | 0 | 0
20 | NULL | 1 | 0 | 0
NULL | 3 | 1 | 0 | 0
10 | NULL | 2 | 0 | 1
20 | NULL | 3 | 0 | 1
NULL | NULL | 1 | 0 | 1
NULL | NULL | 6 | 1 | 3

SELECT dept, id % 2, sum(id), count(DISTINCT pay) FROM emp GROUP BY CUBE (dept, id % 2) ORDER BY grouping(dept, id % 2), 1, 2
----
10 | 0 | 2 | 1
10 | 1 | 1 | 1
20 | 0 | 10 | 1
20 | 1 | 3 | 1
NULL | 1 | 5 | 1
10 | NULL | 3 | 2
20 | NULL | 13 | 2
NULL | NULL | 5 | 1
NULL | 0 | 12 | 2
NULL | 1 | 9 | 3
NULL | NULL | 21 | 4

SELECT coalesce(name, 'total'), dept, count(*) FROM emp WHERE id < 3 GROUP BY GROUPING SETS ((name), (dept), (), (name, dept)) ORDER BY 1, 2
----
Ann | 10 | 1
Ann | NULL | 1
Bob | 10 | 1
Bob | NULL | 1
total | 10 | 2
total | NULL | 2

SELECT dept, boss, count(*) FROM emp WHERE dept = 10 GROUP BY dept, ROLLUP (boss) HAVING grouping(boss) = 1
----
10 | NULL | 2

SELECT dept, count(*) FROM emp WHERE FALSE GROUP BY ROLLUP (dept)
----
NULL | 0

SELECT * FROM (SELECT dept, count(*) AS n FROM emp GROUP BY ROLLUP (dept)) AS s WHERE dept IS NULL ORDER BY n
----
NULL | 1
NULL | 6

SELECT dept, grouping(dept) FROM emp GROUP BY dept ORDER BY 1
----
10 | 0
20 | 0
NULL | 0

SELECT dept, sum(pay) * 100 / sum(sum(pay)) OVER (), rank() OVER (ORDER BY count(*) DESC) FROM emp GROUP BY dept ORDER BY 1
----
10 | 41.4228341939185313 | 2
20 | 45.8978772231784280 | 1
NULL | 12.6792885829030407 | 3

SELECT min(NULL), count(NULL), max('a'), count(1), min(ARRAY[id]) FROM emp
----
NULL | 0 | a | 6 | {1}

SELECT sum(x) FROM (VALUES (99999999999999999999999999999999999999), (1)) AS t(x) WHERE x < 2
----
1

SELECT every(id > 0), sum(hired - DATE '2020-01-01'), sum(age(hired, DATE '2019-01-01')), round(avg(pay), 2), round(stddev(pay), 2), avg(pay)::NUMERIC(10,1), percentile_cont(0.5) WITHIN GROUP (ORDER BY id * INTERVAL '1 hour'), mode() WITHIN GROUP (ORDER BY boss DESC) FROM emp
----
t | 2172 | 10 years 9 mons 72 days | 87.15 | 24.38 | 87.2 | 03:30:00 | 3

SELECT dept, count(*) AS n FROM emp GROUP BY dept HAVING n > 1
----
error: unknown column `n`

SELECT id AS a, a + 1 FROM emp
----
error: unknown column `a`

SELECT round(x) + 0, count(*) FROM (VALUES (-0.2::FLOAT8), (0.2)) AS t(x) GROUP BY round(x)
----
0 | 2

SELECT count(DISTINCT round(x)) FROM (VALUES (-0.2::FLOAT8), (0.2)) AS t(x)
----
1

SELECT title, count(e.*), count(e) FROM dept LEFT JOIN emp AS e USING (dept) GROUP BY 1 ORDER BY 1
----
empty | 0 | 0
none | 0 | 0
ops | 3 | 3
sales | 2 | 2

SELECT dept, count(*) FROM emp WHERE dept = 20 GROUP BY ROLLUP (dept) ORDER BY dept
----
20 | 3
NULL | 3

SELECT sum(id), avg(id), sum(id) + 1, right(z, z::INT) FROM emp, (SELECT NULL AS z) AS n GROUP BY z
----
21 | 3.5000000000000000 | 22 | NULL
