emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT id, NAME, e.pay, id AS "Two Words", count(*) OVER () AS N FROM emp AS e WHERE id = 1 -- names
----
id | name | pay | Two Words | n
1 | Ann | 100.50 | 1 | 1

SELECT count(*), sum(id), max(id) + 1, coalesce(max(id), 0), min(id)::TEXT, 1, 'a', upper(min(name)) FROM emp -- names
----
count | sum | ?column? | coalesce | min | ?column? | ?column? | upper
6 | 21 | 7 | 6 | 1 | 1 | a | ANN

SELECT * FROM (VALUES (1, 2)) AS t -- names
----
column1 | column2
1 | 2

SELECT * FROM (SELECT id, id, 1 AS x FROM emp WHERE id = 1) AS s -- names
----
id | id | x
1 | 1 | 1

SELECT * FROM emp AS e(a, b) WHERE a = 1 -- names
----
a | b | dept | pay | hired | boss
1 | Ann | 10 | 100.50 | 2020-01-15 | NULL

SELECT * FROM generate_series(1, 1) AS g -- names
----
g
1

SELECT * FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY AS u -- names
----
u | ordinality
a | 1
b | 2

SELECT "ID" FROM emp WHERE id = 1 -- names
----
error: unknown column `ID`

VALUES (1, 'a'), (2.5, NULL) ORDER BY 1 DESC
----
2.5 | NULL
1 | a

SELECT id FROM emp ORDER BY pay DESC, id
----
4
6
1
2
3
5

SELECT id FROM emp ORDER BY pay NULLS FIRST, name DESC NULLS LAST LIMIT 4 OFFSET 1
----
5
3
2
1

SELECT -id AS id FROM emp ORDER BY id LIMIT 2
----
-6
-5

SELECT -id AS id FROM emp ORDER BY id + 0 LIMIT 2
----
-1
-2

SELECT id FROM emp ORDER BY 2
----
error: ORDER BY 2 is not a position from 1 to 1

SELECT id FROM emp ORDER BY id LIMIT ALL OFFSET 5
----
6

SELECT id FROM emp ORDER BY id LIMIT NULL OFFSET 2 + 3
----
6

SELECT id FROM emp LIMIT 0
----

SELECT id FROM emp LIMIT -1
----
error: LIMIT cannot be negative

SELECT id FROM emp ORDER BY id OFFSET 1 ROWS FETCH NEXT 1 ROW ONLY
----
2

SELECT i FROM (VALUES (INTERVAL '1 day'), (INTERVAL '30 hours'), (INTERVAL '1 month')) AS t(i) ORDER BY i DESC
----
1 mon
30:00:00
1 day

SELECT DISTINCT dept, pay > 80 FROM emp ORDER BY 1, 2
----
10 | f
10 | t
20 | f
20 | t
20 | NULL
NULL | f

SELECT DISTINCT ON (dept) name, pay FROM emp ORDER BY dept, pay DESC NULLS LAST LIMIT 2
----
Ann | 100.50
Ed | 120.00

SELECT DISTINCT ON (1) id % 2 AS odd, id FROM emp ORDER BY odd, id DESC
----
0 | 6
1 | 5

SELECT dept FROM emp UNION SELECT dept FROM dept ORDER BY 1
----
10
20
30
NULL

SELECT dept FROM emp INTERSECT SELECT dept FROM dept ORDER BY 1
----
10
20
NULL

SELECT dept FROM dept EXCEPT SELECT dept FROM emp
----
30

SELECT dept FROM emp EXCEPT ALL SELECT dept FROM dept ORDER BY 1
----
10
20
20

SELECT dept FROM emp INTERSECT ALL SELECT dept FROM emp WHERE id > 3 ORDER BY 1
----
20
20
NULL

SELECT 1 UNION SELECT 2 INTERSECT SELECT 3
----
1

(SELECT id FROM emp ORDER BY id DESC LIMIT 1) UNION ALL (SELECT 0.5) ORDER BY id
----
0.5
6

SELECT 1 AS a UNION ALL SELECT 'x'
----
error: cannot convert 'x' to INTEGER

SELECT hired FROM emp WHERE id = 1 UNION ALL SELECT '2030-01-01' ORDER BY 1
----
2020-01-15
2030-01-01

