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
32768

SELECT 1 / 0
----
error: division by zero

SELECT 0 / 0
----
error: division by zero

SELECT 1 % 0
----
error: division by zero

SELECT 1.0 / 0
----
error: division by zero

SELECT 1.5 % 0
----
error: division by zero

SELECT 1.5::FLOAT8 / 0
----
error: division by zero

SELECT -7 / 2
----
-3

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
error: overflow in DOUBLE multiplication: 1e+308 * 10.0

SELECT -2 ^ 2
----
4

SELECT 2 ^ 3 ^ 2
----
64

SELECT 2 * 3 ^ 2
----
18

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

SELECT '5' + 1
----
6

SELECT '5' * 1.5
----
7.5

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
0.33333333333333333333

SELECT 100000 / 3.0
----
33333.333333333333

SELECT 1.0 / 7 * 7
----
0.99999999999999999998

SELECT 2 / 3.0 * (2 / 3.0)
----
0.4444444444444444444488888888888888888889

SELECT 0.1::FLOAT8 + 0.2
----
0.30000000000000004

SELECT 1.1::REAL * 2
----
2.200000047683716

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
1

SELECT round(2.5)
----
3

SELECT round(-2.5)
----
-3

SELECT round(2.5::FLOAT8)
----
2

SELECT round(3.5::FLOAT8)
----
4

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
1.500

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
1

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
7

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
2

SELECT log10(1000)
----
3

SELECT round(log(2, 8), 6)
----
3.000000

SELECT round(power(1.05, 10), 4)
----
1.6289

SELECT pow(2, 0.5)
----
1.4142135623730950

SELECT power(-8, 0.5)
----
error: power is not defined for [-8.0, 0.5]

SELECT power(0, -1)
----
error: overflow in power of [0.0, -1.0]

SELECT pi()
----
3.141592653589793

SELECT degrees(pi())
----
180

SELECT atan2(1, 1)
----
0.7853981633974483

SELECT acos(2)
----
error: 2 is outside -1 to 1

SELECT cos(0)
----
1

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
t

SELECT random() BETWEEN 0 AND 1
----
t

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

SELECT greatest(INTERVAL '1 day', INTERVAL '36 hours')
----
36:00:00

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
1

SELECT coalesce(1, 'x')
----
error: cannot convert 'x' to INTEGER

SELECT coalesce(1, 'x'::TEXT)
----
error: coalesce cannot mix INTEGER and VARCHAR

SELECT CASE 2 WHEN 1 THEN 'a' WHEN 2.0 THEN 'b' END
----
b

SELECT CASE WHEN NULL THEN 1 ELSE 2 END
----
2

SELECT CASE WHEN 1 THEN 1 END
----
error: WHEN must be BOOLEAN, not INTEGER

SELECT CASE WHEN TRUE THEN 1 ELSE DATE '2024-01-01' END
----
error: CASE cannot mix INTEGER and DATE

SELECT 1 = 1.0
----
t

SELECT 1 = '1'
----
t

SELECT 1 = '1'::TEXT
----
error: cannot compare INTEGER with VARCHAR

SELECT 2 > '1'::TEXT
----
error: cannot compare INTEGER with VARCHAR

SELECT 1.5 = '1.54'
----
f

SELECT TRUE = 1
----
error: cannot compare BOOLEAN with INTEGER

SELECT TRUE > FALSE
----
t

SELECT 'a' < 'B'
----
f

SELECT NULL = NULL
----
NULL

SELECT 1 <> 2
----
t

SELECT 1 != 1
----
f

SELECT 0.1::REAL = 0.1
----
f

SELECT 'nan'::FLOAT8 = 'nan'::FLOAT8
----
t

SELECT 'nan'::FLOAT8 > 1e300
----
t

SELECT 0.0::FLOAT8 = -0.0::FLOAT8
----
t

SELECT 1 IS DISTINCT FROM 2 AND FALSE
----
f

SELECT NULL IS NOT DISTINCT FROM NULL OR FALSE
----
t

SELECT NOT 1 = 2
----
t

SELECT NOT NULL IS NULL
----
f

SELECT 1 = 1 IS TRUE
----
t

SELECT NULL::BOOLEAN IS UNKNOWN
----
t

SELECT NULL ISNULL
----
t

SELECT 1 NOTNULL
----
t

SELECT NULL AND FALSE
----
f

SELECT NULL OR TRUE
----
t

SELECT 2 BETWEEN 3 AND 1
----
f

SELECT 2 NOT BETWEEN 1 AND NULL
----
NULL

SELECT 1 IN (1.5, 1.0)
----
t

