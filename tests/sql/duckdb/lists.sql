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
30

SELECT (ARRAY[10, 20, 30])[2:5]
----
[20, 30]

SELECT (ARRAY[10, 20, 30])[:2]
----
[10, 20]

SELECT (ARRAY[10, 20, 30])[3:1]
----
[]

SELECT (ARRAY[10])[NULL]
----
NULL

SELECT ARRAY[1, NULL, 2.5]
----
[1.0, NULL, 2.5]

SELECT ARRAY[1, 'x']
----
error: cannot convert 'x' to INTEGER

SELECT ARRAY[1] || ARRAY[2.5]
----
[1.0, 2.5]

SELECT ARRAY[1] || NULL
----
NULL

SELECT array_append(ARRAY[1], 2)
----
[1, 2]

SELECT array_append(NULL::INT[], 2)
----
[2]

SELECT array_append(ARRAY[1], NULL)
----
[1, NULL]

SELECT array_append(ARRAY['a'], 'b')
----
[a, b]

SELECT array_prepend(0, ARRAY[1])
----
[0, 1]

SELECT array_cat(ARRAY[1], NULL)
----
[1]

SELECT array_length(ARRAY[1, 2], 1)
----
2

SELECT array_length(ARRAY[]::INT[], 1)
----
0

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
true

SELECT ARRAY[1] <@ ARRAY[2]
----
false

SELECT ARRAY[1, NULL] @> ARRAY[NULL::INT]
----
true

SELECT ARRAY[1, 2] && ARRAY[2, 3]
----
true

SELECT ARRAY[1, 2] = ARRAY[1, 2]
----
true

SELECT ARRAY[1, NULL] = ARRAY[1, NULL]
----
true

SELECT ARRAY[1, 2] < ARRAY[1, 3]
----
true

SELECT ARRAY[1] <> ARRAY[1, 1]
----
true

SELECT 1 = ANY (ARRAY[2, NULL])
----
NULL

SELECT 1 < ALL (ARRAY[2, 3])
----
true

SELECT 1 = ANY (ARRAY[]::INT[])
----
false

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
[1]

SELECT (ARRAY[[1, 2], [3, 4]])[2][1]
----
3

SELECT id, boss = ANY (ARRAY[id - 1, id - 2]), ARRAY[id, boss], (string_to_array(name, 'n'))[1] FROM emp ORDER BY 1
----
1 | NULL | [1, NULL] | A
2 | true | [2, 1] | Bob
3 | true | [3, 1] | Cy
4 | true | [4, 3] | Di
5 | true | [5, 3] | NULL
6 | NULL | [6, NULL] | Ed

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
[10] | 2
[20] | 3
[NULL] | 1

SELECT []
----
[]

SELECT [NULL]
----
[NULL]

SELECT len([])
----
0

SELECT [1, 2, 3][-2:]
----
[2, 3]

SELECT [1, 2, 3, 4][1:4:2]
----
[1, 3]

SELECT [1, 2, 3][3:1:-1]
----
[3, 2, 1]

SELECT list_value(1, 2)
----
[1, 2]

SELECT list_contains([1, NULL], 2)
----
false

SELECT list_contains([1], NULL)
----
NULL

SELECT list_contains(NULL, 1)
----
NULL

SELECT array_has(['a'], 'a')
----
true

SELECT list_concat([1], NULL, [2])
----
[1, 2]

SELECT concat([1], [2])
----
[1, 2]

SELECT list_sort([3, NULL, 1])
----
[1, 3, NULL]

SELECT list_sort([3, NULL, 1], 'DESC', 'NULLS FIRST')
----
[NULL, 3, 1]

SELECT list_reverse_sort(['a', 'b'])
----
[b, a]

SELECT list_reverse([1, 2])
----
[2, 1]

SELECT list_sort(list_distinct([2, 1, 2, NULL]))
----
[1, 2]

SELECT list_unique([1, 1, NULL])
----
1

SELECT flatten([[1], NULL, [2, 3]])
----
[1, 2, 3]

SELECT list_sort(list_intersect([1, 2, 2, 3], [2, 3, 4]))
----
[2, 3]

SELECT list_has_any([1], [])
----
false

SELECT list_has_all([1, 2], [])
----
true

SELECT list_select([10, 20], [2, 1, 5])
----
[20, 10, NULL]

SELECT list_where([1, 2], [TRUE, FALSE])
----
[1]

