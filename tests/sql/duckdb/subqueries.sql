emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT id, (SELECT title FROM dept WHERE dept = emp.dept) FROM emp ORDER BY 1
----
1 | sales
2 | sales
3 | ops
4 | ops
5 | NULL
6 | ops

SELECT title, (SELECT name FROM emp WHERE dept = d.dept) FROM dept AS d
----
error: a subquery that is used as a value returned more than one row

SELECT (SELECT id FROM emp)
----
error: Scalar subquery returned more than one row

SELECT (SELECT id, name FROM emp LIMIT 1)
----
error: the subquery must return one column, not 2

SELECT (SELECT id FROM emp WHERE FALSE), (SELECT max(id) FROM emp) + 1
----
NULL | 7

SELECT title, (SELECT name FROM emp WHERE dept = d.dept ORDER BY hired DESC LIMIT 1) FROM dept AS d ORDER BY 1
----
empty | NULL
none | NULL
ops | Di
sales | Bob

SELECT title, (SELECT name FROM emp WHERE dept = d.dept ORDER BY id LIMIT 1 OFFSET 1) FROM dept AS d ORDER BY 1
----
empty | NULL
none | NULL
ops | Di
sales | Bob

SELECT title, (SELECT count(*) FROM emp WHERE dept = d.dept), (SELECT coalesce(sum(pay), 0) FROM emp WHERE dept = d.dept), (SELECT avg(id) FROM emp WHERE dept = d.dept) FROM dept AS d ORDER BY 1
----
empty | 0 | 0.00 | NULL
none | 0 | 0.00 | NULL
ops | 3 | 200.00 | 4.333333333333333
sales | 2 | 180.50 | 1.5

SELECT title, (SELECT count(DISTINCT pay) + 1 FROM emp WHERE dept = d.dept), (SELECT string_agg(name, ',' ORDER BY id) FROM emp WHERE dept = d.dept) FROM dept AS d ORDER BY 1
----
empty | 1 | NULL
none | 1 | NULL
ops | 3 | Cy,Di,Ed
sales | 3 | Ann,Bob

SELECT title FROM dept AS d WHERE (SELECT count(*) FROM emp WHERE dept = d.dept) = 0 ORDER BY 1
----
empty
none

SELECT id, (SELECT count(*) FROM emp AS o WHERE o.pay > e.pay), (SELECT sum(o.pay) FROM emp AS o WHERE o.id <= e.id) FROM emp AS e ORDER BY 1
----
1 | 1 | 100.50
2 | 2 | 180.50
3 | 2 | 260.50
4 | 0 | 260.50
5 | 4 | 315.75
6 | 0 | 435.75

SELECT id, (SELECT max(o.pay - e.pay) FROM emp AS o WHERE o.dept = e.dept), (SELECT e.id * 2) FROM emp AS e ORDER BY 1
----
1 | 0.00 | 2
2 | 20.50 | 4
3 | 40.00 | 6
4 | NULL | 8
5 | NULL | 10
6 | 0.00 | 12

SELECT id FROM emp AS e WHERE pay > (SELECT avg(pay) FROM emp WHERE dept = e.dept) ORDER BY 1
----
1
6

SELECT id FROM emp AS e WHERE pay >= (SELECT avg(pay) FROM emp) ORDER BY 1
----
1
6

SELECT title, (SELECT count(*) FROM emp WHERE dept = d.dept HAVING count(*) > 2), (SELECT max(id) FROM emp WHERE dept = d.dept GROUP BY dept) FROM dept AS d ORDER BY 1
----
empty | NULL | NULL
none | NULL | NULL
ops | 3 | 6
sales | NULL | 2

SELECT id, EXISTS (SELECT 1 FROM emp AS o WHERE o.boss = e.id), NOT EXISTS (SELECT 1 FROM dept WHERE dept > 99) FROM emp AS e ORDER BY 1
----
1 | true | true
2 | false | true
3 | true | true
4 | false | true
5 | false | true
6 | false | true

SELECT id FROM emp AS e WHERE id = 6 OR EXISTS (SELECT * FROM emp WHERE boss = e.id) ORDER BY 1
----
1
3
6

SELECT id FROM emp AS e WHERE NOT EXISTS (SELECT 1 FROM emp AS o WHERE o.dept = e.dept AND o.pay > e.pay) ORDER BY 1
----
1
4
5
6

SELECT id FROM emp AS e WHERE EXISTS (SELECT 1 FROM emp AS o WHERE o.boss = e.id LIMIT 1) AND EXISTS (SELECT 1 FROM dept) ORDER BY 1
----
1
3

SELECT id FROM emp AS e WHERE EXISTS (SELECT count(*) FROM emp AS o WHERE o.boss = e.id) ORDER BY 1
----
1
2
3
4
5
6

SELECT id FROM emp AS e WHERE EXISTS (SELECT 1 FROM dept WHERE e.id > 4) ORDER BY 1
----
5
6

