-- A seed is a CSV file that is versioned with the project.
MODEL (
  name shop.raw_orders,
  kind SEED (path '../seeds/orders.csv'),
  columns (id BIGINT, customer VARCHAR, amount DECIMAL(10, 2), order_date DATE)
);