SELECT NULL AS a UNION ALL SELECT 1 ORDER BY 1
----
1
NULL

SELECT 1, 2 UNION SELECT 1
----
error: the sides of UNION have 2 and 1 columns

SELECT a, count(*) FROM (SELECT id AS a FROM emp UNION ALL SELECT boss FROM emp UNION ALL SELECT 1) AS u WHERE a < 4 GROUP BY a ORDER BY a
----
1 | 4
2 | 1
3 | 3

WITH e AS (SELECT * FROM emp WHERE id < 3), emp AS (SELECT id + 10 AS id FROM emp) SELECT a.id, b.id, (SELECT max(id) FROM emp) FROM e AS a JOIN e AS b ON a.id <= b.id ORDER BY 1, 2
----
1 | 1 | 16
1 | 2 | 16
2 | 2 | 16

WITH a(x) AS MATERIALIZED (SELECT 1) SELECT * FROM (WITH a AS (SELECT x + 1 AS y FROM a) SELECT * FROM a) AS s
----
2

WITH RECURSIVE chain AS (SELECT id, name::TEXT AS path, 0 AS depth, ARRAY[id] AS seen FROM emp WHERE boss IS NULL UNION ALL SELECT e.id, path || '>' || coalesce(e.name, '?'), depth + 1, array_append(seen, e.id) FROM emp AS e JOIN chain ON e.boss = chain.id) SELECT * FROM chain ORDER BY id
----
1 | Ann | 0 | {1}
2 | Ann>Bob | 1 | {1,2}
3 | Ann>Cy | 1 | {1,3}
4 | Ann>Cy>Di | 2 | {1,3,4}
5 | Ann>Cy>? | 2 | {1,3,5}
6 | Ed | 0 | {6}

WITH RECURSIVE n(x) AS (SELECT 1 UNION SELECT x % 3 + 1 FROM n) SELECT a.x, b.x FROM n AS a JOIN n AS b ON a.x = b.x + 1 ORDER BY 1
----
2 | 1
3 | 2

WITH RECURSIVE plain AS (SELECT 1 AS x UNION ALL SELECT 2), days(d) AS (SELECT DATE '2024-02-28' UNION ALL SELECT (d + INTERVAL '1 day')::DATE FROM days WHERE d < '2024-03-01') SELECT d, (SELECT sum(x) FROM plain) FROM days ORDER BY 1
----
2024-02-28 | 3
2024-02-29 | 3
2024-03-01 | 3

SELECT x FROM (SELECT NULL AS x) AS s WHERE x IS NULL ORDER BY x
----
NULL

SELECT id FROM emp WHERE NULL
----

SELECT id FROM emp WHERE pay > 80.004 AND id <> 1.5 AND id < 3000000000 AND dept IN (10, 20.0) ORDER BY 1
----
1
6

SELECT id FROM emp WHERE id > 0 AND 10 / (id - 6) < 0 AND CASE WHEN id = 1 THEN 0 ELSE 1 / (id - 1) END >= 0 AND id < 6 AND FALSE
----

SELECT id, CASE WHEN id = 1 THEN NULL ELSE 10 % (id - 1) END, CASE WHEN name ~ '^[0-9]+$' THEN name::INT END FROM emp ORDER BY 1
----
1 | NULL | NULL
2 | 0 | NULL
3 | 0 | NULL
4 | 1 | NULL
5 | 2 | NULL
6 | 0 | NULL

SELECT x::INT FROM (SELECT * FROM (VALUES ('1'), ('x')) AS t(x) WHERE x <> 'x') AS s WHERE x::INT > 0
----
1

SELECT id, id IS NULL OR id <> id, NOT (pay > 80), boss = boss, boss NOT IN (1), (boss = 1) = TRUE, name LIKE '%' FROM emp ORDER BY 1
----
1 | f | f | NULL | NULL | NULL | t
2 | f | t | t | f | t | t
3 | f | t | t | f | t | t
4 | f | NULL | t | t | f | t
5 | f | t | t | t | f | NULL
6 | f | f | NULL | NULL | NULL | t

SELECT d FROM dept AS d WHERE dept = 10
----
(10,sales)

SELECT nosuch FROM emp
----
error: unknown column `nosuch`

SELECT x.id FROM emp
----
error: unknown table or alias `x`

SELECT * FROM nosuch
----
error: unknown table `nosuch`

