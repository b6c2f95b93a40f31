MODEL (
  name marts.daily_revenue,
  kind INCREMENTAL_BY_TIME_RANGE (time_column ship_date)
);

SELECT ship_date, nation, segment, CAST(SUM(revenue) AS DECIMAL(18, 4)) AS revenue, COUNT(*) AS lines
FROM core.order_lines
WHERE ship_date BETWEEN @start_date AND @end_date
GROUP BY ship_date, nation, segment
