emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT '{"a": {"b": [1, 2.50, "x"]}}'::JSON -> 'a'
----
{"b":[1,2.5,"x"]}

SELECT '{"a": {"b": [1, 2.50, "x"]}}'::JSON -> 'a' -> 'b' ->> 1
----
2.5

SELECT '{"a": "x\ny\u00e9"}'::JSON ->> 'a'
----
x\nyé

SELECT '{"a": null}'::JSON -> 'a'
----
null

SELECT '{"a": null}'::JSON ->> 'a'
----
NULL

SELECT '{"a": 1}'::JSON ->> 'z'
----
NULL

SELECT '[1, 2]'::JSON -> -1
----
2

SELECT '[1, 2]'::JSON ->> 5
----
NULL

SELECT ('{"n": "12"}'::JSON ->> 'n')::INT + 1
----
13

SELECT ('{"a": true}'::JSON ->> 'a') = 'true'
----
true

SELECT '{"a":  1}'::JSON
----
{"a":  1}

SELECT '{a: 1}'::JSON
----
error: cannot convert '{a: 1}' to JSON: key must be a string at line 1 column 2

SELECT NULL::JSON -> 'a'
----
NULL

SELECT json_array_length('[1, [2, 3]]')
----
2

SELECT to_json('a"b'::TEXT)
----
"a\"b"

SELECT to_json(1.50)
----
1.5

SELECT to_json(ARRAY[1, NULL])
----
[1,null]

SELECT to_json(DATE '2024-01-01')
----
"2024-01-01"

SELECT to_json(TIMESTAMP '2024-01-01 10:00:00')
----
"2024-01-01 10:00:00"

SELECT to_json(TIMESTAMPTZ '2024-01-01 10:00:00Z')
----
"2024-01-01 10:00:00+00"

SELECT to_json(NULL::INT)
----
NULL

SELECT to_json(2::FLOAT8)
----
2.0

SELECT row_to_json(e) FROM emp AS e WHERE id IN (1, 5) ORDER BY id
----
{"id":1,"name":"Ann","dept":10,"pay":100.5,"hired":"2020-01-15","boss":null}
{"id":5,"name":null,"dept":null,"pay":55.25,"hired":null,"boss":3}

SELECT json_extract('{"a": [1, {"b": 2}]}', '$.a[1].b')
----
2

SELECT json_extract('{"a": [1, 2]}', '/a/0')
----
1

SELECT json_extract('{"a": [1, 2]}', '$.a[#-1]')
----
2

SELECT json_extract('{"a.b": 1}', '$."a.b"')
----
1

SELECT json_extract_string('[{"a": 1}, {"a": "x"}]', '$[*].a')
----
[1, x]

SELECT json_extract_string('{"a": 1, "b": "x"}', ['a', 'b'])
----
[1, x]

SELECT json_extract('{"a": 1}', '$.')
----
error: cannot use the JSON path '$.'

SELECT json_extract('oops', '$.a')
----
error: cannot convert 'oops' to JSON: expected value at line 1 column 1

SELECT json_valid('{')
----
false

SELECT json_type('{"a": -1}', '$.a')
----
BIGINT

SELECT json_type('1.5')
----
DOUBLE

SELECT json_keys('{"a": 1, "b": 2}')
----
[a, b]

SELECT json_array_length('{"a": [1]}', '$.a')
----
1

SELECT json_exists('{"a": null}', '$.a')
----
true

SELECT json_contains('{"a": [1, 2]}', '2')
----
true

SELECT json('[1,  2]')
----
[1,2]

SELECT json_object('a', 1, 'b', [1], 'c', NULL, 'd', '{"x": 1}'::JSON, 'e', 'text')
----
{"a":1,"b":[1],"c":null,"d":{"x":1},"e":"text"}

SELECT json_array(1, 'a', NULL)
----
[1,"a",null]

SELECT to_json({'a': [1], 'b': MAP {'k': 1.5}})
----
{"a":[1],"b":{"k":1.5}}

SELECT json_merge_patch('{"a": 1, "b": 2}', '{"b": null, "c": 3}')
----
{"a":1,"c":3}

SELECT ('{"a": 5}' -> 'a')::INT
----
5

SELECT ('{"a": "5"}' -> 'a')::INT
----
5

SELECT ('{"a": "x"}' -> 'a')::TEXT
----
"x"

SELECT '[1, 2]'::JSON::INT[]
----
[1, 2]

SELECT '["a", null]'::JSON::TEXT[]
----
[a, NULL]

SELECT '{"a": 1, "b": ["x"]}'::JSON::STRUCT(a INT, b TEXT[])
----
{'a': 1, 'b': [x]}

SELECT from_json('{"a": "1", "b": "x"}', '{"a": "INTEGER", "b": "INTEGER"}')
----
{'a': 1, 'b': NULL}

SELECT from_json('["a"]', '["VARCHAR"]')
----
[a]

SELECT unnest('[{"a": 1}]'::JSON::JSON[]) ->> 'a'
----
1

SELECT unnest(json_extract('[{"a": 1}]', '$[*]')) ->> 'a'
----
1

SELECT ('{"a": {"b": 1}}'::JSON).a.b
----
1

SELECT ('[1, 2]'::JSON)[0]
----
1

SELECT json_value('{"a": 1}', '$.a')
----
1

SELECT json_extract('{"a": "x"}', '$.a') = '"x"'
----
true

SELECT json_group_array(id), json_group_object(name, pay) FROM (SELECT * FROM emp WHERE id = 1)
----
[1] | {"Ann":100.5}

SELECT key, value FROM json_each('{"a": 1, "b": [2]}')
----
a | 1
b | [2]

SELECT {'a': {'b': 1}} ->> '$.a.b', [1, 2] ->> 0, json_extract_string({'c': 'x'}, '$.c'), json_keys({'c': 1}), json_array_length([1, 2])
----
1 | 1 | x | [c] | 2

SELECT json_extract('[{"a": 1}]', '$.*'), json_extract('{"a": 1}', '$.*'), json_transform('"A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11"', '"UUID"')
----
[] | [1] | a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11

SELECT ('{"a": 2.5}'::JSON -> 'a')::INT, '-0.2'::JSON::INT, 'true'::JSON::INT, json_transform('false', '"DECIMAL(3,1)"'), 0.5::DOUBLE::HUGEINT, 2.5::DOUBLE::HUGEINT
----
2 | 0 | 1 | 0.0 | 0 | 2

SELECT json_value('{"a": 1, "b": [1], "c": "x"}', ['a', 'b', 'c', 'd']), json_value('[1, [2], null]', '$[*]')
----
[1, NULL, '"x"', NULL] | [1, NULL, NULL]

SELECT (j -> 'ms') > 500, 600 >= (j -> 'ms'), (j -> 'ms') BETWEEN 1 AND 99, (j -> 'ms') = 90, (j -> 'ms') IN (90, 91) FROM (VALUES ('{"ms": 1000}'::JSON), ('{"ms": "90"}'), ('{"ms": null}'), ('{}')) AS t(j)
----
true | false | false | false | false
false | true | true | true | true
NULL | NULL | NULL | NULL | NULL
NULL | NULL | NULL | NULL | NULL

SELECT '"2026-01-02"'::JSON > DATE '2026-01-01', 'true'::JSON > false, '10'::JSON > '9', '2.5'::JSON < 10::DOUBLE
----
true | true | false | true
