emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT (ARRAY[10, 20, 30])[2]
----
20

SELECT (ARRAY[10, 20, 30])[0]
----
NULL

SELECT (ARRAY[10, 20, 30])[-1]
----
NULL

SELECT (ARRAY[10, 20, 30])[2:5]
----
{20,30}

SELECT (ARRAY[10, 20, 30])[:2]
----
{10,20}

SELECT (ARRAY[10, 20, 30])[3:1]
----
{}

SELECT (ARRAY[10])[NULL]
----
NULL

SELECT ARRAY[1, 'x']
----
error: cannot convert 'x' to INTEGER

SELECT ARRAY[1] || NULL
----
{1}

SELECT array_append(ARRAY[1], 2)
----
{1,2}

SELECT array_append(NULL::INT[], 2)
----
{2}

SELECT array_append(ARRAY[1], NULL)
----
{1,NULL}

SELECT array_append(ARRAY['a'], 'b')
----
{a,b}

SELECT array_prepend(0, ARRAY[1])
----
{0,1}

SELECT array_cat(ARRAY[1], NULL)
----
{1}

SELECT array_length(ARRAY[1, 2], 1)
----
2

SELECT array_length(ARRAY[]::INT[], 1)
----
NULL

SELECT array_position(ARRAY['a', 'b'], 'b')
----
2

SELECT array_position(ARRAY[1], 5)
----
NULL

SELECT array_position(ARRAY[1, NULL], NULL)
----
2

SELECT array_to_string(ARRAY[1, NULL, 2], '-')
----
1-2

SELECT array_to_string(ARRAY[]::INT[], '-')
----
(empty)

SELECT ARRAY[1, 2] @> ARRAY[2]
----
t

SELECT ARRAY[1] <@ ARRAY[2]
----
f

SELECT ARRAY[1, NULL] @> ARRAY[NULL::INT]
----
f

SELECT ARRAY[1, 2] && ARRAY[2, 3]
----
t

SELECT ARRAY[1, 2] = ARRAY[1, 2]
----
t

SELECT ARRAY[1, NULL] = ARRAY[1, NULL]
----
t

SELECT ARRAY[1, 2] < ARRAY[1, 3]
----
t

SELECT ARRAY[1] <> ARRAY[1, 1]
----
t

SELECT 1 = ANY (ARRAY[2, NULL])
----
NULL

SELECT 1 < ALL (ARRAY[2, 3])
----
t

SELECT 1 = ANY (ARRAY[]::INT[])
----
f

SELECT 1 = ANY (NULL::INT[])
----
NULL

SELECT unnest(ARRAY[1, 2]) + 1
----
2
3

SELECT unnest(ARRAY[1, 2]), unnest(ARRAY['a'])
----
1 | a
2 | NULL

SELECT unnest(NULL::INT[])
----

SELECT generate_subscripts(ARRAY[5, 6], 1)
----
1
2

SELECT coalesce(NULL, ARRAY[1])
----
{1}

SELECT (ARRAY[[1, 2], [3, 4]])[2][1]
----
3

SELECT id, boss = ANY (ARRAY[id - 1, id - 2]), ARRAY[id, boss], (string_to_array(name, 'n'))[1] FROM emp ORDER BY 1
----
1 | NULL | {1,NULL} | A
2 | t | {2,1} | Bob
3 | t | {3,1} | Cy
4 | t | {4,3} | Di
5 | t | {5,3} | NULL
6 | NULL | {6,NULL} | Ed

SELECT x, count(*) FROM (SELECT unnest(ARRAY[dept, 10]) AS x FROM emp) AS s GROUP BY 1 ORDER BY 1
----
10 | 8
20 | 3
NULL | 1

SELECT dept, unnest(array_agg(id ORDER BY id)) FROM emp WHERE dept = 10 GROUP BY dept ORDER BY 2
----
10 | 1
10 | 2

SELECT id, x, n FROM emp, unnest(ARRAY[boss, dept]) WITH ORDINALITY AS u(x, n) WHERE id = 2 ORDER BY n
----
2 | 1 | 1
2 | 10 | 2

SELECT ARRAY[dept] AS l, count(*) FROM emp GROUP BY 1 ORDER BY 1
----
{10} | 2
{20} | 3
{NULL} | 1

SELECT cardinality(ARRAY[1, 2])
----
2

SELECT array_upper(ARRAY[1, 2], 1)
----
2

SELECT array_lower(ARRAY[1, 2], 1)
----
1

SELECT array_remove(ARRAY[1, NULL, 1, 2], 1)
----
{NULL,2}

SELECT array_remove(ARRAY['a', NULL], NULL)
----
{a}

SELECT array_replace(ARRAY[1, 2], 1, 9)
----
{9,2}

SELECT array_positions(ARRAY[1, 2, 1], 1)
----
{1,3}

SELECT array_to_string(ARRAY[1, NULL], ',', '*')
----
1,*

SELECT ARRAY[1] || 2
----
{1,2}

SELECT 0 || ARRAY[1]
----
{0,1}

SELECT ARRAY[1] || '{2,3}'
----
{1,2,3}

SELECT 2 = ANY ('{1,2}')
----
t

SELECT ARRAY['a'] && '{a}'
----
t

SELECT array_fill(0, ARRAY[3])
----
{0,0,0}

SELECT trim_array(ARRAY[1, 2, 3], 1)
----
{1,2}

SELECT unnest(ARRAY[[1, 2], [3, 4]])
----
1
2
3
4

SELECT array_length(ARRAY[[1, 2, 3]], 2)
----
3
