emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT dept, count(*), count(pay), sum(pay), avg(pay), min(name), max(hired), sum(id), avg(id) FROM emp GROUP BY dept ORDER BY dept
----
10 | 2 | 2 | 180.50 | 90.25 | Ann | 2021-06-01 | 3 | 1.5
20 | 3 | 2 | 200.00 | 100.0 | Cy | 2023-02-28 | 13 | 4.333333333333333
NULL | 1 | 1 | 55.25 | 55.25 | NULL | NULL | 5 | 5.0

SELECT count(*), sum(pay), avg(pay), min(name), bool_and(id > 0), string_agg(name, ','), array_agg(id), stddev(id) FROM emp WHERE FALSE
----
0 | NULL | NULL | NULL | NULL | NULL | NULL | NULL

SELECT count(DISTINCT dept), count(DISTINCT pay), sum(DISTINCT pay), avg(DISTINCT pay), max(DISTINCT id), count(DISTINCT pay::INT), count(*) FROM emp
----
2 | 4 | 355.75 | 88.9375 | 6 | 4 | 6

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
Di; Cy; Bob; Ann; Ed | 20,10 | [Ed, NULL, Di, Cy, Bob, Ann] | [10, 20, NULL] | [6, 1, 2, 3, 5, 4]

SELECT dept, array_agg(id ORDER BY id) FILTER (WHERE id > 4), (array_agg(name ORDER BY hired))[1] FROM emp GROUP BY 1 ORDER BY 1
----
10 | NULL | Ann
20 | [6] | Ed
NULL | [5] | NULL

SELECT dept, bool_and(pay > 60), bool_or(boss IS NULL), bit_or(id), bit_and(id), bit_xor(id) FROM emp GROUP BY 1 ORDER BY 1
----
10 | true | true | 3 | 0 | 3
20 | true | true | 7 | 0 | 1
NULL | false | false | 5 | 5 | 5

SELECT dept, stddev_samp(pay), stddev_pop(pay), variance(id), var_pop(id), corr(id, pay), covar_samp(id, pay), covar_pop(id, pay) FROM emp WHERE dept > 0 GROUP BY 1 ORDER BY 1
----
10 | 14.495689014324224 | 10.25 | 0.5 | 0.25 | -1.0 | -10.25 | -5.125
20 | 28.284271247461902 | 20.0 | 2.333333333333334 | 1.555555555555556 | 1.0 | 60.0 | 30.0

SELECT regr_slope(pay, id), regr_intercept(pay, id), regr_r2(pay, id), regr_count(pay, id), regr_avgx(pay, id), regr_sxy(pay, id) FROM emp
----
0.8837209302325574 | 84.14534883720931 | 0.0056505797322626864 | 5 | 3.4 | 15.199999999999989

SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY id), percentile_cont(0.9) WITHIN GROUP (ORDER BY pay), percentile_disc(0.5) WITHIN GROUP (ORDER BY name), percentile_disc(0.25) WITHIN GROUP (ORDER BY id DESC), percentile_cont(0.25) WITHIN GROUP (ORDER BY id DESC), percentile_cont(ARRAY[0.25, 0.75]) WITHIN GROUP (ORDER BY id), mode() WITHIN GROUP (ORDER BY dept) FROM emp
----
3.5 | 112.20 | Cy | 5 | 4.75 | [2.25, 4.75] | 20

SELECT percentile_cont(2) WITHIN GROUP (ORDER BY id) FROM emp
----
error: a quantile must be between 0 and 1, not 2

SELECT min(i), max(i), avg(i) FROM (VALUES (INTERVAL '1 day'), (INTERVAL '30 hours'), (INTERVAL '2 hours'), (NULL)) AS t(i)
----
02:00:00 | 30:00:00 | 18:40:00

SELECT sum(x), avg(x), min(x), max(x) FROM (VALUES (1.5::FLOAT8), (2), (NULL)) AS t(x)
----
3.5 | 1.75 | 1.5 | 2.0

SELECT max(x), min(x) FROM (VALUES ('nan'::FLOAT8), (2), ('-inf')) AS t(x)
----
nan | -inf

SELECT k, max(x), min(x) FROM (VALUES (1, 'nan'::FLOAT8), (1, 2), (2, '-inf'), (3, 'inf')) AS t(k, x) GROUP BY k ORDER BY k
----
1 | nan | 2.0
2 | -inf | -inf
3 | inf | inf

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
10 | 41.42283419391853 | 2
20 | 45.897877223178426 | 1
NULL | 12.679288582903041 | 3

SELECT min(NULL), count(NULL), max('a'), count(1), min(ARRAY[id]) FROM emp
----
NULL | 0 | a | 6 | [1]

SELECT sum(x) FROM (VALUES (99999999999999999999999999999999999999), (1)) AS t(x) WHERE x < 2
----
1

SELECT dept, median(pay), median(id), median(hired), quantile_cont(id, 0.25), quantile_disc(id, 0.5), quantile(pay, [0.1, 0.9]), mode(boss), product(id), mad(id) FROM emp GROUP BY 1 ORDER BY 1
----
10 | 90.25 | 1.5 | 2020-09-22 12:00:00 | 1.25 | 1 | [80.00, 100.50] | 1 | 2.0 | 0.5
20 | 100.00 | 4.0 | 2021-06-03 00:00:00 | 3.5 | 4 | [80.00, 120.00] | 1 | 72.0 | 1.0
NULL | 55.25 | 5.0 | NULL | 5.0 | 5 | [55.25, 55.25] | 3 | 5.0 | 0.0

