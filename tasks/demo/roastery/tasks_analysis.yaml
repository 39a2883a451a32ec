database: roastery
tasks:
  - id: roastery_1
    difficulty: Moderate
    request: >-
      Who are our five best customers? Show the name and the figure that you ranked by, to two decimals,
      best first.
    clear_request: >-
      Show the five wholesale customers with the highest Net Revenue (after their discount, over
      delivered orders that are not samples), with the name and the Net Revenue to two decimals, highest
      first.
    ambiguities:
      - term: best customers
        type: knowledge_linking_ambiguity
        answer: The wholesale customers who have brought in the most net revenue, over all time.
        sql: SUM(l.kg * l.price_per_kg * (100 - COALESCE(json_extract(c.terms, '$.discount_pct'), 0)) / 100)
      - term: Booked Order
        hides: Booked Order
        sql: o.status = 'delivered' AND o.kind = 'standard'
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT c.name,
             ROUND(SUM(l.kg * l.price_per_kg * (100 - COALESCE(json_extract(c.terms, '$.discount_pct'), 0)) / 100), 2) AS revenue
      FROM customers c
      JOIN orders o ON o.customer_id = c.customer_id
      JOIN order_lines l ON l.order_id = o.order_id
      WHERE o.status = 'delivered' AND o.kind = 'standard'
      GROUP BY c.name
      ORDER BY revenue DESC, c.name
      LIMIT 5
    follow_up:
      request: >-
        Now take all customers, by segment. Show the segment, its number of Booked Orders and its Net
        Revenue to two decimals, highest revenue first.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT c.segment, COUNT(DISTINCT o.order_id) AS orders,
               ROUND(SUM(l.kg * l.price_per_kg * (100 - COALESCE(json_extract(c.terms, '$.discount_pct'), 0)) / 100), 2) AS revenue
        FROM customers c
        JOIN orders o ON o.customer_id = c.customer_id
        JOIN order_lines l ON l.order_id = o.order_id
        WHERE o.status = 'delivered' AND o.kind = 'standard'
        GROUP BY c.segment
        ORDER BY revenue DESC, c.segment

  - id: roastery_2
    difficulty: Simple
    request: >-
      How much does each coffee shrink when we roast it? Show its name and the figure to two decimals,
      worst first.
    clear_request: >-
      For each coffee, show its name and its Roast Loss (total weight lost as a percentage of total
      green weight) to two decimals, highest first.
    ambiguities:
      - term: shrink
        type: knowledge_linking_ambiguity
        answer: >-
          I mean its roast loss over all of its batches, as a percentage and not in kilograms. The
          biggest loss is the worst.
        sql: 100 * SUM(r.green_kg - r.roasted_kg) / SUM(r.green_kg)
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT c.name, ROUND(100 * SUM(r.green_kg - r.roasted_kg) / SUM(r.green_kg), 2) AS loss_pct
      FROM roasts r
      JOIN green_lots g ON g.lot_id = r.lot_id
      JOIN coffees c ON c.coffee_id = g.coffee_id
      GROUP BY c.name
      ORDER BY loss_pct DESC, c.name
    follow_up:
      request: >-
        So what do the beans for one roasted kilogram cost? For each coffee, divide what we paid for the
        green beans used in its batches (at each lot's own price, without freight or duty) by the
        kilograms that came out. Show the name and that cost to two decimals, dearest first.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT c.name, ROUND(SUM(r.green_kg * g.cost_per_kg) / SUM(r.roasted_kg), 2) AS cost
        FROM roasts r
        JOIN green_lots g ON g.lot_id = r.lot_id
        JOIN coffees c ON c.coffee_id = g.coffee_id
        GROUP BY c.name
        ORDER BY cost DESC, c.name

  - id: roastery_3
    difficulty: Challenging
    request: >-
      Which batches went wrong recently? List the batch number, the coffee's name and the measure that
      shows it to two decimals, by batch number.
    clear_request: >-
      List the batches roasted since 1 April 2025 whose Development Ratio (time after first crack as a
      percentage of the whole roast) is below 18 or above 24. Show the batch number, the coffee's name
      and the ratio to two decimals, by batch number.
    ambiguities:
      - term: went wrong
        type: knowledge_linking_ambiguity
        answer: >-
          The off-profile batches, however they tasted. The measure that I want to see is their
          development ratio.
        sql: ratio NOT BETWEEN 18 AND 24
      - term: recently
        type: semantic_ambiguity
        answer: Roasted on or after 1 April 2025.
        sql: r.roasted_on >= '2025-04-01'
      - term: Development Ratio
        hides: Development Ratio
        sql: >-
          100.0 * (json_extract(r.profile, '$.total_s') - json_extract(r.profile, '$.first_crack_s')) /
          json_extract(r.profile, '$.total_s')
    conditions: {order: true, decimal: 2}
    gold: |
      WITH batches AS (
        SELECT r.roast_id, r.lot_id,
               100.0 * (json_extract(r.profile, '$.total_s') - json_extract(r.profile, '$.first_crack_s'))
                 / json_extract(r.profile, '$.total_s') AS ratio
        FROM roasts r
        WHERE r.roasted_on >= '2025-04-01'
      )
      SELECT b.roast_id, c.name, ROUND(b.ratio, 2) AS development_ratio
      FROM batches b
      JOIN green_lots g ON g.lot_id = b.lot_id
      JOIN coffees c ON c.coffee_id = g.coffee_id
      WHERE b.ratio NOT BETWEEN 18 AND 24
      ORDER BY b.roast_id
    follow_up:
      request: >-
        Can people taste the difference? Over all tasted batches of any date, give one row with the
        average Cup Score of the Off-Profile Batches and then that of the other batches, both to two
        decimals.
      conditions: {decimal: 2}
      gold: |
        WITH batches AS (
          SELECT 100.0 * (json_extract(r.profile, '$.total_s') - json_extract(r.profile, '$.first_crack_s'))
                   / json_extract(r.profile, '$.total_s') AS ratio,
                 json_extract(r.profile, '$.cupping.aroma')
                   + 2 * json_extract(r.profile, '$.cupping.flavour')
                   + json_extract(r.profile, '$.cupping.body') AS score
          FROM roasts r
        )
        SELECT ROUND(AVG(score) FILTER (WHERE ratio NOT BETWEEN 18 AND 24), 2) AS off_profile,
               ROUND(AVG(score) FILTER (WHERE ratio BETWEEN 18 AND 24), 2) AS on_profile
        FROM batches

  - id: roastery_4
    difficulty: Challenging
    request: >-
      Which customers are behind on their bills? Show the name and how much they are behind by, to two
      decimals, in the order in which we should call them.
    clear_request: >-
      For each customer with unpaid Booked Orders that were more than 14 days past their Due Date on 30
      June 2025, show the name and those orders' Net Revenue to two decimals. Put the customer with the
      oldest such order first, and break ties by name.
    ambiguities:
      - term: behind on their bills
        hides: Arrears
        sql: >-
          o.paid_on IS NULL AND julianday('2025-06-30') - julianday(o.ordered_on) >
          json_extract(c.terms, '$.net_days') + 14
      - term: order in which we should call them
        type: sort_ambiguity
        answer: >-
          Go by the date on which each customer's oldest order in arrears was placed, earliest first,
          whatever the amount. Alphabetically if two are level.
        sql: ORDER BY MIN(o.ordered_on), c.name
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT c.name,
             ROUND(SUM(l.kg * l.price_per_kg * (100 - COALESCE(json_extract(c.terms, '$.discount_pct'), 0)) / 100), 2) AS owed
      FROM customers c
      JOIN orders o ON o.customer_id = c.customer_id
      JOIN order_lines l ON l.order_id = o.order_id
      WHERE o.status = 'delivered' AND o.kind = 'standard' AND o.paid_on IS NULL
        AND julianday('2025-06-30') - julianday(o.ordered_on) > json_extract(c.terms, '$.net_days') + 14
      GROUP BY c.name
      ORDER BY MIN(o.ordered_on), c.name
    follow_up:
      request: >-
        And who pays, but late? For each customer who has paid at least one Booked Order after its Due
        Date, show the name, the number of such orders and the most days by which one was late. Most
        days first, ties by name.
      conditions: {order: true}
      gold: |
        WITH payments AS (
          SELECT c.name, julianday(o.paid_on) - julianday(o.ordered_on) - json_extract(c.terms, '$.net_days') AS days_late
          FROM customers c
          JOIN orders o ON o.customer_id = c.customer_id
          WHERE o.status = 'delivered' AND o.kind = 'standard'
        )
        SELECT name, COUNT(*) AS late_orders, CAST(MAX(days_late) AS INTEGER) AS worst
        FROM payments
        WHERE days_late > 0
        GROUP BY name
        ORDER BY worst DESC, name

  - id: roastery_5
    difficulty: Moderate
    request: >-
      What is the steady income from subscriptions for each coffee? Show the coffee's name and the
      amount to two decimals, largest first and ties by name. Skip any coffee that has none.
    clear_request: >-
      For each coffee with active subscriptions that are not gifts, show its name and what those bring
      in every four weeks (bags times bag price times deliveries in four weeks), to two decimals,
      largest first and ties by name.
    ambiguities:
      - term: steady income
        hides: Recurring Revenue
        sql: SUM(s.bags * s.bag_price * 4 / s.every_weeks)
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT c.name, ROUND(SUM(s.bags * s.bag_price * 4 / s.every_weeks), 2) AS income
      FROM subscriptions s
      JOIN coffees c ON c.coffee_id = s.coffee_id
      WHERE s.status = 'active' AND NOT json_extract(s.preferences, '$.gift')
      GROUP BY c.name
      ORDER BY income DESC, c.name
    follow_up:
      request: >-
        Does the grind affect who leaves? Over all subscriptions, gifts included, show each grind, its
        number of subscriptions and how many of them are Early Churn, in alphabetical order of grind.
      conditions: {order: true}
      gold: |
        SELECT json_extract(preferences, '$.grind') AS grind, COUNT(*) AS subscriptions,
               COUNT(*) FILTER (WHERE julianday(cancelled_on) - julianday(started_on) <= 60) AS early_churn
        FROM subscriptions
        GROUP BY grind
        ORDER BY grind

  - id: roastery_6
    difficulty: Moderate
    request: >-
      How much is tied up in old beans? For each lot concerned, show the lot number, the coffee's name
      and the amount to two decimals, by lot number.
    clear_request: >-
      For each lot that arrived before 1 January 2025 and still has Green Stock, show the lot number,
      the coffee's name and that stock's value at the price paid (without freight or duty), to two
      decimals, by lot number.
    ambiguities:
      - term: old beans
        hides: Past-Crop Lot
        sql: g.arrived_on < '2025-01-01' AND stock_kg > 0
      - term: tied up
        type: semantic_ambiguity
        answer: >-
          I mean euros, not kilograms. Value what is left of the lot at the price we paid for it,
          without freight or duty.
        sql: stock_kg * g.cost_per_kg
    conditions: {order: true, decimal: 2}
    gold: |
      WITH stock AS (
        SELECT g.lot_id, g.coffee_id, g.cost_per_kg, g.bought_kg - COALESCE(SUM(r.green_kg), 0) AS stock_kg
        FROM green_lots g
        LEFT JOIN roasts r ON r.lot_id = g.lot_id
        WHERE g.arrived_on < '2025-01-01'
        GROUP BY g.lot_id
      )
      SELECT s.lot_id, c.name, ROUND(s.stock_kg * s.cost_per_kg, 2) AS amount
      FROM stock s
      JOIN coffees c ON c.coffee_id = s.coffee_id
      WHERE s.stock_kg > 0
      ORDER BY s.lot_id

  - id: roastery_7
    difficulty: Challenging
    request: >-
      Which wholesale accounts are slipping away? Show the name, then their volume in the first quarter
      of 2025 and in the second, in alphabetical order.
    clear_request: >-
      By order date, list the customers with at least 20 kilograms on Booked Orders in January to March
      2025, and over 25% fewer in April to June. Show the name and the two totals, in alphabetical
      order.
    ambiguities:
      - term: slipping away
        type: intent_ambiguity
        answer: >-
          Those who took at least 20 kilograms in the first quarter, and whose volume then fell by more
          than 25%. Smaller accounts come and go.
        sql: WHERE first_quarter >= 20 AND second_quarter < 0.75 * first_quarter
      - term: volume
        type: schema_linking_ambiguity
        answer: Kilograms of coffee on booked orders, by the date on which each order was placed.
        sql: SUM(l.kg)
    conditions: {order: true}
    gold: |
      WITH volumes AS (
        SELECT c.name,
               SUM(CASE WHEN o.ordered_on < '2025-04-01' THEN l.kg ELSE 0 END) AS first_quarter,
               SUM(CASE WHEN o.ordered_on >= '2025-04-01' THEN l.kg ELSE 0 END) AS second_quarter
        FROM customers c
        JOIN orders o ON o.customer_id = c.customer_id
        JOIN order_lines l ON l.order_id = o.order_id
        WHERE o.status = 'delivered' AND o.kind = 'standard' AND o.ordered_on BETWEEN '2025-01-01' AND '2025-06-30'
        GROUP BY c.name
      )
      SELECT name, first_quarter, second_quarter
      FROM volumes
      WHERE first_quarter >= 20 AND second_quarter < 0.75 * first_quarter
      ORDER BY name
    follow_up:
      request: >-
        Now the same measure of volume over all customers, month by month. Show the month as YYYY-MM,
        its kilograms and the running total of kilograms so far, earliest month first.
      conditions: {order: true}
      gold: |
        WITH monthly AS (
          SELECT strftime('%Y-%m', o.ordered_on) AS month, SUM(l.kg) AS kg
          FROM orders o
          JOIN order_lines l ON l.order_id = o.order_id
          WHERE o.status = 'delivered' AND o.kind = 'standard'
          GROUP BY month
        )
        SELECT month, kg, SUM(kg) OVER (ORDER BY month) AS running_kg
        FROM monthly
        ORDER BY month
