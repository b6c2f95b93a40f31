SELECT 2147483647 + 1
----
error: overflow in INTEGER addition: 2147483647 + 1

SELECT 9223372036854775807 + 1
----
error: overflow in BIGINT addition: 9223372036854775807 + 1

SELECT 10000000000 * 10000000000
----
error: overflow in BIGINT multiplication: 10000000000 * 10000000000

SELECT -9223372036854775807 - 2
----
error: overflow in BIGINT subtraction: -9223372036854775807 - 2

SELECT -((-2147483647) - 1)
----
error: overflow in INTEGER negation: -2147483648

SELECT abs((-2147483647) - 1)
----
error: overflow in INTEGER negation: -2147483648

SELECT 32767::SMALLINT + 1::SMALLINT
----
error: overflow in SMALLINT addition: 32767 + 1

SELECT 32767::SMALLINT + 1
----
error: overflow in SMALLINT addition: 32767 + 1

SELECT 1 / 0
----
inf

SELECT 1 % 0
----
NULL

SELECT 1.0 / 0
----
inf

SELECT 1.5 % 0
----
NULL

SELECT 1.5::FLOAT8 / 0
----
inf

SELECT -7 / 2
----
-3.5

SELECT -7 % 3
----
-1

SELECT 7 % -3
----
1

SELECT 7.5 % 2
----
1.5

SELECT 1e308::FLOAT8 * 10
----
inf

SELECT -2 ^ 2
----
4.0

SELECT 2 ^ 3 ^ 2
----
64.0

SELECT 2 * 3 ^ 2
----
18.0

SELECT 2 ^ -1
----
0.5

SELECT 1 + 2 * 3 - 4
----
3

SELECT - - 1
----
1

SELECT 1 + NULL
----
NULL

SELECT 'a' + 1
----
error: cannot convert 'a' to INTEGER

SELECT 1 + TRUE
----
error: cannot apply + to INTEGER and BOOLEAN

SELECT 1.10 + 2.205
----
3.305

SELECT 1.10 * 2.20
----
2.4200

SELECT 1 / 3.0
----
0.3333333333333333

SELECT 100000 / 3.0
----
33333.333333333336

SELECT 1.0 / 7 * 7
----
1.0

SELECT 2 / 3.0 * (2 / 3.0)
----
0.4444444444444444

SELECT 0.1::FLOAT8 + 0.2
----
0.30000000000000004

SELECT 1.1::REAL * 2
----
2.2

SELECT 5 & 3
----
1

SELECT 5 | 3
----
7

SELECT 1 << 4
----
16

SELECT 256 >> 2
----
64

SELECT ~5
----
-6

SELECT 1 + 2 || 'a'
----
3a

SELECT CASE WHEN FALSE THEN 1 / 0 ELSE 1 END
----
1.0

SELECT round(2.5)
----
3

SELECT round(-2.5)
----
-3

SELECT round(2.5::FLOAT8)
----
3.0

SELECT round(3.5::FLOAT8)
----
4.0

SELECT round(1234.567, -2)
----
1200

SELECT round(1250, -2)
----
1300

SELECT round(9.99, 1)
----
10.0

SELECT round(1.5, 3)
----
1.5

SELECT round(NULL, 1)
----
NULL

SELECT round(1.25, NULL)
----
NULL

SELECT trunc(-1.99)
----
-1

SELECT trunc(1.999, 2)
----
1.99

SELECT trunc(1.9::FLOAT8)
----
1.0

SELECT floor(-1.5)
----
-2

SELECT ceil(-1.5)
----
-1

SELECT ceiling(1.01)
----
2

SELECT floor(7)
----
7.0

SELECT ceil(9.9)
----
10

SELECT abs(-1.50)
----
1.50

SELECT abs(-1.5::FLOAT8)
----
1.5

SELECT sign(-2.5)
----
-1

SELECT sign(0)
----
0

SELECT mod(7, 3)
----
1

SELECT mod(-7.5, 2)
----
-1.5

SELECT sqrt(2)
----
1.4142135623730951

