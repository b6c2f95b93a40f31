MODEL (
  name marts.customer_value,
  kind FULL,
  audits (unique_values(columns := (customer_key)))
);

SELECT
  customer_key,
  COUNT(DISTINCT order_key) AS orders,
  CAST(SUM(revenue) AS DECIMAL(18, 4)) AS revenue,
  RANK() OVER (ORDER BY SUM(revenue) DESC) AS revenue_rank
FROM core.order_lines
GROUP BY customer_key