SELECT year, month, value, date, type FROM (SELECT 1 AS year, 2 AS month, 3 AS value, 4 AS date, 5 AS type) AS t
----
1 | 2 | 3 | 4 | 5

SELECT t.order, t."select" FROM (SELECT 1 AS order, 2 AS select) AS t
----
1 | 2

SELECT pay FROM emp ORDER BY pay FETCH FIRST 2 ROWS WITH TIES
----
55.25
80.00
80.00

SELECT DISTINCT dept FROM emp ORDER BY id
----
error: with SELECT DISTINCT, what ORDER BY uses must be in the select list

SELECT CASE WHEN TRUE THEN 1 END, DATE '2024-01-01', (SELECT max(id) FROM emp), EXISTS (SELECT 1), ARRAY[1], extract(year FROM hired), trim(name), 1::INT::TEXT, id::INT::TEXT FROM emp WHERE id = 1 -- names
----
case | date | max | exists | array | extract | btrim | text | id
1 | 2024-01-01 | 6 | t | {1} | 2020 | Ann | 1 | 1

SELECT * FROM unnest(ARRAY[1, 2], ARRAY['a']) AS u(n, t)
----
1 | a
2 | NULL

SELECT * FROM dept, (SELECT title) AS s
----
error: unknown column `title`

SELECT 1 FROM emp, emp
----
error: the name `emp` is used twice in FROM

raw := SELECT * FROM (VALUES ('12', 0, '2024-01-05', '{"a": 1}'), ('x', 2, 'soon', 'oops'), ('7', 5, '2023-01-05', '{"a": 2}'), ('', 1, '', '')) AS t(s, n, d, j)

SELECT s FROM raw WHERE s ~ '^[0-9]+$' AND s::INT > 10
----
12

SELECT s FROM (SELECT s, s::INT AS i, d::DATE AS day FROM raw WHERE s ~ '^[0-9]+$') AS t WHERE i > 5 AND day > '2024-01-01'
----
12

SELECT s FROM (SELECT s FROM raw WHERE length(j) > 4) AS t WHERE s::INT < 10
----
7

SELECT n FROM raw WHERE n <> 0 AND 10 / n > 3 ORDER BY 1
----
1
2

SELECT n FROM raw WHERE n = 0 OR 10 / n > 5 ORDER BY 1
----
0
1

SELECT sum(CASE WHEN s ~ '^[0-9]+$' AND s::INT > 10 THEN 1 ELSE 0 END), count(CASE WHEN n = 0 OR 10 / n > 5 THEN 1 END) FROM raw
----
1 | 2

SELECT CASE WHEN s ~ '^[0-9]+$' THEN s::INT + s::INT END, CASE WHEN length(j) > 4 THEN s::INT END, coalesce(nullif(n, 0), s::INT) FROM raw ORDER BY n
----
24 | 12 | 12
NULL | NULL | 1
NULL | NULL | 2
14 | 7 | 5

SELECT sum(s::INT) FILTER (WHERE n <> 2) FROM raw WHERE s ~ '^[0-9]+$'
----
19

SELECT r.s, e.id FROM (SELECT s FROM raw WHERE s ~ '^[0-9]+$') AS r JOIN emp AS e ON r.s::INT = e.id + 6 ORDER BY 1
----
12 | 6
7 | 1

SELECT top, output, sort, open FROM (SELECT 1 AS top, 2 output, 3 sort, 4 open) AS settings
----
1 | 2 | 3 | 4

SELECT CASE WHEN s ~ '^[0-9]+$' THEN s::INT > 10 ELSE FALSE END FROM raw ORDER BY n
----
t
f
f
f

SELECT n FROM raw WHERE CASE WHEN s ~ '^[0-9]+$' THEN s::INT > 10 END
----
0

SELECT id AS a FROM emp WHERE FALSE UNION ALL SELECT DISTINCT dept AS b FROM emp ORDER BY 1
----
10
20
NULL

SELECT c.id, o.dept FROM emp AS c JOIN (SELECT id, dept FROM emp) AS o USING (id) WHERE c.hired >= '2021-01-01' AND c.hired < DATE '2021-01-01' + 365 ORDER BY c.id
----
2 | 10
3 | 20

SELECT upper(name) AS n FROM emp GROUP BY upper(name) HAVING upper(name) > 'B' ORDER BY length(upper(name)), n
----
CY
DI
ED
BOB