SELECT sqrt(-1)
----
error: cannot take the square root of -1

SELECT round(sqrt(2.0), 3)
----
1.414

SELECT cbrt(27)
----
3.0000000000000004

SELECT exp(1)
----
2.718281828459045

SELECT ln(10)
----
2.302585092994046

SELECT ln(0)
----
error: cannot take the logarithm of 0

SELECT log(100)
----
2.0

SELECT log10(1000)
----
3.0

SELECT round(log(2, 8), 6)
----
3.0

SELECT round(power(1.05, 10), 4)
----
1.6289

SELECT pow(2, 0.5)
----
1.4142135623730951

SELECT power(0, -1)
----
inf

SELECT pi()
----
3.141592653589793

SELECT degrees(pi())
----
180.0

SELECT atan2(1, 1)
----
0.7853981633974483

SELECT acos(2)
----
error: 2 is outside -1 to 1

SELECT cos(0)
----
1.0

SELECT gcd(12, 18)
----
6

SELECT lcm(4, 6)
----
12

SELECT factorial(5)
----
120

SELECT factorial(20)
----
2432902008176640000

SELECT random() < 1
----
true

SELECT random() BETWEEN 0 AND 1
----
true

SELECT greatest(1, 2.5, NULL)
----
2.5

SELECT least('b', 'a')
----
a

SELECT greatest(DATE '2024-01-01', '2024-02-01')
----
2024-02-01

SELECT least(NULL, NULL)
----
NULL

SELECT nullif(1, 1)
----
NULL

SELECT nullif(1, 1.5)
----
1

SELECT nullif('', '')
----
NULL

SELECT coalesce(NULL, NULL)
----
NULL

SELECT coalesce(1, 1 / 0)
----
1.0

SELECT coalesce(1, 'x'::TEXT)
----
error: coalesce cannot mix VARCHAR and INTEGER

SELECT CASE 2 WHEN 1 THEN 'a' WHEN 2.0 THEN 'b' END
----
b

SELECT CASE WHEN NULL THEN 1 ELSE 2 END
----
2

SELECT CASE WHEN 1 THEN 1 END
----
1

SELECT CASE WHEN TRUE THEN 1 ELSE DATE '2024-01-01' END
----
error: CASE cannot mix DATE and INTEGER

SELECT 1 = 1.0
----
true

SELECT 1 = '1'
----
true

SELECT 1 = '1'::TEXT
----
true

SELECT 2 > '1'::TEXT
----
error: cannot compare INTEGER with VARCHAR

SELECT 1.5 = '1.54'
----
true

SELECT TRUE = 1
----
true

SELECT TRUE > FALSE
----
true

SELECT 'a' < 'B'
----
false

SELECT NULL = NULL
----
NULL

SELECT 1 <> 2
----
true

SELECT 1 != 1
----
false

SELECT 0.1::REAL = 0.1
----
true

SELECT 'nan'::FLOAT8 = 'nan'::FLOAT8
----
true

SELECT 'nan'::FLOAT8 > 1e300
----
true

SELECT 0.0::FLOAT8 = -0.0::FLOAT8
----
true

SELECT 1 IS DISTINCT FROM 2 AND FALSE
----
false

SELECT NULL IS NOT DISTINCT FROM NULL OR FALSE
----
true

SELECT NOT 1 = 2
----
true

SELECT NOT NULL IS NULL
----
false

SELECT 1 = 1 IS TRUE
----
true

SELECT NULL::BOOLEAN IS UNKNOWN
----
true

SELECT NULL ISNULL
----
true

SELECT 1 NOTNULL
----
true

SELECT NULL AND FALSE
----
false

SELECT NULL OR TRUE
----
true

SELECT 2 BETWEEN 3 AND 1
----
false

SELECT 2 NOT BETWEEN 1 AND NULL
----
NULL

SELECT 1 IN (1.5, 1.0)
----
true

SELECT 1 IN ('1', '2')
----
true

SELECT NULL IN (1)
----
NULL