SELECT dept, arg_max(name, pay), arg_min(name, hired), max_by(id, hired), first(name ORDER BY id DESC), last(pay ORDER BY id), any_value(boss ORDER BY id), arg_max(id, hired, 2), max(id, 2) FROM emp GROUP BY 1 ORDER BY 1
----
10 | Ann | Ann | 2 | Bob | 80.00 | 1 | [2, 1] | [2, 1]
20 | Ed | Ed | 4 | Ed | 120.00 | 1 | [4, 3] | [6, 4]
NULL | NULL | NULL | NULL | NULL | 55.25 | 3 | NULL | [5]

SELECT round(skewness(pay), 9), round(kurtosis(pay), 9), entropy(dept), sem(id), geomean(id), histogram(dept), approx_count_distinct(dept), count_if(pay > 80), countif(NULL), sum(id > 2), weighted_avg(pay, id), median(name), avg(hired) FROM emp
----
0.13331815 | -0.082837882 | 0.9709505944546687 | 0.6972166887783964 | 2.993795165523909 | {10=2, 20=3} | 2 | 2 | NULL | 4 | 88.04411764705883 | Cy | 2021-03-10 09:36:00

SELECT list(id ORDER BY id), group_concat(id ORDER BY id), listagg(name, '' ORDER BY id), count(), count(*) FILTER (id > 2), list({'i': id} ORDER BY id)[2].i FROM emp
----
[1, 2, 3, 4, 5, 6] | 1,2,3,4,5,6 | AnnBobCyDiEd | 6 | 4 | 2

SELECT count_if(id > 9), histogram(id), median(id), list(id) FROM emp WHERE id > 9
----
NULL | NULL | NULL | NULL

SELECT dept, boss IS NULL, 'x', sum(pay) + 1 FROM emp GROUP BY ALL ORDER BY ALL
----
10 | false | x | 81.00
10 | true | x | 101.50
20 | false | x | 81.00
20 | true | x | 121.00
NULL | false | x | 56.25

SELECT dept, sum(pay) AS pay, sum(pay) / count(*) AS mean, mean * 2 FROM emp GROUP BY dept HAVING pay > 100 ORDER BY pay DESC
----
20 | 200.00 | 66.66666666666667 | 133.33333333333334
10 | 180.50 | 90.25 | 180.5

SELECT dept AS d, count(*) AS n FROM emp WHERE d > 0 GROUP BY d HAVING d > 10 AND n > 1
----
20 | 3

SELECT dept, count(*) AS n FROM emp GROUP BY dept QUALIFY rank() OVER (ORDER BY n DESC) = 1
----
20 | 3

SELECT approx_quantile(id, 0.5) > 0 FROM emp
----
true

SELECT round(x) + 0, count(*) FROM (VALUES (-0.2::FLOAT8), (0.2)) AS t(x) GROUP BY round(x)
----
0.0 | 2

SELECT count(DISTINCT round(x)) FROM (VALUES (-0.2::FLOAT8), (0.2)) AS t(x)
----
1

SELECT dept, boss, count(*) FROM emp WHERE dept = 20 GROUP BY CUBE (dept, boss) ORDER BY dept NULLS FIRST, boss, 3
----
NULL | 1 | 1
NULL | 3 | 1
NULL | NULL | 1
NULL | NULL | 3
20 | 1 | 1
20 | 3 | 1
20 | NULL | 1
20 | NULL | 3

SELECT dept, count(*) FROM emp WHERE dept = 20 GROUP BY ROLLUP (dept) ORDER BY dept
----
20 | 3
NULL | 3

SELECT fsum(x) AS f, kahan_sum(x) AS k FROM (VALUES (1), (2)) t(x)
----
3.0 | 3.0

SELECT 'web' AS channel, grouping(channel) AS g, count(*) FROM range(2) GROUP BY ROLLUP (channel) ORDER BY g
----
web | 0 | 2
NULL | 1 | 2

SELECT quantile_disc(x, 0.8 ORDER BY x DESC), quantile_cont(x, 0.75 ORDER BY x DESC) FROM (VALUES (2), (1)) t(x)
----
1 | 1.25

SELECT sum(n ORDER BY abs(n))::BIGINT FROM (VALUES (9007199254740992::DOUBLE), (1), (1)) t(n)
----
9007199254740994

SELECT histogram(x::ENUM('z', 'a')) FROM (VALUES ('a'), ('z'), ('z')) t(x)
----
{z=2, a=1}

SELECT x + 1 AS x, count(*) FROM range(3) AS t(x) GROUP BY 1 HAVING x >= 2 AND sum(x) >= 1 ORDER BY 1
----
2 | 1
3 | 1

SELECT x + 1 AS x, count(*) FROM range(3) AS t(x) GROUP BY 1 HAVING x + 1 >= 3 ORDER BY 1
----
2 | 1
3 | 1

SELECT strftime(day, '%Y-%m') AS day, count(*) FROM (VALUES (DATE '2026-01-05'), (DATE '2026-02-05')) AS t(day) GROUP BY ALL HAVING day >= '2026-02'
----
2026-02 | 1

SELECT coalesce(s, '?') AS s, count(*) FROM (VALUES ('a'), (NULL), (NULL)) AS t(s) GROUP BY 1 HAVING s = '?'
----
? | 2

SELECT (SELECT max(j % 2) FROM range(9) AS u(j) WHERE j = i) AS k, count(*) FROM range(5) AS t(i) GROUP BY ALL ORDER BY 1
----
0 | 3
1 | 2

SELECT EXISTS (SELECT 1 FROM range(2) AS u(j) WHERE j = i) AS k, (SELECT 7), count(*) FROM range(5) AS t(i) GROUP BY ALL ORDER BY 1
----
false | 7 | 3
true | 7 | 2

SELECT k, floor(sum(x + random() / 10)) AS x FROM (VALUES (1, 2), (1, 3), (2, 1)) AS t(k, x) GROUP BY k HAVING x > 4
----
1 | 5.0