SELECT CASE WHEN pay >= 100 THEN 'high' WHEN pay >= 60 AND id > 1 THEN 'mid' ELSE 'low' END AS band, count(*) FROM emp GROUP BY CASE WHEN pay >= 100 THEN 'high' WHEN pay >= 60 AND id > 1 THEN 'mid' ELSE 'low' END ORDER BY 1
----
high | 2
low | 2
mid | 2

SELECT date_trunc('year', hired)::DATE, round(100.0 * count(*) / sum(count(*)) OVER (), 1), round(avg(pay), 2), sum(pay) / nullif(count(pay), 0) FROM emp GROUP BY 1 ORDER BY 1
----
2019-01-01 | 16.7 | 120.00 | 120.0000000000000000
2020-01-01 | 16.7 | 100.50 | 100.5000000000000000
2021-01-01 | 33.3 | 80.00 | 80.0000000000000000
2023-01-01 | 16.7 | NULL | NULL
NULL | 16.7 | 55.25 | 55.2500000000000000

SELECT id, round((pay - lag(pay) OVER (ORDER BY id)) / nullif(lag(pay) OVER (ORDER BY id), 0) * 100, 2), (pay / 3)::DECIMAL(10,2), floor(pay / 7), pay * 1.19, ceil(id / 2.0) FROM emp ORDER BY 1
----
1 | NULL | 33.50 | 14 | 119.5950 | 1
2 | -20.40 | 26.67 | 11 | 95.2000 | 1
3 | 0.00 | 26.67 | 11 | 95.2000 | 2
4 | NULL | NULL | NULL | NULL | 2
5 | NULL | 18.42 | 7 | 65.7475 | 3
6 | 117.19 | 40.00 | 17 | 142.8000 | 3

SELECT hired, count(*) FROM emp GROUP BY hired HAVING hired > TIMESTAMP '2021-06-01 10:00:00' ORDER BY 1
----
2021-06-03 | 1
2023-02-28 | 1

SELECT pay FROM emp WHERE pay::FLOAT8 > 80 OR pay = 55.25::FLOAT8 ORDER BY pay::TEXT
----
100.50
120.00
55.25

SELECT d::DATE, count(id) FROM generate_series((SELECT min(hired) FROM emp WHERE id IN (2, 3)), (SELECT max(hired) FROM emp WHERE id IN (2, 3)), INTERVAL '1 day') AS g(d) LEFT JOIN emp ON hired = d GROUP BY 1 ORDER BY 1
----
2021-06-01 | 1
2021-06-02 | 0
2021-06-03 | 1

WITH span AS (SELECT min(hired) AS a, max(hired) AS b FROM emp WHERE dept = 10) SELECT count(*) FROM span, generate_series(a, b, INTERVAL '1 month') AS m
----
17

SELECT CAST(id AS VARCHAR) || '-' || CAST(hired AS TEXT), CAST(pay AS DOUBLE PRECISION), CAST(hired AS TIMESTAMP WITH TIME ZONE), md5(concat_ws('|', id, name, pay, hired)) FROM emp ORDER BY id
----
1-2020-01-15 | 100.5 | 2020-01-15 00:00:00+00 | 6c0cf805203a27966ac69504c6dd365f
2-2021-06-01 | 80 | 2021-06-01 00:00:00+00 | c0ca4b1be4e891c7ca80a691a2804cfe
3-2021-06-03 | 80 | 2021-06-03 00:00:00+00 | 9018428b9d3297b1710ebc0a2a03b5da
4-2023-02-28 | NULL | 2023-02-28 00:00:00+00 | ba442cd8258d7815874634bff76bdf92
NULL | 55.25 | NULL | 76944fe06b4033729330b55e903f36fe
6-2019-11-30 | 120 | 2019-11-30 00:00:00+00 | 9be1b488ae0ca262e4bd9da32c86eaff

SELECT e.name "Name", count(*) total, 1 AS "a.b" FROM emp e WHERE e.name IS NOT NULL GROUP BY "Name" ORDER BY total, "Name", "a.b" LIMIT 2 -- names
----
Name | total | a.b
Ann | 1 | 1
Bob | 1 | 1

