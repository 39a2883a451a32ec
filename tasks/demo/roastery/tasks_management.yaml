database: roastery
tasks:
  - id: roastery_M_1
    category: Management
    difficulty: Simple
    request: The harvest was poor, so put the price of our fruity coffees up a bit.
    clear_request: >-
      Raise by 5% the wholesale list price of each coffee with a tasting note of lemon, orange,
      grapefruit, raspberry or blackcurrant. Leave existing orders and subscriptions as they are.
    ambiguities:
      - term: fruity coffees
        hides: Bright Coffee
        sql: value IN ('lemon', 'orange', 'grapefruit', 'raspberry', 'blackcurrant')
      - term: up a bit
        type: intent_ambiguity
        answer: >-
          Five percent on the wholesale list price. Orders already placed and subscribers keep their
          prices.
        sql: SET list_price = list_price * 1.05
    gold: |
      UPDATE coffees
      SET list_price = ROUND(list_price * 1.05, 2)
      WHERE EXISTS (
        SELECT 1 FROM json_each(tasting_notes)
        WHERE value IN ('lemon', 'orange', 'grapefruit', 'raspberry', 'blackcurrant')
      )
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            def cents(sql):
                return [round(100 * price) for (price,) in run(sql)]

            prices = cents("SELECT list_price FROM coffees ORDER BY coffee_id")
            assert prices == [2700, 2200, 2730, 3570, 2400, 2800, 3780, 3255]
            assert cents("SELECT SUM(price_per_kg) FROM order_lines") == [271800]
            assert cents("SELECT SUM(bag_price) FROM subscriptions") == [42350]
    follow_up:
      request: >-
        For each roast level, show the level, its number of coffees and its highest list price now, to
        two decimals, highest price first.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT roast_level, COUNT(*) AS coffees, ROUND(MAX(list_price), 2) AS highest
        FROM coffees
        GROUP BY roast_level
        ORDER BY highest DESC, roast_level

  - id: roastery_M_2
    category: Management
    difficulty: Moderate
    request: The order book is cluttered. I have taken a backup, so go ahead and clear out the dead orders.
    clear_request: >-
      Delete the cancelled orders that were placed before 1 May 2025, together with their lines. Keep
      all other orders, and leave the backup alone.
    ambiguities:
      - term: dead orders
        type: semantic_ambiguity
        answer: >-
          Cancelled orders that were placed before 1 May 2025, samples or not. Later ones might still be
          revived.
        sql: status = 'cancelled' AND ordered_on < '2025-05-01'
      - term: clear out
        type: intent_ambiguity
        critical: false
        answer: Remove them for good, along with the items on them. Don't touch my backup.
        sql: DELETE FROM order_lines
    preprocess_sql:
      - CREATE TABLE orders_backup AS SELECT * FROM orders
      - CREATE TABLE order_lines_backup AS SELECT * FROM order_lines
    clean_up_sql:
      - INSERT INTO orders SELECT * FROM orders_backup EXCEPT SELECT * FROM orders
      - INSERT INTO order_lines SELECT * FROM order_lines_backup EXCEPT SELECT * FROM order_lines
      - DROP TABLE order_lines_backup
      - DROP TABLE orders_backup
    gold:
      - |
        DELETE FROM order_lines
        WHERE order_id IN (SELECT order_id FROM orders WHERE status = 'cancelled' AND ordered_on < '2025-05-01')
      - DELETE FROM orders WHERE status = 'cancelled' AND ordered_on < '2025-05-01'
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            gone = run("SELECT order_id FROM orders_backup EXCEPT SELECT order_id FROM orders ORDER BY 1")
            assert gone == [(1014,), (1018,), (1028,), (1033,), (1034,)]
            kept = run("SELECT * FROM order_lines_backup WHERE order_id IN (SELECT order_id FROM orders)")
            assert sorted(run("SELECT * FROM order_lines")) == sorted(kept)
            assert run("SELECT COUNT(*) FROM order_lines_backup") == [(94,)]
    follow_up:
      request: >-
        The accountant objected, so I have put those orders back and removed the backup. For each
        customer with cancelled orders of any date, show the name and the total kilograms on them, most
        first and ties by name.
      conditions: {order: true}
      gold: |
        SELECT c.name, SUM(l.kg) AS kg
        FROM customers c
        JOIN orders o ON o.customer_id = c.customer_id
        JOIN order_lines l ON l.order_id = o.order_id
        WHERE o.status = 'cancelled'
        GROUP BY c.name
        ORDER BY kg DESC, c.name

  - id: roastery_M_3
    category: Management
    difficulty: Challenging
    request: >-
      Add a column called tier to the customers, and fill it with each account's standing, in lower
      case.
    clear_request: >-
      Add a column tier to the customers. Set it to gold where total Net Revenue is at least 1,200
      euros, silver where it is at least 600, and bronze for every other customer.
    ambiguities:
      - term: standing
        hides: Account Tier
        sql: CASE WHEN revenue >= 1200 THEN 'gold' WHEN revenue >= 600 THEN 'silver' ELSE 'bronze' END
    gold:
      - ALTER TABLE customers ADD COLUMN tier TEXT NOT NULL DEFAULT 'bronze'
      - |
        UPDATE customers
        SET tier = CASE WHEN sales.revenue >= 1200 THEN 'gold' ELSE 'silver' END
        FROM (
          SELECT c.customer_id,
                 SUM(l.kg * l.price_per_kg * (100 - COALESCE(json_extract(c.terms, '$.discount_pct'), 0)) / 100) AS revenue
          FROM customers c
          JOIN orders o ON o.customer_id = c.customer_id
          JOIN order_lines l ON l.order_id = o.order_id
          WHERE o.status = 'delivered' AND o.kind = 'standard'
          GROUP BY c.customer_id
        ) AS sales
        WHERE sales.customer_id = customers.customer_id AND sales.revenue >= 600
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            tiers = run("SELECT customer_id, tier FROM customers ORDER BY 1")
            assert tiers == [
                (1, 'gold'), (2, 'silver'), (3, 'bronze'), (4, 'bronze'), (5, 'silver'), (6, 'bronze'),
                (7, 'gold'), (8, 'bronze'), (9, 'silver'), (10, 'gold'), (11, 'bronze'),
            ]
    follow_up:
      category: Management
      request: >-
        Reward the gold accounts. Add 2 percentage points to the discount in their terms (no discount
        counts as 0), keeping it a number. Leave the rest of their terms, and all other accounts, as
        they are.
      gold: |
        UPDATE customers
        SET terms = json_set(terms, '$.discount_pct', COALESCE(json_extract(terms, '$.discount_pct'), 0) + 2)
        WHERE tier = 'gold'
      tests:
        - |
          def test_case(pred_sqls, sol_sqls, db_name, conn):
              def run(sql):
                  rows, error, _ = execute_queries(sql, db_name, conn)
                  assert error is None, error
                  return rows

              terms = run("""SELECT json_extract(terms, '$.discount_pct'), json_extract(terms, '$.net_days')
                             FROM customers ORDER BY customer_id""")
              assert terms == [
                  (7, 14), (None, 30), (10, 14), (None, 30), (20, 45), (5, 30), (17, 14), (10, 45),
                  (None, 14), (2, 7), (10, 30),
              ]

  - id: roastery_M_4
    category: Management
    difficulty: Moderate
    request: >-
      I have made an empty table price_alerts (coffee_id, old_price, new_price). From now on, every big
      change to a coffee's list price should add a row to it automatically.
    clear_request: >-
      Add a trigger that inserts a row into price_alerts (coffee_id, old_price, new_price) whenever an
      update raises or lowers a coffee's list price by more than 10% of the old price. The update itself
      goes through.
    ambiguities:
      - term: big change
        type: semantic_ambiguity
        answer: >-
          A rise or a cut of more than ten percent of the old price. The change itself should still go
          through.
        sql: ABS(NEW.list_price - OLD.list_price) > OLD.list_price / 10
    preprocess_sql:
      - CREATE TABLE price_alerts (coffee_id INTEGER, old_price REAL, new_price REAL)
    gold: |
      CREATE TRIGGER alert_on_price AFTER UPDATE OF list_price ON coffees
      WHEN ABS(NEW.list_price - OLD.list_price) > OLD.list_price / 10
      BEGIN
        INSERT INTO price_alerts VALUES (NEW.coffee_id, OLD.list_price, NEW.list_price);
      END
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            run("UPDATE coffees SET list_price = list_price + 3 WHERE coffee_id IN (1, 8)")
            run("UPDATE coffees SET list_price = list_price - 3 WHERE coffee_id IN (6, 7)")
            run("UPDATE coffees SET origin = 'Peru' WHERE coffee_id = 2")
            alerts = run("SELECT coffee_id, old_price, new_price FROM price_alerts ORDER BY 1")
            assert alerts == [(1, 27, 30), (6, 28, 25)], alerts
            prices = run("SELECT list_price FROM coffees WHERE coffee_id IN (1, 6, 7, 8) ORDER BY coffee_id")
            assert prices == [(30,), (25,), (33,), (34,)], prices
