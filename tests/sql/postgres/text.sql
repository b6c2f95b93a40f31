SELECT length('héllo')
----
5

SELECT char_length('')
----
0

SELECT bit_length('é')
----
16

SELECT upper('straße é')
----
STRAßE É

SELECT lower('ÀB')
----
àb

SELECT length(12)
----
error: length cannot take (INTEGER)

SELECT upper(NULL)
----
NULL

SELECT substring('planet', 0, 3)
----
pl

SELECT substring('planet', -2, 4)
----
p

SELECT substring('planet', -10, 6)
----
(empty)

SELECT substring('planet', 3, -2)
----
error: a substring cannot have a negative length

SELECT substring('planet', 4)
----
net

SELECT substring('planet', -2)
----
planet

SELECT substring('héllo' FROM 2 FOR 2)
----
él

SELECT substring('planet' FOR 2)
----
pl

SELECT substr('planet', 10, 2)
----
(empty)

SELECT left('héllo', 2)
----
hé

SELECT left('hello', -1)
----
hell

SELECT right('héllo', 4)
----
éllo

SELECT right('hello', -1)
----
ello

SELECT right('a', 5)
----
a

SELECT position('l' IN 'héllo')
----
3

SELECT strpos('abc', '')
----
1

SELECT strpos('abc', 'x')
----
0

SELECT trim(BOTH 'x' FROM 'xxaxx')
----
a

SELECT trim(LEADING '0' FROM '007')
----
7

SELECT trim(TRAILING FROM 'a  ') || '|'
----
a|

SELECT trim(BOTH FROM ' a ')
----
a

SELECT trim('ab' FROM 'abcba')
----
c

SELECT length(trim(E'\t a\n'))
----
4

SELECT ltrim('xyxa', 'xy')
----
a

SELECT lpad('hello', 3, '*')
----
hel

SELECT lpad('a', 4, 'xy')
----
xyxa

SELECT rpad('a', 3, 'é')
----
aéé

SELECT lpad('a', -1, 'x')
----
(empty)

SELECT lpad(7, 3, '0')
----
error: lpad cannot take (INTEGER, INTEGER, VARCHAR)

SELECT repeat('ab', 2)
----
abab

SELECT repeat('ab', -1)
----
(empty)

SELECT reverse('héllo')
----
olléh

SELECT replace('aaa', 'a', '')
----
(empty)

SELECT replace('abc', '', 'x')
----
abc

SELECT translate('12345', '143', 'ax')
----
a2x5

SELECT split_part('a,b,c', ',', -1)
----
c

SELECT split_part('a,b', ',', 0)
----
error: the position given to split_part cannot be 0

SELECT split_part('abc', '', 2)
----
(empty)

SELECT split_part(NULL, ',', 1)
----
NULL

SELECT string_to_array('a,,b', ',')
----
{a,"",b}

SELECT string_to_array('', ',')
----
{}

SELECT string_to_array('abc', '')
----
{abc}

SELECT string_to_array('abc', NULL)
----
{a,b,c}

SELECT ascii('é')
----
233

SELECT ascii('')
----
0

SELECT chr(233)
----
é

SELECT starts_with('abc', 'ab')
----
t

SELECT 'abc' ^@ 'b'
----
f

SELECT md5('')
----
d41d8cd98f00b204e9800998ecf8427e

SELECT md5(NULL)
----
NULL

SELECT to_hex(255)
----
ff

SELECT to_hex(-1)
----
ffffffff

SELECT concat(NULL)
----
(empty)

SELECT concat(1.50, TRUE, DATE '2024-01-01')
----
1.50t2024-01-01

SELECT concat_ws('-', 'a', NULL, 1)
----
a-1

SELECT concat_ws(NULL, 'a')
----
NULL

SELECT 'a' || 1
----
a1

SELECT 1 || 2
----
error: cannot apply || to INTEGER and INTEGER

SELECT 'a' || NULL
----
NULL

SELECT 'a' || TRUE
----
atrue

SELECT 'on ' || DATE '2024-01-01'
----
on 2024-01-01

SELECT 'x' || 1.0::FLOAT8
----
x1

SELECT 'a' || 'b' = 'ab'
----
t

SELECT 'a' || 'b' LIKE 'a%'
----
t

SELECT 'a_c' LIKE 'a\_c'
----
t

SELECT 'a\c' LIKE 'a\c'
----
f

SELECT 'a%' LIKE 'a!%' ESCAPE '!'
----
t

SELECT 'ab' LIKE 'a!b' ESCAPE '!'
----
t

SELECT 'abc' NOT LIKE '_b_'
----
f

SELECT 'É' ILIKE 'é'
----
t

SELECT E'a\nb' LIKE 'a_b'
----
t

SELECT NULL LIKE 'a'
----
NULL

SELECT 12 LIKE '1%'
----
error: the left side of LIKE must be VARCHAR, not INTEGER

SELECT 'abc' ~~ 'a%'
----
t

SELECT 'abc' !~~* 'A%'
----
f

SELECT 'abc' SIMILAR TO 'a%'
----
t

SELECT 'abc' SIMILAR TO 'a.*'
----
f

SELECT 'abc' NOT SIMILAR TO '(a|b)_c'
----
f

SELECT 'abc' ~ 'b'
----
t

SELECT 'abc' !~ 'a.c'
----
f

SELECT 'ABC' ~* 'b'
----
t

