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
STRAẞE É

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
et

SELECT substring('planet', -10, 6)
----
pl

SELECT substring('planet', 3, -2)
----
pl

SELECT substring('planet', 4)
----
net

SELECT substring('planet', -2)
----
et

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
(empty)

SELECT split_part('abc', '', 2)
----
b

SELECT split_part(NULL, ',', 1)
----
NULL

SELECT string_to_array('a,,b', ',')
----
[a, '', b]

SELECT string_to_array('', ',')
----
['']

SELECT string_to_array('abc', '')
----
[a, b, c]

SELECT string_to_array('abc', NULL)
----
[abc]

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
true

SELECT 'abc' ^@ 'b'
----
false

SELECT md5('')
----
d41d8cd98f00b204e9800998ecf8427e

SELECT md5(NULL)
----
NULL

SELECT to_hex(255)
----
FF

SELECT to_hex(-1)
----
FFFFFFFFFFFFFFFF

SELECT concat(NULL)
----
(empty)

SELECT concat(1.50, TRUE, DATE '2024-01-01')
----
1.50true2024-01-01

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
12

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
x1.0

SELECT 'a' || 'b' = 'ab'
----
true

SELECT 'a' || 'b' LIKE 'a%'
----
true

SELECT 'a_c' LIKE 'a\_c'
----
false

SELECT 'a\c' LIKE 'a\c'
----
true

SELECT 'a%' LIKE 'a!%' ESCAPE '!'
----
true

SELECT 'ab' LIKE 'a!b' ESCAPE '!'
----
true

SELECT 'abc' NOT LIKE '_b_'
----
false

SELECT 'É' ILIKE 'é'
----
true

SELECT E'a\nb' LIKE 'a_b'
----
true

SELECT NULL LIKE 'a'
----
NULL

SELECT 12 LIKE '1%'
----
error: the left side of LIKE must be VARCHAR, not INTEGER

SELECT 'abc' ~~ 'a%'
----
true

SELECT 'abc' !~~* 'A%'
----
false

SELECT 'abc' SIMILAR TO 'a%'
----
false

SELECT 'abc' SIMILAR TO 'a.*'
----
true

SELECT 'abc' NOT SIMILAR TO '(a|b)_c'
----
true

SELECT 'abc' ~ 'b'
----
false

SELECT 'abc' !~ 'a.c'
----
false

SELECT 'ABC' ~* 'b'
----
error: the operator ~* is not supported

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
a<1>b<22>

SELECT regexp_replace('a', 'a', '$1')
----
$1

SELECT regexp_replace('é a', '\w', 'x', 'g')
----
é x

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
x cats

SELECT regexp_replace(E'a\nb', 'a.b', 'x')
----
a\nb

SELECT regexp_replace('a.b-c', '[\w.-]+', 'x')
----
x

SELECT regexp_replace('a-b', '[\w-.]+', 'x')
----
x

SELECT regexp_replace('a/b', '\/', '\\')
----
a\b

SELECT regexp_split_to_array('a1b22c', '\d+')
----
[a, b, c]

SELECT regexp_split_to_array('abc', '')
----
[a, b, c]

SELECT regexp_split_to_array(',a,', ',')
----
['', a, '']

SELECT 'hello'[2]
----
e

SELECT 'hello'[2:4]
----
ell

SELECT 'hello'[-3:]
----
llo

SELECT 'hello'[:-2]
----
hell

SELECT contains('abc', 'b')
----
true

SELECT instr('abc', 'c')
----
3

SELECT ends_with('abc', 'c')
----
true

SELECT prefix('abc', 'b')
----
false

SELECT strlen('é')
----
2

SELECT unicode('')
----
-1

SELECT lcase('A')
----
a

SELECT string_split('a b', ' ')
----
[a, b]

SELECT str_split_regex('a  b', ' +')
----
[a, b]

SELECT levenshtein('kitten', 'sitting')
----
3

SELECT damerau_levenshtein('ab', 'ba')
----
1

SELECT hamming('abc', 'abd')
----
1

SELECT jaro_similarity('martha', 'marhta')
----
0.9444444444444445

SELECT jaro_winkler_similarity('dwayne', 'duane')
----
0.8400000000000001

SELECT jaccard('duck', 'luck')
----
0.6

SELECT strip_accents('crème')
----
creme

SELECT hex('aé')
----
61C3A9

SELECT unhex('4142')
----
AB

SELECT bin(5)
----
101

SELECT base64('abc'::BLOB)
----
YWJj

