MODEL (
  name marts.ship_modes,
  kind FULL
);

SELECT ship_mode, return_flag, CAST(SUM(quantity) AS DECIMAL(18, 2)) AS quantity, COUNT(*) AS lines
FROM core.order_lines
GROUP BY ship_mode, return_flag
