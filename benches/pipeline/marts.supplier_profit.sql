MODEL (
  name marts.supplier_profit,
  kind FULL
);

SELECT
  n_name AS nation,
  EXTRACT(YEAR FROM order_date) AS order_year,
  CAST(SUM(revenue - ps_supplycost * quantity) AS DECIMAL(18, 4)) AS profit
FROM core.order_lines
JOIN stg.part ON part_key = p_partkey
JOIN stg.partsupp ON part_key = ps_partkey AND supplier_key = ps_suppkey
JOIN stg.supplier ON supplier_key = s_suppkey
JOIN stg.nation ON s_nationkey = n_nationkey
WHERE p_name LIKE '%green%'
GROUP BY 1, 2
