emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT id, NAME, e.pay, id AS "Two Words", count(*) OVER () AS N FROM emp AS e WHERE id = 1 -- names
----
id | name | pay | Two Words | N
1 | Ann | 100.50 | 1 | 1

SELECT count(*), sum(id), max(id) + 1, coalesce(max(id), 0), min(id)::TEXT, 1, 'a', abs(min(pay)) FROM emp -- names
----
count_star() | sum(id) | (max(id) + 1) | COALESCE(max(id), 0) | CAST(min(id) AS VARCHAR) | 1 | 'a' | abs(min(pay))
6 | 21 | 7 | 6 | 1 | 1 | a | 55.25

SELECT * FROM (VALUES (1, 2)) AS t -- names
----
col0 | col1
1 | 2

SELECT * FROM (SELECT id, id, 1 AS x FROM emp WHERE id = 1) AS s -- names
----
id | id_1 | x
1 | 1 | 1

SELECT * FROM emp AS e(a, b) WHERE a = 1 -- names
----
a | b | dept | pay | hired | boss
1 | Ann | 10 | 100.50 | 2020-01-15 | NULL

SELECT * FROM generate_series(1, 1) AS g -- names
----
generate_series
1

SELECT * FROM unnest(ARRAY['a', 'b']) WITH ORDINALITY AS u -- names
----
unnest | ordinality
a | 1
b | 2

SELECT "ID" FROM emp WHERE id = 1 -- names
----
id
1

VALUES (1, 'a'), (2.5, NULL) ORDER BY 1 DESC
----
2.5 | NULL
1.0 | a

SELECT id FROM emp ORDER BY pay DESC, id
----
6
1
2
3
5
4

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
1 month
30:00:00
1 day

SELECT DISTINCT dept, pay > 80 FROM emp ORDER BY 1, 2
----
10 | false
10 | true
20 | false
20 | true
20 | NULL
NULL | false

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
6.0

SELECT 1 AS a UNION ALL SELECT 'x'
----
1
x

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
1 | Ann | 0 | [1]
2 | Ann>Bob | 1 | [1, 2]
3 | Ann>Cy | 1 | [1, 3]
4 | Ann>Cy>Di | 2 | [1, 3, 4]
5 | Ann>Cy>? | 2 | [1, 3, 5]
6 | Ed | 0 | [6]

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
1 | false | false | NULL | NULL | NULL | true
2 | false | true | true | false | true | true
3 | false | true | true | false | true | true
4 | false | NULL | true | true | false | true
5 | false | true | true | true | false | NULL
6 | false | false | NULL | NULL | NULL | true

SELECT d FROM dept AS d WHERE dept = 10
----
{'dept': 10, 'title': sales}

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

FROM dept ORDER BY ALL DESC
----
30 | empty
20 | ops
10 | sales
NULL | none

FROM emp SELECT id, name, WHERE id = 1
----
1 | Ann

SELECT * EXCLUDE (hired, boss) REPLACE (pay * 2 AS pay) RENAME (id AS key) FROM emp WHERE id = 1 -- names
----
key | name | dept | pay
1 | Ann | 10 | 201.00

SELECT e.* EXCLUDE dept, d.title FROM emp AS e JOIN dept AS d USING (dept) WHERE id = 1 -- names
----
id | name | pay | hired | boss | title
1 | Ann | 100.50 | 2020-01-15 | NULL | sales

SELECT * EXCLUDE (nosuch) FROM emp
----
error: unknown column `nosuch`

SELECT max(COLUMNS('^(id|pay)$')), min(COLUMNS(['name'])) FROM emp -- names
----
id | pay | name
6 | 120.00 | Ann

SELECT COLUMNS(* EXCLUDE (title)) + 1 FROM dept ORDER BY 1 -- names
----
dept
11
21
31
NULL

SELECT id FROM emp WHERE COLUMNS(*) IS NOT NULL ORDER BY 1
----
2
3

SELECT id + 1 AS id, id AS same, same * 2 AS twice FROM emp WHERE twice = 2
----
2 | 1 | 2

SELECT 1 AS a, 'x' AS b UNION BY NAME SELECT 2.5 AS A, TRUE AS c ORDER BY a -- names
----
a | b | c
1.0 | x | NULL
2.5 | NULL | true

