database:
  name: shop
  dialect: sqlite
  sql: shop.sql
  columns:
    orders:
      status: One of open, shipped and cancelled.
      refunded: The part of the total that was paid back.
  knowledge:
    - name: Sale
      description: An order that counts towards revenue.
      definition: An order that has shipped.
    - name: Net Revenue
      description: What the shop keeps.
      definition: The sum of the total less the refund, over all Sales.
      depends_on: [Sale]

tasks:
  - request: How many customers do we have?
    clear_request: How many customers are there in all?
    gold: SELECT count(*) FROM customers

  - id: best_customers
    request: Name our best customers, best first.
    clear_request: Name the two customers with the highest Net Revenue, highest first.
    conditions: {order: true}
    ambiguities:
      - term: best customers
        answer: I mean the two with the highest Net Revenue.
        sql: LIMIT 2
      - term: net revenue
        hides: Net Revenue
    gold: |
      SELECT name
      FROM customers JOIN orders USING (customer_id)
      WHERE status = 'shipped'
      GROUP BY customer_id
      ORDER BY sum(total - refunded) DESC
      LIMIT 2
    follow_up:
      request: And what is the Net Revenue of the whole shop?
      gold: SELECT sum(total - refunded) FROM orders WHERE status = 'shipped'

  - id: dead_orders
    category: Management
    request: Get rid of the dead orders.
    clear_request: Delete the dead orders, which are the cancelled ones.
    ambiguities:
      - term: dead orders
        answer: The cancelled ones. Delete them for good.
    gold: DELETE FROM orders WHERE status = 'cancelled'
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            rows, error, _ = execute_queries("SELECT order_id FROM orders ORDER BY 1", db_name, conn)
            assert rows == [(1,), (2,), (3,), (5,), (6,)], error

  - id: big_orders
    request: What do the big orders come to?
    clear_request: Give the mean total of the orders above 90, to one decimal place.
    difficulty: moderate
    conditions: {decimal: 1, distinct: true}
    preprocess_sql: INSERT INTO orders VALUES (7, 3, 'open', 91.0, 0)
    clean_up_sql: DELETE FROM orders WHERE order_id = 7
    ambiguities:
      - term: big orders
        answer: Those above 90.
        sql: total > 90
        type: semantic_ambiguity
      - term: come to
        answer: The mean, to one decimal place.
        critical: false
    gold: SELECT round(avg(total), 1) FROM orders WHERE total > 90
    follow_up:
      request: And how many orders are there in all?
      gold: SELECT count(*) FROM orders