SELECT 1 IN ('1', '2')
----
t

SELECT NULL IN (1)
----
NULL

SELECT (1, 2) IN ((1, 2), (3, 4))
----
t

SELECT (1, 2) < (1, 3)
----
t

SELECT (1, NULL) = (1, NULL)
----
NULL

SELECT (2, NULL) > (1, 1)
----
t

SELECT (1, NULL) IS NULL
----
f

SELECT INTERVAL '1 day' = INTERVAL '24 hours'
----
t

SELECT INTERVAL '1 month' > INTERVAL '31 days'
----
f

SELECT DATE '2024-01-01' = 5
----
error: cannot compare DATE with INTEGER

SELECT 'a'::TEXT + DATE '2024-01-01'
----
error: cannot apply + to DATE and VARCHAR

SELECT 5 # 3
----
6

SELECT |/ 16
----
4

SELECT div(7, 2)
----
3

SELECT div(-7.5, 2)
----
-3

SELECT width_bucket(5.35, 0, 10, 5)
----
3

SELECT width_bucket(-1, 0, 10, 5)
----
0

SELECT width_bucket(10, 0, 10, 5)
----
6

SELECT num_nulls(1, NULL)
----
1

SELECT num_nonnulls(1, NULL)
----
1

SELECT 2 BETWEEN SYMMETRIC 3 AND 1
----
t

SELECT 123456789012345.67 / 0.01
----
12345678901234567.00

SELECT sind(30)
----
0.5

SELECT trim_scale(1.500)
----
1.5

SELECT (1 / 4.0)::TEXT
----
0.25000000000000000000

SELECT (10::NUMERIC / 4)::NUMERIC(10,2)::TEXT
----
2.50

SELECT to_char(1234.5, '9999.99')
----
 1234.50

SELECT to_char(1234.5, 'FM9,999.00')
----
1,234.50

SELECT to_char(-12, '9999')
----
  -12

SELECT to_char(12, '0000')
----
 0012

SELECT to_char(12, 'FM0000')
----
0012

SELECT to_char(0.5, '99.99')
----
   .50

SELECT to_char(0.5, '90.99')
----
  0.50

SELECT to_char(0.5, 'FM99.99')
----
.5

SELECT to_char(0, '999')
----
   0

SELECT to_char(0, '9.99')
----
  .00

SELECT to_char(0, 'FM9.99')
----
0.

SELECT to_char(12, 'FM99.99')
----
12.

SELECT to_char(12345, '999')
----
 ###

SELECT to_char(123.456, '99.9')
----
 ##.#

SELECT to_char(12, '9,999')
----
    12

SELECT to_char(1234567.891, 'FM$999,999,990.00')
----
$1,234,567.89

SELECT to_char(12, '$9,999.00')
----
$    12.00

SELECT to_char(12, 'S999')
----
 +12

SELECT to_char(-12, '999S')
----
 12-

SELECT to_char(12, '999MI')
----
 12 

SELECT to_char(-12, '999PR')
----
 <12>

SELECT to_char(12, '999PR')
----
  12 

SELECT to_char(22, 'FM99th')
----
22nd

SELECT to_char(45.678, '990D9%')
----
  45.7%

SELECT to_char(1234, '9G999')
----
 1,234

SELECT to_char(12, 'L999')
----
   12

SELECT to_char(-0.001, '0.00')
----
 0.00

SELECT to_char(1.5::FLOAT8, '0.00')
----
 1.50

SELECT to_char(12, '9099')
----
  012

SELECT to_number('1,234.50', '9,999.99')
----
1234.50

SELECT to_number('$12.5', 'L99.9')
----
12.5

SELECT to_number('-12', '999')
----
-12

SELECT to_number('12,454.8-', '99G999D9S')
----
-12454.8

SELECT to_number('12.345', '99.9')
----
12.3

SELECT n, n = 1.5, n < 1.5, n >= 1.5::FLOAT8, n::BIGINT < 3000000000, n IN (1.0, 2.5), d = 1.255, d < 1.255, d > 1, d BETWEEN 1 AND 1.25 FROM (VALUES (1, 1.25), (2, 1.26)) AS t(n, d) ORDER BY n
----
1 | f | t | f | t | t | f | t | t | t
2 | f | f | t | t | f | f | f | t | f

SELECT x = x, x <> x, x * 0, x - x, x / x, NOT (x < 1), x >= 1 AND x < 5 FROM (VALUES ('nan'::FLOAT8), (2)) AS t(x) ORDER BY x
----
t | f | 0 | 0 | 1 | t | t
t | f | NaN | NaN | NaN | t | f