SELECT DISTINCT dept FROM emp WHERE id IN (1, 3) ORDER BY id DESC
----
20
10

SELECT * FROM range(2) -- names
----
range
0
1

SELECT range FROM range(10, 0, -4) ORDER BY 1
----
2
6
10

SELECT s.* FROM (SELECT {'a': 1, 'b': 2} AS s) -- names
----
a | b
1 | 2

SELECT unnest({'a': 1, 'b': {'c': 2}}) -- names
----
a | b
1 | {'c': 2}

SELECT unnest([{'a': 1, 'b': {'c': 2}}], recursive := true) -- names
----
a | c
1 | 2

SELECT * FROM (SELECT dept, boss, pay FROM emp) PIVOT (sum(pay) FOR dept IN (10, 20 AS ops)) ORDER BY boss -- names
----
boss | 10 | ops
1 | 80.00 | 80.00
3 | NULL | NULL
NULL | 100.50 | 120.00

SELECT * FROM (SELECT dept, pay FROM emp) PIVOT (count(*) AS n, avg(pay) AS mean FOR dept IN (10, 30)) -- names
----
10_n | 10_mean | 30_n | 30_mean
2 | 90.25 | 0 | NULL

SELECT * FROM (SELECT id, dept, boss FROM emp WHERE id < 3) UNPIVOT (v FOR k IN (dept, boss)) ORDER BY ALL -- names
----
id | k | v
1 | dept | 10
2 | boss | 1
2 | dept | 10

PIVOT emp ON dept IN (10, 20) USING sum(pay) GROUP BY boss ORDER BY boss -- names
----
boss | 10 | 20
1 | 80.00 | 80.00
3 | NULL | NULL
NULL | 100.50 | 120.00

UNPIVOT (SELECT id, dept, boss FROM emp WHERE id < 3) ON dept, boss INTO NAME k VALUE v ORDER BY ALL -- names
----
id | k | v
1 | dept | 10
2 | boss | 1
2 | dept | 10

SELECT twice: id * 2, n: name FROM emp WHERE id = 1 -- names
----
twice | n
2 | Ann

SELECT * FROM VALUES (1), (2) AS t(a) ORDER BY a
----
1
2

SELECT id FROM emp WHERE id IN [1, 2] AND id NOT IN [2] AND boss IS NULL
----
1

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

SELECT TRY(s::INT), TRY(ln(n)), TRY(d::DATE + 1) FROM raw ORDER BY n
----
12 | NULL | 2024-01-06
NULL | 0.0 | NULL
NULL | 0.6931471805599453 | NULL
7 | 1.6094379124341003 | 2023-01-06

SELECT j ->> 'a' FROM raw WHERE json_valid(j) AND (j ->> 'a') = '2'
----
2

WITH wide AS (PIVOT (SELECT dept, boss FROM emp) ON boss IN (1, 3)) SELECT * FROM wide ORDER BY 1 -- names
----
dept | 1 | 3
10 | 1 | 0
20 | 1 | 1
NULL | 0 | 1

UNPIVOT (SELECT id, dept, boss FROM emp WHERE id = 2) ON COLUMNS(* EXCLUDE (id)) ORDER BY ALL -- names
----
id | name | value
2 | boss | 1
2 | dept | 10

SELECT CASE WHEN s ~ '^[0-9]+$' THEN s::INT > 10 ELSE FALSE END FROM raw ORDER BY n
----
true
false
false
false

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
2019-01-01 | 16.7 | 120.0 | 120.0
2020-01-01 | 16.7 | 100.5 | 100.5
2021-01-01 | 33.3 | 80.0 | 80.0
2023-01-01 | 16.7 | NULL | NULL
NULL | 16.7 | 55.25 | 55.25

