MODEL (
  name core.order_lines,
  kind INCREMENTAL_BY_TIME_RANGE (time_column ship_date),
  audits (not_null(columns := (order_key, revenue)))
);

SELECT
  l_orderkey AS order_key,
  l_linenumber AS line_number,
  l_partkey AS part_key,
  l_suppkey AS supplier_key,
  o_custkey AS customer_key,
  l_shipdate AS ship_date,
  o_orderdate AS order_date,
  l_quantity AS quantity,
  CAST(l_extendedprice * (1 - l_discount) AS DECIMAL(18, 4)) AS revenue,
  l_returnflag AS return_flag,
  LOWER(l_shipmode) AS ship_mode,
  c_mktsegment AS segment,
  n_name AS nation
FROM stg.lineitem
JOIN stg.orders ON l_orderkey = o_orderkey
JOIN stg.customer ON o_custkey = c_custkey
JOIN stg.nation ON c_nationkey = n_nationkey
WHERE l_shipdate BETWEEN @start_date AND @end_date
