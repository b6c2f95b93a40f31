emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT * FROM emp JOIN dept USING (dept) ORDER BY id -- names
----
dept | id | name | pay | hired | boss | title
10 | 1 | Ann | 100.50 | 2020-01-15 | NULL | sales
10 | 2 | Bob | 80.00 | 2021-06-01 | 1 | sales
20 | 3 | Cy | 80.00 | 2021-06-03 | 1 | ops
20 | 4 | Di | NULL | 2023-02-28 | 3 | ops
20 | 6 | Ed | 120.00 | 2019-11-30 | NULL | ops

SELECT dept, emp.dept, d.dept, id FROM emp FULL JOIN dept AS d USING (dept) ORDER BY id, 1, title
----
10 | 10 | 10 | 1
10 | 10 | 10 | 2
20 | 20 | 20 | 3
20 | 20 | 20 | 4
NULL | NULL | NULL | 5
20 | 20 | 20 | 6
30 | NULL | 30 | NULL
NULL | NULL | NULL | NULL

SELECT * FROM dept RIGHT JOIN (SELECT id, dept FROM emp) AS e USING (dept) ORDER BY id -- names
----
dept | title | id
10 | sales | 1
10 | sales | 2
20 | ops | 3
20 | ops | 4
NULL | NULL | 5
20 | ops | 6

SELECT * FROM (SELECT id, dept FROM emp) AS e NATURAL LEFT JOIN dept ORDER BY id -- names
----
dept | id | title
10 | 1 | sales
10 | 2 | sales
20 | 3 | ops
20 | 4 | ops
NULL | 5 | NULL
20 | 6 | ops

SELECT d.*, e.* FROM dept AS d JOIN (SELECT id, dept FROM emp) AS e USING (dept) ORDER BY id -- names
----
dept | title | id | dept
10 | sales | 1 | 10
10 | sales | 2 | 10
20 | ops | 3 | 20
20 | ops | 4 | 20
20 | ops | 6 | 20

SELECT k, a, b, c FROM (VALUES (1, 'a')) AS x(k, a) FULL JOIN (VALUES (2, 'b')) AS y(k, b) USING (k) FULL JOIN (VALUES (2, 'c'), (3, 'd')) AS z(k, c) USING (k) ORDER BY k
----
1 | a | NULL | NULL
2 | NULL | b | c
3 | NULL | NULL | d

SELECT dept, count(*) FROM emp FULL JOIN dept USING (dept) GROUP BY dept ORDER BY dept
----
10 | 2
20 | 3
30 | 1
NULL | 2

SELECT dept FROM emp JOIN dept AS d ON emp.dept = d.dept
----
error: the column name `dept` is ambiguous

SELECT e.id, b.name FROM emp AS e LEFT JOIN emp AS b ON e.boss = b.id AND b.pay > 90 ORDER BY 1
----
1 | NULL
2 | Ann
3 | Ann
4 | NULL
5 | NULL
6 | NULL

SELECT e.id, d.title FROM emp AS e, dept AS d WHERE e.dept = d.dept AND d.title LIKE 's%' ORDER BY 1
----
1 | sales
2 | sales

SELECT a.id, count(b.id) FROM emp AS a LEFT JOIN emp AS b ON b.hired < a.hired GROUP BY 1 ORDER BY 1
----
1 | 1
2 | 2
3 | 3
4 | 4
5 | 0
6 | 0

SELECT id, title FROM emp JOIN dept AS d ON emp.dept IS NOT DISTINCT FROM d.dept AND id > 3 ORDER BY 1
----
4 | ops
5 | none
6 | ops

SELECT id, title FROM emp JOIN dept AS d ON emp.dept::BIGINT = d.dept::DECIMAL(10,2) ORDER BY 1
----
1 | sales
2 | sales
3 | ops
4 | ops
6 | ops

SELECT b.id, title FROM dept AS d LEFT JOIN (emp AS a JOIN emp AS b ON a.id = b.boss) ON d.dept = a.dept ORDER BY 1, 2
----
2 | sales
3 | sales
4 | ops
5 | ops
NULL | empty
NULL | none

SELECT title, id FROM dept AS d LEFT JOIN emp AS e ON e.dept = d.dept AND e.pay = (SELECT max(pay) FROM emp WHERE dept = d.dept) ORDER BY 1
----
empty | NULL
none | NULL
ops | 6
sales | 1

SELECT title, id FROM dept AS d LEFT JOIN emp AS e ON e.dept = d.dept AND e.id IN (SELECT boss FROM emp) ORDER BY 1, 2
----
empty | NULL
none | NULL
ops | 3
sales | 1

SELECT title, id FROM dept AS d JOIN emp AS e ON e.dept = d.dept AND e.pay = (SELECT max(pay) FROM emp WHERE dept = d.dept) ORDER BY 1
----
ops | 6
sales | 1

SELECT title, top.id FROM dept AS d, LATERAL (SELECT id FROM emp WHERE dept = d.dept ORDER BY pay DESC NULLS LAST, id LIMIT 2) AS top ORDER BY 1, 2
----
ops | 3
ops | 6
sales | 1
sales | 2