SELECT id, round((pay - lag(pay) OVER (ORDER BY id)) / nullif(lag(pay) OVER (ORDER BY id), 0) * 100, 2), (pay / 3)::DECIMAL(10,2), floor(pay / 7), pay * 1.19, ceil(id / 2.0) FROM emp ORDER BY 1
----
1 | NULL | 33.50 | 14.0 | 119.5950 | 1.0
2 | -20.4 | 26.67 | 11.0 | 95.2000 | 1.0
3 | 0.0 | 26.67 | 11.0 | 95.2000 | 2.0
4 | NULL | NULL | NULL | NULL | 2.0
5 | NULL | 18.42 | 7.0 | 65.7475 | 3.0
6 | 117.19 | 40.00 | 17.0 | 142.8000 | 3.0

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
2-2021-06-01 | 80.0 | 2021-06-01 00:00:00+00 | c0ca4b1be4e891c7ca80a691a2804cfe
3-2021-06-03 | 80.0 | 2021-06-03 00:00:00+00 | 9018428b9d3297b1710ebc0a2a03b5da
4-2023-02-28 | NULL | 2023-02-28 00:00:00+00 | ba442cd8258d7815874634bff76bdf92
NULL | 55.25 | NULL | 76944fe06b4033729330b55e903f36fe
6-2019-11-30 | 120.0 | 2019-11-30 00:00:00+00 | 9be1b488ae0ca262e4bd9da32c86eaff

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
error: cannot compare STRUCT(#1 DATE, #2 INTEGER) with STRUCT(#1 VARCHAR, #2 INTEGER)

SELECT INTERVAL '1 day' * id, hired + id, hired - INTERVAL '1' YEAR, age(DATE '2024-01-01', hired) > INTERVAL '3 years' FROM emp ORDER BY 1
----
1 day | 2020-01-16 | 2019-01-15 00:00:00 | true
2 days | 2021-06-03 | 2020-06-01 00:00:00 | false
3 days | 2021-06-06 | 2020-06-03 00:00:00 | false
4 days | 2023-03-04 | 2022-02-28 00:00:00 | false
5 days | NULL | NULL | NULL
6 days | 2019-12-06 | 2018-11-30 00:00:00 | true

SELECT left(name, 1) left_one, right(name, 1), position('n' IN name), time, timestamp, interval FROM emp, (SELECT 1 AS time, 2 AS timestamp, 3 AS interval) AS k WHERE id = 1
----
A | n | 2 | 1 | 2 | 3

SELECT key, value, position, user_id, level, rank, count, text, format, sample, start, view FROM (SELECT 1 AS key, 2 AS value, 3 AS position, 4 AS user_id, 5 AS level, 6 AS rank, 7 AS count, 8 AS text, 9 AS format, 10 AS sample, 11 AS start, 12 AS view) AS t
----
1 | 2 | 3 | 4 | 5 | 6 | 7 | 8 | 9 | 10 | 11 | 12

SELECT name.upper().len(), hired.year(), pay.round(1) FROM emp WHERE id = 1
----
3 | 2020 | 100.5

SELECT id.sum(), list(id).list_sort()[1] FROM emp
----
21 | 1

SELECT * FROM emp ORDER BY ALL LIMIT 1
----
1 | Ann | 10 | 100.50 | 2020-01-15 | NULL

SELECT COLUMNS(c -> c LIKE 'd%') FROM emp WHERE id = 1
----
10

SELECT COLUMNS('dept') AS 'x_\0' FROM emp WHERE id = 1 -- names
----
x_dept
10

SELECT id FROM emp ORDER BY COLUMNS('dept|pay') DESC, id
----
6
3
4
1
2
5

SELECT date_trunc('month', hired) + INTERVAL 1 MONTH - INTERVAL 1 DAY, strftime(hired, '%Y-%m'), datediff('day', hired, DATE '2024-01-01') / 365.25, hired::VARCHAR[1:4] FROM emp WHERE id = 1
----
error: syntax error: expected ], found :

SELECT unnest(string_split('a,b', ',')) AS x, generate_subscripts(string_split('a,b', ','), 1) AS i
----
a | 1
b | 2

SELECT x FROM unnest([1, 2]) AS x
----
{'unnest': 1}
{'unnest': 2}

SELECT unnest FROM unnest([1, 2])
----
1
2

SELECT i FROM range(1, 3) t(i), range(i) ORDER BY 1
----
1
2
2

SELECT CASE WHEN id > 1 THEN TRUE ELSE 0 END, CASE WHEN id = 1 THEN '1' ELSE 2 END, id IN ('1', 2.0), name = 1 IS NULL FROM emp WHERE id = 5
----
1 | 2 | false | true

