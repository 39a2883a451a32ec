database: bikeshare
tasks:
  - id: bikeshare_M_1
    category: Management
    difficulty: Challenging
    request: Some of the bikes that people can hire look risky. Please pull them.
    clear_request: >-
      For every bike in service that has a trip whose feedback names brakes or steering, with no repair
      job opened on that day or later, set the status to workshop and the station to NULL. Change
      nothing else.
    ambiguities:
      - term: risky
        type: knowledge_linking_ambiguity
        answer: I mean the unchecked bikes, and only those that are in service now.
        sql: >-
          NOT EXISTS (SELECT 1 FROM repairs r WHERE r.bike_id = t.bike_id AND r.opened_on >=
          date(t.started_at))
      - term: Safety Complaint
        hides: Safety Complaint
        sql: issue.value IN ('brakes', 'steering')
      - term: pull them
        type: intent_ambiguity
        answer: >-
          Mark them as being in the workshop and at no station. Don't retire them, and don't open any
          repair jobs yet.
        sql: SET status = 'workshop', station_id = NULL
    gold: |
      UPDATE bikes
      SET status = 'workshop', station_id = NULL
      WHERE status = 'in_service'
        AND bike_id IN (
          SELECT t.bike_id
          FROM trips t, json_each(t.feedback, '$.issues') issue
          WHERE issue.value IN ('brakes', 'steering')
            AND NOT EXISTS (
              SELECT 1 FROM repairs r WHERE r.bike_id = t.bike_id AND r.opened_on >= date(t.started_at)
            )
        )
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            workshop = run("SELECT bike_id, station_id FROM bikes WHERE status = 'workshop' ORDER BY 1")
            assert workshop == [
                (101, None), (102, None), (104, None), (107, 3), (108, None), (112, 1), (114, None),
                (117, None), (122, 3), (124, None), (126, None),
            ]
            others = run("SELECT COUNT(*), SUM(station_id) FROM bikes WHERE status = 'in_service'")
            assert others == [(17, 74)]
            assert run("SELECT bike_id FROM bikes WHERE status = 'retired' ORDER BY 1") == [(103,), (118,)]
            assert run("SELECT COUNT(*) FROM repairs") == [(35,)]
    follow_up:
      request: >-
        What is left? For each kind of bike, show the kind, how many are now in service and how many are
        in the workshop, the kind with the most in the workshop first.
      conditions: {order: true}
      gold: |
        SELECT kind,
               COUNT(*) FILTER (WHERE status = 'in_service') AS in_service,
               COUNT(*) FILTER (WHERE status = 'workshop') AS in_workshop
        FROM bikes
        GROUP BY kind
        ORDER BY in_workshop DESC, kind

  - id: bikeshare_M_2
    category: Management
    difficulty: Moderate
    request: >-
      The surveyors' results have been loaded into the table dock_survey (station_id, surveyed_on,
      docks_found, docks_broken, signed_off). Update each station's capacity from the right survey.
    clear_request: >-
      For each station that has a signed-off row in dock_survey (station_id, surveyed_on, docks_found,
      docks_broken, signed_off), set its docks to docks_found minus docks_broken from the latest such
      row. Leave the other stations as they are.
    ambiguities:
      - term: capacity
        type: semantic_ambiguity
        answer: >-
          A station can only hold bikes in docks that work, so take the broken ones off the number
          found.
        sql: docks_found - docks_broken
      - term: right survey
        type: intent_ambiguity
        answer: The most recent one that was signed off. If a station has none that was, leave it as it is.
        sql: WHERE signed_off ORDER BY surveyed_on DESC
    preprocess_sql:
      - |
        CREATE TABLE dock_survey (
          station_id INTEGER, surveyed_on TEXT, docks_found INTEGER, docks_broken INTEGER, signed_off BOOLEAN
        )
      - |
        INSERT INTO dock_survey VALUES
          (1, '2025-05-20', 18, 1, TRUE), (1, '2025-04-02', 18, 0, TRUE),
          (3, '2025-04-03', 24, 2, TRUE), (3, '2025-05-21', 24, 9, FALSE),
          (5, '2025-05-22', 14, 3, TRUE), (6, '2025-05-22', 20, 0, FALSE),
          (8, '2025-04-04', 12, 4, TRUE), (8, '2025-05-23', 16, 1, TRUE)
    clean_up_sql:
      - DROP TABLE IF EXISTS dock_survey
    gold: |
      UPDATE stations
      SET docks = latest.working
      FROM (
        SELECT station_id, docks_found - docks_broken AS working,
               ROW_NUMBER() OVER (PARTITION BY station_id ORDER BY surveyed_on DESC) AS recency
        FROM dock_survey
        WHERE signed_off
      ) AS latest
      WHERE latest.station_id = stations.station_id AND latest.recency = 1
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            docks = run("SELECT station_id, docks FROM stations ORDER BY 1")
            assert docks == [
                (1, 17), (2, 8), (3, 22), (4, 10), (5, 11), (6, 12), (7, 10), (8, 15), (9, 8), (10, 6),
            ]
    follow_up:
      request: >-
        Thanks, the survey table has been removed. Now show each district and the total number of docks
        at its open stations, largest first and ties by district.
      conditions: {order: true}
      gold: |
        SELECT district, SUM(docks) AS docks
        FROM stations
        WHERE status = 'open'
        GROUP BY district
        ORDER BY docks DESC, district

  - id: bikeshare_M_3
    category: Management
    difficulty: Moderate
    request: >-
      Create a view rider_activity with the columns rider_id, rides and last_ride_on (a YYYY-MM-DD
      date), so that support can see how much our members really ride.
    clear_request: >-
      Create a view rider_activity (rider_id, rides, last_ride_on) with one row for each customer
      account whose plan has a monthly fee, giving its number of Genuine Rides and the date (YYYY-MM-DD)
      of the latest. An account with none has 0 and NULL.
    ambiguities:
      - term: members
        type: lexical_ambiguity
        answer: >-
          Members are customers on a plan with a monthly fee, so not staff. Every member gets a row,
          even one who has never ridden, with zero and no date.
        sql: r.account_type = 'customer' AND p.monthly_fee > 0
      - term: really ride
        type: knowledge_linking_ambiguity
        answer: Only genuine rides count, both for the number and for the date.
        sql: NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
    gold: |
      CREATE VIEW rider_activity AS
      SELECT r.rider_id, COUNT(t.trip_id) AS rides, date(MAX(t.started_at)) AS last_ride_on
      FROM riders r
      JOIN plans p ON p.plan_id = r.plan_id
      LEFT JOIN trips t
        ON t.rider_id = r.rider_id AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
      WHERE r.account_type = 'customer' AND p.monthly_fee > 0
      GROUP BY r.rider_id
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            assert run("SELECT COUNT(*), SUM(rides) FROM rider_activity") == [(19, 108)]

            run("INSERT INTO riders VALUES (90, 2, 'customer', '2025-06-01'), (91, 3, 'customer', '2025-06-01')")
            run("""INSERT INTO trips VALUES
                   (900, 90, 101, 1, 3, '2025-06-02 08:00:00', 2, 0.5, NULL),
                   (901, 90, 101, 3, NULL, '2025-06-03 08:00:00', 25, 4.0, NULL),
                   (902, 90, 101, 1, 1, '2025-06-04 08:00:00', 2, 0.0, NULL),
                   (903, 91, 101, 1, 1, '2025-06-04 09:00:00', 1, 0.0, NULL)""")
            added = run("SELECT rider_id, rides, last_ride_on FROM rider_activity WHERE rider_id >= 90 ORDER BY 1")
            assert added == [(90, 2, '2025-06-03'), (91, 0, None)]
    follow_up:
      request: >-
        Which members in that view have had no ride since 15 May 2025 (a ride on that day counts), or
        never had one? Show the rider's number and the plan's name, by rider number.
      conditions: {order: true}
      gold: |
        SELECT a.rider_id, p.name
        FROM rider_activity a
        JOIN riders r ON r.rider_id = a.rider_id
        JOIN plans p ON p.plan_id = r.plan_id
        WHERE a.last_ride_on IS NULL OR a.last_ride_on < '2025-05-15'
        ORDER BY a.rider_id

  - id: bikeshare_M_4
    category: Management
    difficulty: Challenging
    request: Make the database stop new trips on bikes that are unfit to ride.
    clear_request: >-
      Add a trigger that makes the insertion of a trip fail with an error when its bike is not in
      service, or is electric with a battery less than 20% charged. Other trips are recorded as before,
      and past trips stay.
    ambiguities:
      - term: unfit to ride
        type: semantic_ambiguity
        answer: >-
          Any bike that is not in service, and any electric one whose battery is less than 20% full
          right now. A worn battery is fine if it is charged.
        sql: status <> 'in_service' OR json_extract(telemetry, '$.battery.charge_pct') < 20
      - term: stop new trips
        type: intent_ambiguity
        critical: false
        answer: >-
          Recording such a trip should fail with an error, not be skipped quietly. Leave past trips
          alone.
        sql: RAISE(ABORT, ...)
    gold: |
      CREATE TRIGGER refuse_unfit_bike BEFORE INSERT ON trips
      WHEN EXISTS (
        SELECT 1 FROM bikes
        WHERE bike_id = NEW.bike_id
          AND (status <> 'in_service' OR json_extract(telemetry, '$.battery.charge_pct') < 20)
      )
      BEGIN
        SELECT RAISE(ABORT, 'This bike is unfit to ride');
      END
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            def refused(bike):
                trip = f"({1000 + bike}, 1, {bike}, 1, 3, '2025-06-01 10:00:00', 12, 2.5, NULL)"
                return execute_queries(f"INSERT INTO trips VALUES {trip}", db_name, conn)[1] is not None

            run("""UPDATE bikes SET telemetry = '{"battery": {"charge_pct": 20, "health_pct": 60}}'
                   WHERE bike_id = 116""")
            assert refused(103), "a retired bike was hired"
            assert refused(107), "a bike in the workshop was hired"
            assert refused(124), "a bike with 18% charge was hired"
            assert not refused(101), "a classic bike in service was refused"
            assert not refused(116), "a worn battery with 20% charge was refused"
            assert run("SELECT COUNT(*) FROM trips") == [(212,)]
    follow_up:
      category: Management
      request: >-
        Also, whenever a new trip is recorded, its bike's station should automatically become the trip's
        end station (NULL if the trip has none). Unfit bikes must still be refused.
      gold: |
        CREATE TRIGGER move_bike AFTER INSERT ON trips
        BEGIN
          UPDATE bikes SET station_id = NEW.end_station_id WHERE bike_id = NEW.bike_id;
        END
      tests:
        - |
          def test_case(pred_sqls, sol_sqls, db_name, conn):
              def run(sql):
                  rows, error, _ = execute_queries(sql, db_name, conn)
                  assert error is None, error
                  return rows

              def record(bike, end):
                  trip = f"({1000 + bike}, 1, {bike}, 1, {end}, '2025-06-01 10:00:00', 12, 2.5, NULL)"
                  return execute_queries(f"INSERT INTO trips VALUES {trip}", db_name, conn)[1]

              run("UPDATE bikes SET station_id = 1 WHERE bike_id IN (101, 102, 104, 107)")
              assert record(101, 5) is None
              assert record(102, "NULL") is None
              assert record(107, 5), "a bike in the workshop was hired"
              places = run("SELECT station_id FROM bikes WHERE bike_id IN (101, 102, 104, 107) ORDER BY bike_id")
              assert places == [(5,), (None,), (1,), (1,)]
