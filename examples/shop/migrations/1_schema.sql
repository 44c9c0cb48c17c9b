-- Runs on SQLite and on PostgreSQL.
CREATE TABLE users (
    id            BIGINT PRIMARY KEY,
    name          TEXT   NOT NULL,
    orders_placed BIGINT NOT NULL
);

CREATE TABLE products (
    id          BIGINT PRIMARY KEY,
    name        TEXT   NOT NULL,
    price_cents BIGINT NOT NULL,
    stock       BIGINT NOT NULL
);

CREATE TABLE orders (
    user_id    BIGINT NOT NULL REFERENCES users,
    number     BIGINT NOT NULL,
    product_id BIGINT NOT NULL REFERENCES products,
    quantity   BIGINT NOT NULL,
    PRIMARY KEY (user_id, number)
);