SELECT dept, list(DISTINCT boss ORDER BY boss), string_agg(DISTINCT boss, '|' ORDER BY boss) FROM emp GROUP BY ALL ORDER BY ALL
----
10 | [1, NULL] | 1
20 | [1, 3, NULL] | 1|3
NULL | [3] | 3

SELECT dept AS d, max(pay) FROM emp GROUP BY ALL HAVING max(pay) > 100 ORDER BY d
----
10 | 100.50
20 | 120.00

SELECT dept, pay - max(pay) FROM emp GROUP BY ALL ORDER BY ALL
----
error: the column `pay` must be in GROUP BY or inside an aggregate

SELECT mode() WITHIN GROUP (ORDER BY dept), quantile_cont(id, [0.5]), listagg(id) FROM emp WHERE id = 1
----
10 | [1.0] | 1

SELECT id, row_number() OVER (PARTITION BY dept ORDER BY pay DESC) = 1 AS best FROM emp QUALIFY best ORDER BY id
----
1 | true
5 | true
6 | true

SELECT 1 AS a UNION ALL SELECT 2 ORDER BY a DESC LIMIT 1
----
2

SELECT if(id = 1, error('stop'), id) FROM emp WHERE id = 2
----
2

SELECT make_date(year(hired), 1, 1), dayofmonth(hired), week(hired), monthname(hired)[:3], epoch(hired)::BIGINT, to_timestamp(epoch(hired))::DATE FROM emp WHERE id = 1
----
2020-01-01 | 15 | 3 | Jan | 1579046400 | 2020-01-15

SELECT dept, first(id), last(id), list(id), any_value(name) FROM (SELECT id, dept, name FROM emp ORDER BY hired DESC LIMIT 5) WHERE id > 0 GROUP BY dept ORDER BY dept
----
10 | 2 | 1 | [2, 1] | Bob
20 | 4 | 6 | [4, 3, 6] | Di

WITH sorted AS (SELECT id FROM emp ORDER BY name DESC) SELECT id, lag(id) OVER (), row_number() OVER (), rank() OVER (), sum(id) OVER () FROM sorted ORDER BY id
----
1 | 2 | 5 | 1 | 21
2 | 3 | 4 | 1 | 21
3 | 4 | 3 | 1 | 21
4 | 6 | 2 | 1 | 21
5 | 1 | 6 | 1 | 21
6 | NULL | 1 | 1 | 21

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

SELECT count(*), max(range), typeof(max(range)) FROM range(200000)
----
200000 | 199999 | BIGINT

FROM range(5) t(i) WHERE i > 2 ORDER BY i
----
3
4

WITH o AS (FROM range(4) t(i) WHERE i <> 1) FROM o WHERE EXISTS (FROM o AS p WHERE p.i = o.i + 1) UNION ALL FROM o WHERE i IS DISTINCT FROM 0 ORDER BY 1
----
2
2
3

FROM (VALUES (1), (1)) t(i) GROUP BY i HAVING i = 1
----
1

FROM range(5) t(i) SELECT i QUALIFY row_number() OVER (ORDER BY i) = 1
----
0

FROM range(2) t(i) SELECT sum(i) OVER w AS s, i WINDOW w AS (ORDER BY i) ORDER BY i
----
0 | 0
1 | 1

SELECT list(c) AS l, string_agg(c) AS s, first(c) AS f, list(id ORDER BY id DESC) AS b FROM (VALUES (1, 'a'), (2, 'b')) t(id, c)
----
[a, b] | a,b | a | [2, 1]

SELECT arg_max(c, v) AS a, max(id, 2) AS b FROM (VALUES (1, 'a', 5), (2, 'b', 5)) t(id, c, v)
----
a | [2, 1]

WITH r AS (SELECT random() AS x FROM range(50)) SELECT count(*) FROM r a JOIN r b USING (x)
----
50

WITH r AS (SELECT uuid() AS x, i FROM (FROM range(9) t(i) ORDER BY i DESC)) SELECT (SELECT list(x) FROM r) = (SELECT list(x ORDER BY i DESC) FROM r)
----
true

WITH r AS (SELECT i % 3 AS g, sum(i) AS s FROM range(9) t(i) GROUP BY g) SELECT a.s, b.s FROM r a, r b WHERE a.g = 0 AND b.g = 2
----
9 | 15