SELECT list_resize([1], 3, 0)
----
[1, 0, 0]

SELECT list_zip([1, 2], ['a'])
----
[(1, a), (2, NULL)]

SELECT list_grade_up([30, 10])
----
[2, 1]

SELECT array_pop_back([1, 2])
----
[1]

SELECT array_pop_front([1, 2])
----
[2]

SELECT range(3)
----
[0, 1, 2]

SELECT generate_series(1, 3)
----
[1, 2, 3]

SELECT list_sum([1, NULL, 2])
----
3

SELECT list_sum([])
----
NULL

SELECT list_avg([1, 2])
----
1.5

SELECT list_min(['b', 'a'])
----
a

SELECT list_max([1.5, 2])
----
2.0

SELECT list_count([1, NULL])
----
1

SELECT list_median([1, 2, 4, 9])
----
3.0

SELECT list_mode([1, 2, 2])
----
2

SELECT list_first([NULL, 1])
----
NULL

SELECT list_last([1, 2])
----
2

SELECT list_any_value([NULL, 1])
----
1

SELECT list_bool_and([TRUE, FALSE])
----
false

SELECT list_product([2, 3])
----
6.0

SELECT list_stddev_samp([1, 2, 3])
----
1.0

SELECT list_aggregate([1, 2], 'sum')
----
3

SELECT list_aggr(['a', 'b'], 'string_agg', '|')
----
a|b

SELECT list_histogram([1, 1, 2])
----
{1=2, 2=1}

SELECT list_dot_product([1, 2], [3, 4])
----
11.0

SELECT list_cosine_similarity([1, 0], [1, 1])
----
0.7071067811865475

SELECT unnest([[1], [2, 3]], recursive := true)
----
1
2
3

SELECT list_transform([1, 2, NULL], x -> x + 1)
----
[2, 3, NULL]

SELECT list_transform([5, 6], (x, i) -> x * i)
----
[5, 12]

SELECT list_filter([1, 2, NULL], lambda x: x > 1)
----
[2]

SELECT list_reduce([1, 2, 3], (a, b) -> a * 10 + b)
----
123

SELECT list_reduce([1, 2], lambda a, b: a + b, 100)
----
103

SELECT list_reduce([]::INT[], (a, b) -> a + b)
----
error: cannot reduce an empty list

SELECT [x * 2 FOR x IN [1, 2, 3] IF x <> 2]
----
[2, 6]

SELECT [upper(s) FOR s IN string_split('a b', ' ')]
----
[A, B]

SELECT ['a', NULL].list_transform(s -> coalesce(s, '?') || '!')
----
[a!, ?!]

SELECT list_transform([[1], [2, 3]], l -> list_transform(l, x -> x + len(l)))
----
[[2], [4, 5]]

SELECT list_transform([{'a': 1}], s -> s.a)
----
[1]

SELECT list_transform(NULL::INT[], x -> x)
----
NULL

SELECT list_transform([], x -> 1)
----
[]

SELECT id, list_filter([1, 2, 3], x -> x < id AND x <> coalesce(boss, 0)), list_reduce(range(1, id + 1), (a, b) -> a + b + dept) FROM emp ORDER BY 1
----
1 | [] | 1
2 | [] | 13
3 | [2] | 46
4 | [1, 2] | 70
5 | [1, 2] | NULL
6 | [1, 2, 3] | 121

SELECT dept, list_transform(list(id ORDER BY id), x -> x / count(*)) FROM emp GROUP BY 1 ORDER BY 1
----
10 | [0.5, 1.0]
20 | [1.0, 1.3333333333333333, 2.0]
NULL | [5.0]

SELECT {'a': 1}.a
----
1

SELECT {'a': 1}['A']
----
1

SELECT {'a': 1}.b
----
error: unknown field `b`

SELECT struct_pack(a := 1, b := 'x')
----
{'a': 1, 'b': x}

SELECT struct_extract({'a': 1}, 'a')
----
1

SELECT struct_insert({'a': 1}, b := 2)
----
{'a': 1, 'b': 2}

SELECT struct_update({'a': 1}, a := 2)
----
{'a': 2}

SELECT (NULL::STRUCT(a INT)).a
----
NULL

SELECT {'a': 1} = {'a': 1}
----
true

SELECT [{'a': 1}, {'a': 2.5}, NULL]
----
[{'a': 1.0}, {'a': 2.5}, NULL]

SELECT row(1, 2)[2]
----
2