SELECT title, top.name FROM dept AS d LEFT JOIN LATERAL (SELECT name FROM emp WHERE dept = d.dept ORDER BY hired DESC LIMIT 1) AS top ON TRUE ORDER BY 1
----
empty | NULL
none | NULL
ops | Di
sales | Bob

SELECT title, n, total FROM dept AS d CROSS JOIN LATERAL (SELECT count(*) AS n, sum(pay) AS total FROM emp WHERE dept = d.dept) AS s ORDER BY 1
----
empty | 0 | NULL
none | 0 | NULL
ops | 3 | 200.00
sales | 2 | 180.50

SELECT id, twice, more FROM emp, LATERAL (SELECT pay * 2 AS twice) AS a, LATERAL (SELECT twice + 1 AS more) AS b ORDER BY 1
----
1 | 201.00 | 202.00
2 | 160.00 | 161.00
3 | 160.00 | 161.00
4 | NULL | NULL
5 | 110.50 | 111.50
6 | 240.00 | 241.00

SELECT id, k, v FROM emp CROSS JOIN LATERAL (VALUES ('id', id), ('boss', boss)) AS x(k, v) WHERE id < 3 ORDER BY 1, 2
----
1 | boss | NULL
1 | id | 1
2 | boss | 1
2 | id | 2

SELECT id, n FROM emp, generate_series(1, id) AS g(n) WHERE id < 3 ORDER BY 1, 2
----
1 | 1
2 | 1
2 | 2

SELECT id, c FROM emp LEFT JOIN LATERAL unnest(string_to_array(name, 'n')) AS u(c) ON TRUE WHERE id IN (2, 5) ORDER BY 1, 2
----
2 | Bob
5 | NULL

SELECT id, x, title FROM emp, unnest(ARRAY[dept, 30]) AS u(x) JOIN dept AS d ON d.dept = x WHERE id = 1 ORDER BY 2
----
1 | 10 | sales
1 | 30 | empty

SELECT title, id, r FROM dept AS d, LATERAL (SELECT id, rank() OVER (ORDER BY pay) AS r FROM emp WHERE dept <= d.dept) AS s WHERE d.dept < 30 ORDER BY 1, 2
----
ops | 1 | 3
ops | 2 | 1
ops | 3 | 1
ops | 4 | 5
ops | 6 | 4
sales | 1 | 2
sales | 2 | 1

SELECT * FROM emp JOIN dept
----
error: the join needs ON or USING

SELECT * FROM emp JOIN dept USING (title)
----
error: unknown column `title` on the left side of USING

SELECT count(*) FROM emp FULL JOIN dept ON FALSE
----
10

SELECT id, title FROM emp LEFT JOIN dept AS d ON emp.dept = d.dept AND title = 'sales' ORDER BY title, id DESC
----
2 | sales
1 | sales
6 | NULL
5 | NULL
4 | NULL
3 | NULL

SELECT id, flag, count(*) OVER (PARTITION BY flag) FROM emp LEFT JOIN (SELECT DISTINCT boss, 1 AS flag FROM emp) AS b ON id = b.boss ORDER BY flag, id
----
1 | 1 | 2
3 | 1 | 2
2 | NULL | 4
4 | NULL | 4
5 | NULL | 4
6 | NULL | 4

SELECT flag, count(*) FROM emp LEFT JOIN (SELECT dept AS k, 'yes' AS flag FROM dept) AS d ON id * 10 = k + 10 GROUP BY flag ORDER BY flag
----
yes | 3
NULL | 3

SELECT id FROM emp AS e ORDER BY EXISTS (SELECT 1 FROM emp WHERE boss = e.id) DESC, id
----
1
3
2
4
5
6

WITH totals AS (SELECT dept, count(*) AS n FROM emp GROUP BY dept) SELECT t.dept, id, sum(n) FROM totals AS t JOIN emp ON emp.dept = t.dept GROUP BY t.dept, id ORDER BY t.dept, id DESC
----
10 | 2 | 2
10 | 1 | 2
20 | 6 | 3
20 | 4 | 3
20 | 3 | 3

WITH totals AS (SELECT dept FROM emp GROUP BY dept), pairs AS (SELECT t.dept, id FROM totals AS t JOIN emp ON emp.dept = t.dept GROUP BY t.dept, id) SELECT count(*), (SELECT count(*) FROM (SELECT dept FROM pairs GROUP BY dept, id) AS g) FROM dept LEFT JOIN pairs USING (dept)
----
7 | 5

SELECT id, title FROM emp LEFT JOIN dept AS d ON emp.dept = d.dept WHERE emp.dept + 1 <> 11 AND concat(emp.dept, 'x') LIKE '%x' ORDER BY 1
----
3 | ops
4 | ops
6 | ops

SELECT e.id, b.id FROM emp AS e LEFT JOIN emp AS b ON e.name = b.name WHERE concat(e.name, 'x') = 'x' OR length(e.name) = 3 ORDER BY 1
----
1 | 1
2 | 2
5 | NULL