SELECT count(*) FROM (SELECT random() AS x FROM range(9)) t WHERE (SELECT count(*) FROM range(3) u(i) WHERE i < x) IS NOT NULL
----
9

SELECT count(*), count(DISTINCT i) FROM (VALUES (INTERVAL 1 DAY), (INTERVAL 24 HOUR), (INTERVAL 1 MONTH), (INTERVAL 30 DAY), (NULL)) t(i) GROUP BY ROLLUP (i) ORDER BY 1, 2
----
1 | 0
2 | 1
2 | 1
5 | 2

SELECT count(*) OVER (PARTITION BY i), (SELECT count(*) FROM (SELECT INTERVAL 1 DAY UNION SELECT INTERVAL 24 HOUR)) FROM (VALUES (INTERVAL 1 DAY), (INTERVAL 24 HOUR)) t(i)
----
2 | 1
2 | 1

SELECT count(*) FROM (SELECT INTERVAL 1 DAY EXCEPT SELECT INTERVAL 24 HOUR)
----
0

SELECT s, n FROM (VALUES ('x'), ('2')) t(s) LEFT JOIN (VALUES (2)) u(n) ON s <> 'x' AND CASE WHEN s <> 'x' THEN s::INT END = n ORDER BY s
----
2 | 2
x | NULL

SELECT m, m > 'ok', enum_code(m), enum_range(m), typeof(m) FROM (SELECT s::ENUM('sad', 'ok', 'happy') AS m FROM (VALUES ('happy'), ('sad'), ('ok')) t(s)) ORDER BY m
----
sad | true | 0 | [sad, ok, happy] | ENUM('sad', 'ok', 'happy')
ok | false | 1 | [sad, ok, happy] | ENUM('sad', 'ok', 'happy')
happy | false | 2 | [sad, ok, happy] | ENUM('sad', 'ok', 'happy')

SELECT min(m), max(m), list(DISTINCT m ORDER BY m), count(TRY_CAST('no' AS ENUM('a'))) FROM (SELECT s::ENUM('sad', 'ok', 'happy') AS m FROM (VALUES ('happy'), ('sad'), ('ok')) t(s))
----
sad | happy | [sad, ok, happy] | 0

SELECT s::ENUM('a') FROM (VALUES ('b')) t(s)
----
error: cannot convert 'b' to ENUM('a')

SELECT s FROM (VALUES ('b'), ('A'), ('C')) t(s) ORDER BY s COLLATE NOCASE
----
A
b
C

SELECT lower(s), count(*) FROM (SELECT s COLLATE NOCASE AS s FROM (VALUES ('b'), ('B'), ('c')) t(s)) GROUP BY s ORDER BY 1
----
b | 2
c | 1

SELECT 'a' COLLATE NOCASE = 'A', 'a' COLLATE NOCASE LIKE 'A', 'á' COLLATE NOACCENT.NOCASE IN ('A', 'b'), contains('ab' COLLATE NOCASE, 'B')
----
true | true | true | true

SELECT hash(1), hash(-1::BIGINT), hash('a longer text, past 16'), hash(''), hash(NULL), hash(1, 'a'), hash([1, 2]), hash({a: 1.5, b: DATE '2026-01-01'}), hash(0.5::DOUBLE), hash(true), hash(INTERVAL 45 DAY), hash(-7::HUGEINT)
----
4717996019076358352 | 4939931809569846361 | 3241367035047730488 | 5104928228550385088 | 13787848793156543929 | 16748857609561410660 | 6530802887144669425 | 4242223830822529212 | 14878752034231939099 | 4717996019076358352 | 5602384761679259907 | 15853177635118681904

SELECT count(*) FROM range(100) USING SAMPLE 7
----
7

SELECT count(*) FROM range(100) t(i) WHERE i >= 0 USING SAMPLE reservoir(20%) REPEATABLE (3)
----
20

SELECT count(*) BETWEEN 800 AND 1200 FROM (SELECT 1 FROM range(10000)) t TABLESAMPLE 10% (bernoulli, 5)
----
true

WITH t AS (SELECT 1 AS x) TABLE t UNION ALL TABLE t
----
1
1

SELECT #2, #1 FROM (VALUES (1, 2), (3, 0)) ORDER BY #1
----
0 | 3
2 | 1

FROM range(10) ORDER BY 1 DESC LIMIT 25% OFFSET 1
----
8
7