SELECT decode(from_base64('YWJj'))
----
abc

SELECT octet_length(encode('é'))
----
2

SELECT url_encode('a b/é')
----
a%20b%2F%C3%A9

SELECT url_decode('a%20b')
----
a b

SELECT sha1('a')
----
86f7e437faa5a7fce15d1ddcb9eaeaea377667b8

SELECT 'abc' GLOB 'a*'
----
true

SELECT 'abc' GLOB '[!a]?c'
----
false

SELECT ('a b').upper().replace(' ', '_')
----
A_B

SELECT length(uuid()::TEXT)
----
36

SELECT regexp_extract('ab12', '[0-9]+')
----
12

SELECT regexp_extract('ab12', '([a-z]+)(\d+)', 2)
----
12

SELECT regexp_extract('ab', '\d')
----
(empty)

SELECT regexp_extract('AB', 'a(b)', 1, 'i')
----
B

SELECT regexp_extract('2024-03', '(\d+)-(\d+)', ['y', 'm'])
----
{'y': 2024, 'm': 03}

SELECT regexp_extract_all('a1b22', '\d+')
----
[1, 22]

SELECT regexp_extract_all('a1b2', '([a-z])(\d)', 1)
----
[a, b]

SELECT regexp_matches('ABC', 'b', 'i')
----
true

SELECT regexp_full_match('abc', 'a|abc')
----
true

SELECT regexp_escape('a.b c')
----
a\.b\ c

SELECT printf('%d-%s', 1, 'a')
----
1-a

SELECT printf('%05d|%-4s|%4s', 42, 'a', 'b')
----
00042|a   |   b

SELECT printf('%.2f%%', 12.345::DOUBLE)
----
12.35%

SELECT printf('%.1f', 2.25)
----
2.2

SELECT printf('%,d', 1234567)
----
1,234,567

SELECT printf('%x %e', 255, 1234.5)
----
ff 1.234500e+03

SELECT printf('%s', NULL)
----
NULL

SELECT printf('%s %s', DATE '2024-01-01', TRUE)
----
2024-01-01 true

SELECT format('{} and {}', 1, 'b')
----
1 and b

SELECT format('{1}{0}', 'a', 'b')
----
ba

SELECT format('{:.2f}', 3.14159)
----
3.14

SELECT format('{:,}', 1234567)
----
1,234,567

SELECT format('{:,.2f}', 1234.5)
----
1,234.50

SELECT format('{:>5}|{:*<4}|{:^5}', 'a', 1, 'c')
----
    a|1***|  c  

SELECT format('{:03d}', 7)
----
007

SELECT format('{} {{}}', 1.50)
----
1.5 {}

SELECT format('{}')
----
error: too few values for the format '{}'

SELECT sha1(repeat('a', 55))
----
c1c8bbdc22796e28c0e15163d20899b65621d65a

SELECT sha1(repeat('a', 56))
----
c2db330f6083854c99d4b5bfb6e8f29f201be699

SELECT sha1(repeat('a', 200))
----
e61cfffe0d9195a525fc6cf06ca2d77119c24a40

SELECT s, s LIKE 'a\c', s LIKE 'a\\c', s LIKE 'a\%', s LIKE 'a!%%' ESCAPE '!', s NOT LIKE 'a\_%', s ILIKE 'A\%%', s LIKE '%\c', s LIKE s FROM (VALUES ('a\c'), ('ac'), ('a%'), ('a\\c'), ('a_c'), ('a\x')) AS t(s) ORDER BY s
----
a% | false | false | false | true | true | false | false | true
a\\c | false | true | true | false | false | true | true | true
a\c | true | false | true | false | false | true | true | true
a\x | false | false | true | false | false | true | false | true
a_c | false | false | false | false | true | false | false | true
ac | false | false | false | false | true | false | false | true

SELECT regexp_extract_all('baac', 'a*'), regexp_extract_all('щ', '(щ|ц)?', 1), printf('%.d', 1234567), printf('%_d', 1234567), printf('%x', -1::HUGEINT), format('{:x}', -255)
----
['', aa, '', ''] | [щ, NULL] | 1.234.567 | 1_234_567 | ffffffffffffffffffffffffffffffff | -ff

SELECT u = t, t = u, u::BLOB::UUID FROM (SELECT '550E8400-E29B-41D4-A716-446655440000'::UUID AS u, '550E8400-E29B-41D4-A716-446655440000' AS t)
----
true | true | 550e8400-e29b-41d4-a716-446655440000