SELECT title FROM dept AS d WHERE EXISTS (SELECT 1 FROM emp WHERE dept = d.dept GROUP BY boss HAVING count(*) > 0 AND boss = 3)
----
ops

SELECT title FROM dept AS d WHERE EXISTS (SELECT 1 FROM emp AS e WHERE e.dept = d.dept AND EXISTS (SELECT 1 FROM emp AS r WHERE r.boss = e.id AND r.dept <> d.dept))
----
sales

SELECT title FROM dept AS d WHERE NOT EXISTS (SELECT 1 FROM emp AS e WHERE NOT EXISTS (SELECT 1 FROM emp AS r WHERE r.dept = d.dept AND r.id >= e.id))
----
ops

SELECT id FROM emp WHERE id NOT IN (SELECT boss FROM emp)
----

SELECT id FROM emp WHERE id NOT IN (SELECT boss FROM emp WHERE boss IS NOT NULL) ORDER BY 1
----
2
4
5
6

SELECT id FROM emp WHERE boss NOT IN (SELECT id FROM emp WHERE id > 2) ORDER BY 1
----
2
3

SELECT id FROM emp WHERE boss NOT IN (SELECT id FROM emp WHERE id > 20) ORDER BY 1
----
1
2
3
4
5
6

SELECT id FROM emp WHERE id::BIGINT + 1 NOT IN (SELECT boss FROM emp WHERE id < 3) ORDER BY 1
----

SELECT id, id IN (SELECT boss FROM emp), boss IN (SELECT id FROM emp WHERE id > 2), boss NOT IN (SELECT id FROM emp WHERE FALSE) FROM emp ORDER BY 1
----
1 | true | NULL | true
2 | NULL | false | true
3 | true | false | true
4 | NULL | true | true
5 | NULL | true | true
6 | NULL | NULL | true

SELECT id FROM emp AS e WHERE id NOT IN (SELECT boss FROM emp WHERE dept = e.dept) ORDER BY 1
----
5

SELECT id FROM emp AS e WHERE id IN (SELECT boss FROM emp WHERE dept = e.dept) ORDER BY 1
----
1
3

SELECT id FROM emp WHERE (dept, pay) IN (SELECT dept, max(pay) FROM emp GROUP BY dept) ORDER BY 1
----
1
6

SELECT id FROM emp WHERE id IN (SELECT id FROM emp ORDER BY hired LIMIT 2) ORDER BY 1
----
1
6

SELECT id, pay > ALL (SELECT pay FROM emp WHERE dept = 10), pay >= ANY (SELECT pay FROM emp WHERE dept = 20), id = ANY (SELECT boss FROM emp), id <> ALL (SELECT 1) FROM emp ORDER BY 1
----
1 | false | true | true | false
2 | false | true | NULL | true
3 | false | true | true | true
4 | NULL | NULL | NULL | true
5 | false | NULL | NULL | true
6 | true | true | NULL | true

SELECT dept FROM emp GROUP BY dept HAVING sum(pay) >= ALL (SELECT sum(pay) FROM emp GROUP BY dept)
----
20

SELECT dept, (SELECT title FROM dept WHERE dept = e.dept), count(*) FROM emp AS e GROUP BY dept ORDER BY 1
----
10 | sales | 2
20 | ops | 3
NULL | NULL | 1

SELECT dept, (SELECT title FROM dept WHERE dept = e.id) FROM emp AS e GROUP BY dept
----
error: the column `id` must be in GROUP BY or inside an aggregate

SELECT (SELECT title FROM dept WHERE dept = e.dept) AS t, count(*) FROM emp AS e GROUP BY 1 ORDER BY 1
----
ops | 3
sales | 2
NULL | 1

SELECT sum(CASE WHEN id IN (SELECT boss FROM emp) THEN 1 ELSE 0 END), sum((SELECT count(*) FROM emp WHERE boss = e.id)), sum(pay) / (SELECT count(*) FROM dept) FROM emp AS e
----
2 | 4 | 108.9375

SELECT id FROM emp AS e ORDER BY (SELECT count(*) FROM emp WHERE boss = e.id) DESC, id LIMIT 3
----
1
3
2

SELECT id, (SELECT count(*) FROM (SELECT id FROM emp WHERE boss = e.id UNION SELECT e.id) AS u) FROM emp AS e ORDER BY 1
----
1 | 3
2 | 1
3 | 3
4 | 1
5 | 1
6 | 1

SELECT id, (WITH mine AS (SELECT * FROM emp WHERE boss = e.id) SELECT max(a.id + b.id) FROM mine AS a, mine AS b) FROM emp AS e ORDER BY 1
----
1 | 6
2 | NULL
3 | 10
4 | NULL
5 | NULL
6 | NULL