SELECT (1, 2) IN ((1, 2), (3, 4))
----
true

SELECT (1, 2) < (1, 3)
----
true

SELECT (1, NULL) = (1, NULL)
----
true

SELECT (2, NULL) > (1, 1)
----
true

SELECT (1, NULL) IS NULL
----
false

SELECT INTERVAL '1 day' = INTERVAL '24 hours'
----
true

SELECT INTERVAL '1 month' > INTERVAL '31 days'
----
false

SELECT DATE '2024-01-01' = 5
----
error: cannot compare DATE with INTEGER

SELECT 'a'::TEXT + DATE '2024-01-01'
----
error: cannot apply + to DATE and VARCHAR

SELECT 7 // 0
----
NULL

SELECT 7.5 // 2
----
3.75

SELECT 7.5::DOUBLE // 2
----
3.75

SELECT 2 ** 3
----
8.0

SELECT 5.5::DOUBLE % 2
----
1.5

SELECT xor(5, 3)
----
6

SELECT 5!
----
120

SELECT 1::UINTEGER - 2::UINTEGER
----
error: overflow in UINTEGER subtraction: 1 - 2

SELECT round(2.675::DOUBLE, 2)
----
2.68

SELECT round(1234.5::DOUBLE, -1)
----
1230.0

SELECT round(1.5::FLOAT)
----
2.0

SELECT round_even(2.5, 0)
----
2.0

SELECT even(2.9)
----
4.0

SELECT log2(8)
----
3.0

SELECT isnan('nan'::DOUBLE)
----
true

SELECT isinf(1 / 0)
----
true

SELECT isfinite(1.0)
----
true

SELECT fdiv(7, 2)
----
3.0

SELECT fmod(-7, 2)
----
1.0

SELECT ifnull(NULL, 2)
----
2

SELECT if(NULL, 1, 2)
----
2

SELECT if(1 = 1, 'a', 'b')
----
a

SELECT add(1, 2)
----
3

SELECT divide(7, 2)
----
3

SELECT 999999999999999999::DECIMAL(18,0) + 1::DECIMAL(18,0)
----
error: overflow in DECIMAL(18,0) addition: 999999999999999999 + 1

SELECT 1 == 1
----
true

SELECT sum(1) // 2
----
0

SELECT error('stop')
----
error: stop

SELECT a, a / b > 1, isnan(a / b) FROM (VALUES (0, 0), (1, 0), (-1, 0), (2, 4)) AS t(a, b) ORDER BY a / b
----
-1 | false | false
2 | false | false
1 | true | false
0 | true | true

SELECT to_base(255, 16)
----
FF

SELECT n, n = 1.5, n < 1.5, n >= 1.5::FLOAT8, n::BIGINT < 3000000000, n IN (1.0, 2.5), d = 1.255, d < 1.255, d > 1, d BETWEEN 1 AND 1.25 FROM (VALUES (1, 1.25), (2, 1.26)) AS t(n, d) ORDER BY n
----
1 | false | true | false | true | true | false | true | true | true
2 | false | false | true | true | false | false | false | true | false

SELECT x = x, x <> x, x * 0, x - x, x / x, NOT (x < 1), x >= 1 AND x < 5 FROM (VALUES ('nan'::FLOAT8), (2)) AS t(x) ORDER BY x
----
true | false | 0.0 | 0.0 | 1.0 | true | true
true | false | nan | nan | nan | true | false

SELECT 7::DECIMAL(38,0) // 2, sum(7::DECIMAL(9,0)) // 2, round(sum(7.2)) // 2, sum(7) // 2, floor(sum(7)), typeof(floor(sum(7.5))), typeof(median(1::DECIMAL(38,0)))
----
3.5 | 3.5 | 3.5 | 3 | 7.0 | DECIMAL(38,0) | DECIMAL(38,0)

SELECT hash('00112233-4455-6677-8899-aabbccddeeff'::UUID), hash(['80112233-4455-6677-8899-aabbccddeeff'::UUID])
----
5484728607782628595 | 13294878985072468567
