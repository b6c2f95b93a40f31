MODEL (
  name core.latest_order,
  kind INCREMENTAL_BY_UNIQUE_KEY (unique_key customer_key),
  audits (unique_values(columns := (customer_key)))
);

SELECT o_custkey AS customer_key, o_orderkey AS order_key, o_orderdate AS order_date, o_totalprice AS total
FROM stg.orders
WHERE o_orderdate BETWEEN @start_date AND @end_date
QUALIFY ROW_NUMBER() OVER (PARTITION BY o_custkey ORDER BY o_orderdate DESC, o_orderkey DESC) = 1
