-- Built whole each time it is due.
MODEL (
  name shop.revenue,
  kind FULL,
  grain customer,
  audits (unique_values(columns := (customer)))
);

SELECT customer, COUNT(*) AS orders, SUM(amount) AS revenue
FROM shop.orders
GROUP BY customer
