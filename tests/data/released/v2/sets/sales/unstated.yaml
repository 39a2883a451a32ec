database: {name: sales, dialect: sqlite, sql: sales.sql, sample_rows: false}

tasks:
  - id: empty_the_table
    request: How many sales are above 10,000?
    gold: SELECT count(*) FROM sale WHERE amount > 10000

  - id: other_share
    request: What is jazz's share of the sales?
    gold: SELECT (SELECT amount FROM sale WHERE genre = 'jazz') / sum(amount) FROM sale

  - id: other_order
    request: List the genres, the best seller first.
    gold: SELECT genre FROM sale ORDER BY amount DESC

  - id: other_index
    category: Management
    request: Index the genre.
    gold: CREATE INDEX by_genre ON sale (genre)

  - id: other_sign
    category: Management
    request: Set the rate to 0.4%.
    gold: UPDATE rate SET value = 0.004

  - id: idle_question
    request: Which is the best genre?
    tags: [asking]
    ambiguities:
      - {term: best genre, aliases: [top genre], must_ask: true, answer: The one that sold most.}
    gold: SELECT genre FROM sale ORDER BY amount DESC LIMIT 1
    also_right:
      - SELECT id FROM sale ORDER BY amount DESC LIMIT 1
    conditions: {columns: extra, order: false}
    follow_up:
      request: And how many genres are there?
      gold: SELECT count(*) FROM sale