SELECT ALL x.* FROM ((SELECT 1 AS a) UNION (SELECT 2)) x ORDER BY (a) DESC
----
2
1

SELECT 1 WHERE 1 IN ((SELECT 1), 2) AND 2 IN ((SELECT id FROM emp))
----
1

SELECT id FROM emp WHERE (hired, id) > ('2021-06-01', 2) ORDER BY 1
----
3
4

SELECT INTERVAL '1 day' * id, hired + id, hired - INTERVAL '1' YEAR, age(DATE '2024-01-01', hired) > INTERVAL '3 years' FROM emp ORDER BY 1
----
1 day | 2020-01-16 | 2019-01-15 00:00:00 | t
2 days | 2021-06-03 | 2020-06-01 00:00:00 | f
3 days | 2021-06-06 | 2020-06-03 00:00:00 | f
4 days | 2023-03-04 | 2022-02-28 00:00:00 | f
5 days | NULL | NULL | NULL
6 days | 2019-12-06 | 2018-11-30 00:00:00 | t

SELECT left(name, 1) left_one, right(name, 1), position('n' IN name), time, timestamp, interval FROM emp, (SELECT 1 AS time, 2 AS timestamp, 3 AS interval) AS k WHERE id = 1
----
A | n | 2 | 1 | 2 | 3

SELECT key, value, position, user_id, level, rank, count, text, format, sample, start, view FROM (SELECT 1 AS key, 2 AS value, 3 AS position, 4 AS user_id, 5 AS level, 6 AS rank, 7 AS count, 8 AS text, 9 AS format, 10 AS sample, 11 AS start, 12 AS view) AS t
----
1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11 | 12

SELECT name FROM emp WHERE hired > now() - INTERVAL '100 years' AND hired < current_date + 1 AND name ~~* 'a%'
----
Ann

SELECT to_char(hired, 'YYYY-MM'), date_part('year', age(DATE '2024-01-01', hired))::INT, (hired + TIME '10:00')::TEXT, extract(epoch FROM hired::TIMESTAMP - TIMESTAMP '2020-01-01') / 86400 FROM emp WHERE id = 1
----
2020-01 | 3 | 2020-01-15 10:00:00 | 14.0000000000000000

SELECT * FROM (SELECT id FROM emp ORDER BY id) AS s LIMIT 1
----
1

SELECT array_agg(id) FROM (SELECT id FROM emp ORDER BY id DESC) AS s
----
{6,5,4,3,2,1}

SELECT string_agg(name, ',') FROM (SELECT name FROM emp ORDER BY hired) AS s
----
Ed,Ann,Bob,Cy,Di

SELECT id, row_number() OVER () FROM (SELECT id FROM emp ORDER BY id DESC) AS s
----
6 | 1
5 | 2
4 | 3
3 | 4
2 | 5
1 | 6

SELECT * FROM jsonb_to_recordset('[{"a": 1, "b": "x"}]') AS t(a INT, b TEXT)
----
1 | x

SELECT sum(x), avg(x), sum(x)::TEXT FROM (SELECT s::NUMERIC AS x FROM (VALUES ('1.5'), ('2.25')) AS t(s)) AS n
----
3.75 | 1.8750000000000000 | 3.75

SELECT round(sum(pay) / sum(id) * sum(pay) / 7 * 100, 4), round(power(max(pay) / min(pay), 1.0 / 3) - 1, 6) FROM emp
----
129168.7500 | 0.295039

SELECT date_trunc('month', hired)::DATE + 1, hired BETWEEN '2020-01-01' AND '2020-12-31', (pay > 90)::INT, pay::INT % 7 FROM emp WHERE id = 1
----
2020-01-02 | t | 1 | 3

SELECT boss, dept, 2, name FROM emp WHERE id < 3 UNION ALL SELECT boss, boss, id, name FROM emp WHERE id > 4 ORDER BY 1, 2, 3, 4
----
1 | 10 | 2 | Bob
3 | 3 | 5 | NULL
NULL | 10 | 2 | Ann
NULL | NULL | 6 | Ed

SELECT count(*), sum(n), max(n) FROM generate_series(300000, 1, -2) AS t(n)
----
150000 | 22500150000 | 300000

SELECT count(*) FROM generate_series(1, 200000) AS a(n) JOIN generate_series(1, 200000) AS b(n) USING (n) WHERE n > 5
----
199995