SELECT id, (SELECT max(v) FROM (VALUES (id), (boss), (3)) AS x(v)), (SELECT sum(x) FROM unnest(ARRAY[id, boss]) AS u(x)) FROM emp ORDER BY 1
----
1 | 3 | 1
2 | 3 | 3
3 | 3 | 4
4 | 4 | 7
5 | 5 | 8
6 | 6 | 6

SELECT title, ARRAY(SELECT name FROM emp WHERE dept = d.dept ORDER BY hired DESC), ARRAY(SELECT id FROM emp ORDER BY id DESC LIMIT 2) FROM dept AS d ORDER BY 1
----
empty | [] | [6, 5]
none | [] | [6, 5]
ops | [Di, Cy, Ed] | [6, 5]
sales | [Bob, Ann] | [6, 5]

SELECT id, CASE WHEN boss IS NULL THEN 'top' ELSE (SELECT name FROM emp WHERE id = e.boss) END, sum(id) OVER (ORDER BY id) / (SELECT 1) FROM emp AS e ORDER BY 1
----
1 | top | 1.0
2 | Ann | 3.0
3 | Ann | 6.0
4 | Cy | 10.0
5 | Cy | 15.0
6 | top | 21.0

SELECT 3 IN (SELECT boss FROM emp), 9 IN (SELECT boss FROM emp), '2020-01-15' IN (SELECT hired FROM emp)
----
true | NULL | true

SELECT id FROM emp WHERE 3 IN (SELECT boss FROM emp) AND id < 2
----
1

SELECT id, id IN (SELECT boss FROM emp), id + 1 IN (SELECT boss FROM emp), dept IN (SELECT dept FROM dept), (SELECT min(id) FROM emp WHERE id > e.id), (SELECT max(id) FROM emp WHERE id < e.id), (SELECT name FROM emp WHERE id = e.boss), (SELECT title FROM dept WHERE dept = e.dept), (SELECT count(*) FROM emp WHERE pay < e.pay), EXISTS (SELECT 1 FROM emp WHERE boss = e.id AND dept = e.dept) FROM emp AS e ORDER BY 1
----
1 | true | NULL | true | 2 | NULL | NULL | sales | 3 | true
2 | NULL | true | true | 3 | 1 | Ann | sales | 1 | false
3 | true | NULL | true | 4 | 2 | Ann | ops | 1 | true
4 | NULL | NULL | true | 5 | 3 | Cy | ops | 0 | false
5 | NULL | NULL | NULL | 6 | 4 | Cy | NULL | 0 | false
6 | NULL | NULL | true | NULL | 5 | NULL | ops | 4 | false

SELECT title, (SELECT sum(pay) * 2 / count(*) FROM emp WHERE dept = d.dept), (SELECT concat(max(name), '!') FROM emp WHERE dept = d.dept), (SELECT coalesce(max(id) + 1, count(*) - 1) FROM emp WHERE dept = d.dept), (SELECT round(avg(pay), 1) FROM emp WHERE dept = d.dept), (SELECT array_agg(id ORDER BY id) FROM emp WHERE dept = d.dept), (SELECT max(pay::FLOAT8) FROM emp WHERE dept = d.dept) FROM dept AS d ORDER BY 1
----
empty | NULL | ! | -1 | NULL | NULL | NULL
none | NULL | ! | -1 | NULL | NULL | NULL
ops | 133.33333333333334 | Ed! | 7 | 100.0 | [3, 4, 6] | 120.0
sales | 180.5 | Bob! | 3 | 90.3 | [1, 2] | 100.5

SELECT title, ARRAY(SELECT id FROM emp WHERE dept = d.dept ORDER BY hired DESC LIMIT 2) FROM dept AS d ORDER BY 1
----
empty | []
none | []
ops | [4, 3]
sales | [2, 1]

SELECT id FROM emp e WHERE EXISTS (FROM (SELECT min(id) AS m FROM emp) WHERE m IS NOT DISTINCT FROM e.id AND m IN (SELECT id FROM emp GROUP BY ROLLUP (dept, id) QUALIFY rank() OVER (ORDER BY max(hired), min(id)) <= 9))
----
1

SELECT id, (SELECT b.id FROM emp b WHERE b.pay::DOUBLE = a.pay::DOUBLE AND b.dept IS NOT DISTINCT FROM a.dept ORDER BY b.id LIMIT 1) FROM emp a ORDER BY id
----
1 | 1
2 | 2
3 | 3
4 | NULL
5 | 5
6 | 6

SELECT (SELECT CASE WHEN 1 = 1 THEN 1 END FROM range(5) r(i) WHERE i < 0) AS c FROM range(2)
----
NULL
NULL

SELECT (SELECT c FROM (SELECT NULL AS c FROM range(5) WHERE false UNION ALL SELECT 1 FROM range(5) r(i) WHERE i < 0)) IS NULL FROM range(2)
----
true
true
