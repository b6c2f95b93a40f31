-- Built one range of days at a time: `vulcan run` adds only the days that are missing.
MODEL (
  name shop.orders,
  kind INCREMENTAL_BY_TIME_RANGE (time_column order_date),
  grain id,
  audits (not_null(columns := (id, customer)), positive(column := amount))
);

SELECT id, customer, amount, order_date
FROM shop.raw_orders
WHERE order_date BETWEEN @start_date AND @end_date