FROM range(5) ORDER BY 1 LIMIT (SELECT 2) OFFSET (SELECT 1)
----
1
2

SELECT coalesce(*COLUMNS(*)), [*COLUMNS('a|c')] FROM (SELECT NULL::INT AS a, 2 AS b, 3 AS c)
----
2 | [NULL, 3]

SELECT * LIKE 'a%', COLUMNS('(.)_x') AS "\1" FROM (SELECT 1 AS ab, 2 AS b_x) -- names
----
ab | b
1 | 2

SELECT x FROM (SELECT 2 AS x) a UNION SELECT y + 1 FROM (SELECT 0 AS y) b ORDER BY y + 1
----
1
2

SELECT g, (SELECT count(*) FROM range(9) u(i) WHERE i < sum(t.v)) FROM (VALUES (1, 2), (2, 3), (2, 4)) t(g, v) GROUP BY g ORDER BY g
----
1 | 2
2 | 7

UNPIVOT (SELECT 1 AS a, 2 AS b, 3 AS c, 4 AS d) ON (a, b), (c, d) AS later INTO NAME n VALUES x, y
----
a_b | 1 | 2
later | 3 | 4

PIVOT (VALUES (1, 'a', 5), (2, 'b', 6)) ON col0 IN (1, 2), col1 IN ('a') USING sum(col2) -- names
----
1_a | 2_a
5 | NULL

SELECT t.s, q.x FROM (VALUES (10), (11), (2)) t(s) ASOF LEFT JOIN (VALUES (8, 0), (5, 1)) q(s, x) ON t.s >= q.s AND q.x + t.s > 10 ORDER BY 1
----
2 | NULL
10 | 1
11 | 0

SELECT t.s, q.s FROM (VALUES (10)) t(s) ASOF RIGHT JOIN (VALUES (8), (5)) q(s) ON t.s >= q.s ORDER BY 2
----
NULL | 5
10 | 8