SELECT 'abc' ~ '('
----
error: cannot use the regular expression '(': unclosed group

SELECT regexp_replace('aaa', 'a', 'b')
----
baa

SELECT regexp_replace('aAa', 'a', 'b', 'gi')
----
bbb

SELECT regexp_replace('a1b22', '\d+', '<\0>', 'g')
----
a<\0>b<\0>

SELECT regexp_replace('a1', '\d', '[\&]')
----
a[1]

SELECT regexp_replace('a', 'a', '$1')
----
$1

SELECT regexp_replace('é a', '\w', 'x', 'g')
----
x x

SELECT regexp_replace('a  b', '\s+', ' ', 'g')
----
a b

SELECT regexp_replace('a-b.c', '[^\w]', '', 'g')
----
abc

SELECT regexp_replace('a[b]', '[][]', '', 'g')
----
ab

SELECT regexp_replace('(12) 3', '[^[:digit:]]', '', 'g')
----
123

SELECT regexp_replace('abc', '', '-', 'g')
----
-a-b-c-

SELECT regexp_replace('a{b}', '{b}', '')
----
a

SELECT regexp_replace('cat cats', '\bcat\b', 'x', 'g')
----
cat cats

SELECT regexp_replace(E'a\nb', 'a.b', 'x')
----
x

SELECT regexp_replace('a.b-c', '[\w.-]+', 'x')
----
x

SELECT regexp_replace('a-b', '[\w-.]+', 'x')
----
error: cannot use the regular expression '[\w-.]+': invalid range boundary, must be a literal

SELECT regexp_replace('a/b', '\/', '\\')
----
a\b

SELECT regexp_split_to_array('a1b22c', '\d+')
----
{a,b,c}

SELECT regexp_split_to_array('abc', '')
----
{a,b,c}

SELECT regexp_split_to_array(',a,', ',')
----
{"",a,""}

SELECT initcap('hELLO o''neil-x 1st')
----
Hello O'Neil-X 1st

SELECT btrim('xax', 'x')
----
a

SELECT lpad('a', 3)
----
  a

SELECT octet_length('é')
----
2

SELECT overlay('Txxxxas' PLACING 'hom' FROM 2 FOR 4)
----
Thomas

SELECT substring('ab12' FROM '[0-9]+')
----
12

SELECT substring('ab12' FROM '([a-z])\d')
----
b

SELECT substring('ab', '\d')
----
NULL

SELECT regexp_match('ab12', '([a-z]+)(\d+)')
----
{ab,12}

SELECT (regexp_match('ab12', '\d+'))[1]
----
12

SELECT regexp_match('a', 'b')
----
NULL

SELECT regexp_matches('a1b2', '[a-z](\d)', 'g')
----
{1}
{2}

SELECT regexp_split_to_table('a b', ' ')
----
a
b

SELECT string_to_table('a,b', ',')
----
a
b

SELECT string_to_array('a,x', ',', 'x')
----
{a,NULL}

SELECT regexp_count('a1b2', '\d')
----
2

SELECT regexp_instr('a1b2', '\d')
----
2

SELECT regexp_substr('a1b22', '\d+', 1, 2)
----
22

SELECT regexp_like('A', 'a', 'i')
----
t

SELECT regexp_replace('cat cats', '\mcat\M', 'x', 'g')
----
x cats

SELECT format('%s is %L in %I', 1, 'it''s', 'My T')
----
1 is 'it''s' in "My T"

SELECT format('%2$s %1$s|%5s|%-3s|', 'a', 'b', 'c')
----
b a|    b|c  |

SELECT format('%s|%L', NULL, NULL)
----
|NULL

SELECT quote_literal(4)
----
'4'

SELECT quote_nullable(NULL)
----
NULL

SELECT quote_ident('a b')
----
"a b"

SELECT encode('abc', 'base64')
----
YWJj

SELECT encode(sha256('k'), 'hex')
----
8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a

SELECT encode(sha256('k'::TEXT::BYTEA), 'hex')
----
8254c329a92850f6d539dd376f4816ee2764517da5e0235514af433164480d7a

SELECT convert_from(decode('6162', 'hex'), 'UTF8')
----
ab

SELECT 'abc' LIKE ANY (ARRAY['x%', 'a%'])
----
t

SELECT 'abc' NOT ILIKE ALL (ARRAY['X%', 'Y%'])
----
t

SELECT 'abc' ~ ANY (ARRAY['^b', 'c$'])
----
t

SELECT 'a' COLLATE "C" < 'B'
----
f

SELECT length(gen_random_uuid()::TEXT)
----
36

SELECT pg_catalog.upper('a')
----
A

SELECT s, s LIKE 'a\c', s LIKE 'a\\c', s LIKE 'a\%', s LIKE 'a!%%' ESCAPE '!', s NOT LIKE 'a\_%', s ILIKE 'A\%%', s LIKE '%\c', s LIKE s FROM (VALUES ('a\c'), ('ac'), ('a%'), ('a\\c'), ('a_c'), ('a\x')) AS t(s) ORDER BY s
----
a% | f | f | t | t | t | t | f | t
a\\c | f | f | f | f | t | f | t | f
a\c | f | t | f | f | t | f | t | f
a\x | f | f | f | f | t | f | f | f
a_c | f | f | f | f | f | f | t | t
ac | t | f | f | f | t | f | t | t
