-- 1,000 users, 100 products, and 50 orders for each user.
INSERT INTO users
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
SELECT i, 'User ' || i, 50 FROM n;

INSERT INTO products
SELECT id, 'Product ' || id, 100 * id, 1000 FROM users WHERE id <= 100;

INSERT INTO orders
SELECT users.id, n.id, 1 + users.id * n.id % 100, 1 + n.id % 3
FROM users, products AS n
WHERE n.id <= users.orders_placed;