SELECT i, sum(i) OVER (ORDER BY i // 2 RANGE BETWEEN 1 PRECEDING AND CURRENT ROW EXCLUDE TIES), avg(i) OVER (ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING EXCLUDE CURRENT ROW) FROM range(300) t(i) ORDER BY i DESC LIMIT 3
----
299 | 892 | 149.0
298 | 891 | 149.00334448160535
297 | 886 | 149.0066889632107

SELECT i, sum(i) OVER (ORDER BY i ROWS i % 3 PRECEDING), nth_value(i, i % 2 + 1) OVER (ORDER BY i), lead(i, i, -1) OVER (ORDER BY i), first_value(i ORDER BY -i) OVER (ORDER BY i) FROM range(4) t(i) ORDER BY i
----
0 | 0 | 0 | 0 | 0
1 | 1 | 1 | 2 | 1
2 | 3 | 0 | -1 | 2
3 | 3 | 1 | -1 | 3

SELECT to_json({j: '{"a": 1}'::JSON}), ({j: '[1]'::JSON}).j::INT[], ['"a"'::JSON]::VARCHAR, '{"a": 1}'::JSON::MAP(TEXT, INT)
----
{"j":{"a":1}} | [1] | ["a"] | {a=1}

SELECT json_structure('{"a": [1, null, 2.5], "b": [{"c": 1}, {"d": "x"}]}'), json_extract('{"x": {"k": 1}, "k": 0}', '$..k')::INT[], json_pretty('[1, {}]')
----
{"a":["DOUBLE"],"b":[{"c":"UBIGINT","d":"VARCHAR"}]} | [0, 1] | [\n    1,\n    {}\n]

SELECT struct_keys({a: 1}), struct_values({a: 1, b: 2}), struct_concat({a: 1}, {b: 2}), struct_contains((1, 2), 2), {a: 1}::MAP(TEXT, INT), '(1, x)'::ROW(a INT, b TEXT)
----
[a] | (1, 2) | {'a': 1, 'b': 2} | true | {a=1} | {'a': 1, 'b': x}

SELECT map_concat(MAP {'a': 1, 'c': 0}, NULL, MAP {'b': 3, 'a': 2}), map_contains_value(MAP {1: 2}, 2), MAP {'U1': 2}['U' || 1], repeat([1, 2], 2)
----
{a=2, c=0, b=3} | true | 2 | [1, 2, 1, 2]

SELECT histogram(x, [18, 65]), histogram_exact(x, [9, 31]), approx_top_k(x, 1), fsum(x), bit_xor(DISTINCT x) FROM (VALUES (9), (9), (30), (70), (NULL)) t(x)
----
{18=2, 65=1, 2147483647=1} | {9=2, 31=0, 2147483647=2} | [9] | 118.0 | 81

SELECT date_part(p, TIMESTAMP '2026-03-04 05:06:07'), date_trunc(p, TIMESTAMP '2026-03-04 05:06:07') FROM (VALUES ('month'), ('HOURS'), (NULL)) t(p)
----
3 | 2026-03-01 00:00:00
5 | 2026-03-04 05:00:00
NULL | NULL

SELECT bar(3.3, 0, 10, 5), format_bytes(1536), parse_filename('a/b.csv', true), parse_dirpath('a/b/c'), substring_grapheme('aéb', 2, 1), gamma(5), INTERVAL 2 DECADES
----
█▋    | 1.5 KiB | b | a/b | é | 24.0 | 20 years

SELECT 170141183460469231731687303715884105726 + 1, 1::HUGEINT << 100, TRY_CAST([1, 2] AS INT[3]), DATE '0044-03-15 (BC)'
----
170141183460469231731687303715884105727 | 1267650600228229401496703205376 | NULL | 0044-03-15 (BC)

SELECT list_sort([[1, NULL], NULL, [1, 2]], 'DESC'), [10, 20, 30][3:-:-1], [x FOR x, i IN [4, 5, 6] IF i <> 2]
----
[[1, NULL], [1, 2], NULL] | [30, 20, 10] | [4, 6]

SELECT corr(x, y), regr_slope(x, 1), regr_r2(1, x) FROM (VALUES (1, 1e9 + 1, 1e9 + 1), (1, 1e9 + 2, 1e9 + 2), (1, 1e9 + 3, 1e9 + 3)) t(g, x, y) GROUP BY g
----
1.0 | nan | 1.0

moods := SELECT e::ENUM('low', 'mid', 'high') AS e, id, iv FROM (VALUES ('high', 1, INTERVAL 1 DAY), ('low', 2, INTERVAL 24 HOUR), ('mid', 3, INTERVAL 1 MONTH), ('low', 4, INTERVAL 30 DAY), ('high', 5, NULL)) t(e, id, iv)

SELECT median(e), quantile_disc(e, 0.9), arg_max(id, (e, id)), max([e]), list(id ORDER BY (e, id)), count(*) FILTER ((e, id) > ('low'::ENUM('low', 'mid', 'high'), 2)) FROM moods
----
mid | high | 5 | [high] | [2, 4, 3, 1, 5] | 4

SELECT count(DISTINCT (iv, id > 0)), count(DISTINCT [iv]), count(*) FILTER (list_contains([INTERVAL 24 HOUR], iv)), count(*) FILTER ([iv] = [INTERVAL 24 HOUR]) FROM moods
----
3 | 3 | 2 | 2

SELECT u = '00000000-0000-0000-0000-00000000000A', '0000000000000000000000000000000A' = u, u IN ('00000000-0000-0000-0000-00000000000A', NULL), typeof(u) FROM (SELECT '00000000-0000-0000-0000-00000000000a'::UUID AS u)
----
true | true | true | UUID

SELECT list_resize(NULL::INT[], 2), list_select(NULL::INT[], [1])
----
NULL | NULL

PIVOT moods ON id IN (1, 2) USING sum(id)::INT + 1 AS a, count(*) b GROUP BY e ORDER BY e -- names
----
e | 1_a | 1_b | 2_a | 2_b
low | NULL | 0 | 3 | 1
mid | NULL | 0 | NULL | 0
high | 2 | 1 | NULL | 0

SELECT 1 = ANY (NULL::INT[]), 1 <> ALL (NULL::INT[]), json_extract('{"a": {"b": 1}, "c": [2]}', '$..[*]')::INT[], '00112233-4455-6677-8899-aabbccddeeff'::UUID::BLOB, '-.5'::BIGNUM::TEXT, {a: '[1, 2]'::JSON}::TEXT
----
false | true | [2] | \x00\x11\x223DUfw\x88\x99\xAA\xBB\xCC\xDD\xEE\xFF | 0 | {'a': '[1, 2]'}

PIVOT moods USING sum(id)
----
15

SELECT 0.1::FLOAT AS a UNION ALL SELECT 123456789.12 UNION ALL SELECT 1e0 ORDER BY a
----
0.10000000149011612
1.0
123456789.12

SELECT 7 AS a UNION ALL SELECT 1.5 UNION ALL SELECT NULL UNION ALL SELECT 'n/a' ORDER BY a
----
1.5
7
n/a
NULL

SELECT id AS a0, CASE WHEN a0 > 2 THEN a0 - 1 ELSE a0 + 2 END AS a1, CASE WHEN a1 > 2 THEN a1 - 1 ELSE a1 + 2 END AS a2, CASE WHEN a2 > 2 THEN a2 - 1 ELSE a2 + 2 END AS a3, CASE WHEN a3 > 2 THEN a3 - 1 ELSE a3 + 2 END AS a4, CASE WHEN a4 > 2 THEN a4 - 1 ELSE a4 + 2 END AS a5, sum(a5) OVER () + a5 + a4 AS s, (SELECT a5 + a5) AS q, list_transform([1], x -> x + a5 + a5) AS l FROM emp ORDER BY id
----
1 | 3 | 2 | 4 | 3 | 2 | 23 | 4 | [5]
2 | 4 | 3 | 2 | 4 | 3 | 25 | 6 | [7]
3 | 2 | 4 | 3 | 2 | 4 | 24 | 8 | [9]
4 | 3 | 2 | 4 | 3 | 2 | 23 | 4 | [5]
5 | 4 | 3 | 2 | 4 | 3 | 25 | 6 | [7]
6 | 5 | 4 | 3 | 2 | 4 | 24 | 8 | [9]

SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::UUID UNION SELECT 'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'
----
a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11

SELECT to_json(list(v ORDER BY v::TEXT)) FROM (SELECT '{"a":1}'::JSON AS v UNION ALL SELECT '{}')
----
[{"a":1},{}]

SELECT * LIKE 'a$_%' ESCAPE '$' FROM (SELECT 1 AS a_1, 2 AS ab) -- names
----
a_1
1

SELECT t.* LIKE 'x%', u.* NOT ILIKE 'X%' FROM (SELECT 1 AS x1, 2 AS y1) t, (SELECT 3 AS x2, 4 AS y2) u -- names
----
x1 | y2
1 | 4

SELECT * EXCLUDE (x1) LIKE 'x%' FROM (SELECT 1 AS x1, 2 AS y, 3 AS x2) -- names
----
x2
3

FROM VALUES (1, 2), (3, 4) AS t(a, b) JOIN VALUES (3) u(a) USING (a) -- names
----
a | b
3 | 4

UNPIVOT (SELECT 1 AS id, 2 AS jan, 3 AS feb) ON * EXCLUDE (id) INTO NAME month VALUE sales ORDER BY sales -- names
----
id | month | sales
1 | jan | 2
1 | feb | 3

UNPIVOT (SELECT 1 AS id, 2 AS jan, 3 AS feb) ON jan january, feb ORDER BY value -- names
----
id | name | value
1 | january | 2
1 | feb | 3

SELECT DISTINCT ON (k) k, v FROM (SELECT * FROM (VALUES (1, 1, 'old'), (1, 2, 'new')) AS t(k, ts, v) ORDER BY ts DESC)
----
1 | new

WITH s AS (SELECT i % 3 AS k, i FROM range(30) AS t(i) ORDER BY i * 7 % 30 DESC) SELECT DISTINCT ON (k) k, i FROM s WHERE i > 1 ORDER BY k
----
0 | 21
1 | 4
2 | 17

SELECT n.trim(), n.lower().trim('a '), n.upper().substring(1, 2), n.position('A') FROM (SELECT ' Ab ' AS n)
----
Ab | b |  A | 2

SELECT {t: t, id: 2}, {ts: t}, {d: t, t: 1}, list_transform([1], t -> {t: t}), MAP {t: 2} FROM (SELECT 1 AS t)
----
{'t': 1, 'id': 2} | {'ts': 1} | {'d': 1, 't': 1} | [{'t': 1}] | {1=2}