SELECT MAP {'a': 1, 'b': 2}
----
{a=1, b=2}

SELECT MAP {'a': 1}['a']
----
1

SELECT MAP {'a': 1}['z']
----
NULL

SELECT map(['a'], [1, 2])
----
error: a map needs as many keys as values

SELECT map(['a', 'a'], [1, 2])
----
error: the keys of a map must differ, and cannot be NULL

SELECT map()
----
{}

SELECT map_keys(MAP {'a': 1})
----
[a]

SELECT map_values(MAP {'a': 1})
----
[1]

SELECT map_entries(MAP {'a': 1})
----
[{'key': a, 'value': 1}]

SELECT map_extract(MAP {'a': 1}, 'a')
----
[1]

SELECT map_extract(MAP {'a': 1}, 'z')
----
[]

SELECT map_contains(MAP {'a': 1}, 'a')
----
true

SELECT cardinality(MAP {'a': 1})
----
1

SELECT map_from_entries([('a', 1), ('b', 2)])
----
{a=1, b=2}

SELECT t.s.a, s.b.c, s.l[1] FROM (SELECT CASE WHEN id = 1 THEN {'a': id, 'b': {'c': name}, 'l': [dept]} END AS s FROM emp WHERE id < 3) AS t ORDER BY 1
----
1 | Ann | 10
NULL | NULL | NULL

SELECT u.x.a, x.a FROM unnest([{'a': 1}]) AS u(x)
----
1 | 1

SELECT * FROM unnest([{'a': 1, 'b': 2}]) -- names
----
unnest
{'a': 1, 'b': 2}

SELECT {'a': id}, {'b': id}, id::DECIMAL(4,1) + 1, id::DECIMAL(9,1) + 1 FROM emp WHERE id = 1
----
{'a': 1} | {'b': 1} | 2.0 | 2.0

SELECT $$[a"b"c, 'x'y, "a" "b"]$$::VARCHAR[], TRY_CAST([[5, 6], [7, 8, 9]] AS INT[2][2]), typeof(map_keys(NULL))
----
[abc, xy, a b] | [[5, 6], NULL] | "NULL"[]

SELECT list_transform([1, 2, 3], x -> x IN (20, 30, 40, CASE WHEN x > 1 THEN 0 ELSE x END))
----
[true, false, false]

SELECT unnest([[1, 2, 3], [4, 5]], recursive := true) AS a, unnest([1, 2, 3]) AS b
----
1 | 1
2 | 2
3 | 3
4 | 1
5 | 2
NULL | 3

SELECT unnest([[1, 2, 3], [4, 5]], recursive := true) AS a, unnest([[[1], [2, 7]], [[3]]], recursive := true) AS b, unnest([8, 9]) AS c
----
1 | 1 | 8
2 | NULL | 9
3 | NULL | NULL
4 | 2 | 8
5 | 7 | 9
1 | 3 | 8
2 | NULL | 9
3 | NULL | NULL
4 | NULL | 8
5 | NULL | 9

SELECT unnest(l, recursive := true) AS a, unnest(l) AS b FROM (SELECT [[1, 2, 3], [4, 5]] AS l)
----
1 | [1, 2, 3]
2 | [4, 5]
3 | NULL
4 | [1, 2, 3]
5 | [4, 5]

zeros := SELECT * FROM (VALUES (0.0::DOUBLE), ('-0.0'::DOUBLE), ('nan'::DOUBLE), ('-nan'::DOUBLE), (1)) v(x)

SELECT count(DISTINCT [x]), count(DISTINCT {'x': x}), list_unique(list([x])) FROM zeros
----
3 | 3 | 3

SELECT count(*) AS n FROM zeros GROUP BY {'x': x} ORDER BY n
----
1
2
2

SELECT count(*) FROM (SELECT [x] FROM zeros UNION SELECT [x] FROM zeros)
----
3

SELECT count(*) FROM zeros a JOIN zeros b ON [a.x] = [b.x]
----
9

SELECT list_position([1, '-0.0'::DOUBLE, 'nan'::DOUBLE], x), [x] < [2.0::DOUBLE], [x] IN (SELECT [0.0::DOUBLE]) FROM zeros
----
2 | true | true
2 | true | true
3 | false | false
3 | false | false
1 | true | false

SELECT list_zip(NULL::INT[], NULL::INT[]), list_zip(NULL::INT[], [1])
----
[] | [(NULL, 1)]
