emp := SELECT * FROM (VALUES (1, 'Ann', 10, 100.50, DATE '2020-01-15', NULL), (2, 'Bob', 10, 80.00, DATE '2021-06-01', 1), (3, 'Cy', 20, 80.00, DATE '2021-06-03', 1), (4, 'Di', 20, NULL, DATE '2023-02-28', 3), (5, NULL, NULL, 55.25, NULL, 3), (6, 'Ed', 20, 120.00, DATE '2019-11-30', NULL)) AS t(id, name, dept, pay, hired, boss)

dept := SELECT * FROM (VALUES (10, 'sales'), (20, 'ops'), (30, 'empty'), (NULL, 'none')) AS t(dept, title)

SELECT '{"a": {"b": [1, 2.50, "x"]}}'::JSON -> 'a'
----
{"b": [1, 2.50, "x"]}

SELECT '{"a": {"b": [1, 2.50, "x"]}}'::JSON -> 'a' -> 'b' ->> 1
----
2.50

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
t

SELECT '{"a":  1}'::JSON
----
{"a":  1}

SELECT '{a: 1}'::JSON
----
error: cannot convert '{a: 1}' to JSON: key must be a string at line 1 column 2

SELECT '[1,]'::JSON IS NULL
----
error: cannot convert '[1,]' to JSON: trailing comma at line 1 column 4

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
1.50

SELECT to_json(ARRAY[1, NULL])
----
[1,null]

SELECT to_json(DATE '2024-01-01')
----
"2024-01-01"

SELECT to_json(TIMESTAMP '2024-01-01 10:00:00')
----
"2024-01-01T10:00:00"

SELECT to_json(TIMESTAMPTZ '2024-01-01 10:00:00Z')
----
"2024-01-01T10:00:00+00:00"

SELECT to_json(NULL::INT)
----
NULL

SELECT to_json(2::FLOAT8)
----
2

SELECT row_to_json(e) FROM emp AS e WHERE id IN (1, 5) ORDER BY id
----
{"id":1,"name":"Ann","dept":10,"pay":100.50,"hired":"2020-01-15","boss":null}
{"id":5,"name":null,"dept":null,"pay":55.25,"hired":null,"boss":3}

SELECT '{"bb": 1, "a": [1,2.50, 1e2], "a": {"x":null}}'::JSONB
----
{"a": {"x": null}, "bb": 1}

SELECT '{"a": {"b": [1, 2]}}'::JSONB #> '{a,b}'
----
[1, 2]

SELECT '{"a": {"b": [1, 2]}}'::JSON #>> '{a,b,0}'
----
1

SELECT '{"a": 1}'::JSONB ->> 'a' = '1'
----
t

SELECT ('{"a": 1.5}'::JSONB -> 'a')::NUMERIC * 2
----
3.0

SELECT ('{"a": 1}'::JSONB -> 'a')::INT
----
1

SELECT ('{"a": [7]}'::JSONB)['a'][0]
----
7

SELECT '{"a": 1, "b": [1, 2]}'::JSONB @> '{"b": [2]}'
----
t

SELECT '["a"]'::JSONB @> '"a"'
----
t

SELECT '{"a": 1}'::JSONB <@ '{"a": 2}'
----
f

SELECT '{"a": 1}'::JSONB ? 'a'
----
t

SELECT '{"a": 1}'::JSONB ?| ARRAY['x', 'a']
----
t

SELECT '{"a": 1}'::JSONB ?& ARRAY['x', 'a']
----
f

SELECT '{"a": 1}'::JSONB || '{"b": 2, "a": 3}'
----
{"a": 3, "b": 2}

SELECT '[1]'::JSONB || '2'
----
[1, 2]

SELECT '{"a": 1, "b": 2}'::JSONB - 'a'
----
{"b": 2}

SELECT '[1, 2]'::JSONB - 0
----
[2]

SELECT '{"a": {"b": 1}}'::JSONB #- '{a,b}'
----
{"a": {}}

SELECT '{"a":1}'::JSONB = '{"a":   1}'
----
t

SELECT jsonb_set('{"a": [1]}', '{a,0}', '"x"')
----
{"a": ["x"]}

SELECT jsonb_set('{}', '{n}', to_jsonb(5))
----
{"n": 5}

SELECT jsonb_strip_nulls('{"a": null, "b": [null]}')
----
{"b": [null]}

SELECT jsonb_typeof('1')
----
number

SELECT json_extract_path_text('{"a": {"b": "x"}}', 'a', 'b')
----
x

SELECT jsonb_array_length('{}')
----
error: the JSON value {} is not an array

SELECT json_build_object('a', 1, 'b', ARRAY['x'], 'c', json_build_array(1, NULL))
----
{"a" : 1, "b" : ["x"], "c" : [1, null]}

SELECT jsonb_build_object('bb', 1.50, 'a', NULL)
----
{"a": null, "bb": 1.50}

SELECT json_build_object()
----
{}

SELECT jsonb_array_elements('[1, "a"]')
----
1
"a"

SELECT jsonb_array_elements_text('[1, "a", null]')
----
1
a
NULL

SELECT jsonb_object_keys('{"bb": 1, "c": 2}')
----
c
bb

SELECT jsonb_pretty('{"a": [1]}')
----
{\n    "a": [\n        1\n    ]\n}

SELECT to_jsonb(ROW(1, 'a'))
----
{"f1": 1, "f2": "a"}

SELECT * FROM jsonb_each_text('{"a": "x", "b": [1]}') -- names
----
key | value
a | x
b | [1]

SELECT e ->> 'n', e.value -> 'n', i FROM jsonb_array_elements('[{"n": "a"}, {"n": 2}]') WITH ORDINALITY AS e(value, i) WHERE FALSE
----
error: cannot apply -> to STRUCT(value VARCHAR, i BIGINT) and VARCHAR

SELECT item ->> 'n', item.value -> 'n' FROM (SELECT '{"l": [{"n": "a"}, {"n": 2}]}'::JSONB AS j) AS t, jsonb_array_elements(t.j -> 'l') AS item
----
a | "a"
2 | 2

SELECT g, g.g FROM generate_series(1, 2) AS g
----
1 | 1
2 | 2

SELECT json_agg(id ORDER BY id), jsonb_agg(jsonb_build_object('n', name) ORDER BY id), json_object_agg(name, pay ORDER BY id), jsonb_object_agg(id, boss) FROM emp WHERE id < 3
----
[1, 2] | [{"n": "Ann"}, {"n": "Bob"}] | { "Ann" : 100.50, "Bob" : 80.00 } | {"1": null, "2": 1}

SELECT json_agg(d ORDER BY dept) FROM dept AS d WHERE dept < 30
----
[{"dept":10,"title":"sales"}, \n {"dept":20,"title":"ops"}]
