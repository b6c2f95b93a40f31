MODEL (
  name marts.brand_leaders,
  kind FULL
);

WITH sales AS (
  SELECT part_key, CAST(SUM(revenue) AS DECIMAL(18, 4)) AS revenue FROM core.order_lines GROUP BY part_key
)
SELECT p_brand AS brand, part_key, revenue
FROM sales JOIN stg.part ON part_key = p_partkey
QUALIFY ROW_NUMBER() OVER (PARTITION BY p_brand ORDER BY revenue DESC, part_key) <= 10
