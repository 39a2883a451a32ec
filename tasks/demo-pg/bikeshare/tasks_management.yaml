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
          t.started_at::date)
      - term: Safety Complaint
        hides: Safety Complaint
        sql: t.feedback -> 'issues' ?| ARRAY['brakes', 'steering']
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
          FROM trips t
          WHERE t.feedback -> 'issues' ?| ARRAY['brakes', 'steering']
            AND NOT EXISTS (
              SELECT 1 FROM repairs r WHERE r.bike_id = t.bike_id AND r.opened_on >= t.started_at::date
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
          station_id INTEGER, surveyed_on DATE, docks_found INTEGER, docks_broken INTEGER, signed_off BOOLEAN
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
      The app needs a function ride_quote(plan_name text, kind bike_kind, minutes integer) that returns
      the price of a ride as a numeric. It should cope with a wrong plan name.
    clear_request: >-
      Create a function ride_quote(plan_name text, kind bike_kind, minutes integer) that returns, as a
      numeric, the Ride Charge of a Genuine Ride at the plan's current prices, including the Motor
      Surcharge of 10 cents a minute (at most 2 euros) on electric bikes. It raises an error for a plan
      that does not exist.
    ambiguities:
      - term: price of a ride
        type: knowledge_linking_ambiguity
        answer: >-
          The ride charge for a genuine ride of that length, in euros, at whatever the plan's prices are
          when the app asks.
        sql: p.unlock_fee + GREATEST(minutes - p.included_minutes, 0) * p.minute_rate
      - term: Motor Surcharge
        hides: Motor Surcharge
        sql: CASE WHEN kind = 'electric' THEN LEAST(minutes * 0.10, 2) ELSE 0 END
      - term: wrong plan name
        type: intent_ambiguity
        answer: >-
          If we have no such plan it must fail with an error. An empty price would look like a free
          ride.
        sql: IF NOT FOUND THEN RAISE EXCEPTION
    gold: |
      CREATE FUNCTION ride_quote(plan_name text, kind bike_kind, minutes integer) RETURNS numeric
      LANGUAGE plpgsql STABLE AS $$
      DECLARE
        p plans;
      BEGIN
        SELECT * INTO p FROM plans WHERE name = plan_name;
        IF NOT FOUND THEN
          RAISE EXCEPTION 'There is no plan called %', plan_name;
        END IF;
        RETURN p.unlock_fee + GREATEST(minutes - p.included_minutes, 0) * p.minute_rate
               + CASE WHEN kind = 'electric' THEN LEAST(minutes * 0.10, 2) ELSE 0 END;
      END
      $$
    tests:
      - |
        def test_case(pred_sqls, sol_sqls, db_name, conn):
            def run(sql):
                rows, error, _ = execute_queries(sql, db_name, conn)
                assert error is None, error
                return rows

            def cents(plan, kind, minutes):
                return run(f"SELECT (100 * ride_quote('{plan}', '{kind}', {minutes}))::int")[0][0]

            assert cents("Casual", "classic", 10) == 350
            assert cents("Monthly", "cargo", 30) == 0
            assert cents("Monthly", "electric", 12) == 120
            assert cents("Student", "electric", 45) == 500
            run("UPDATE plans SET unlock_fee = 2 WHERE name = 'Casual'")
            assert cents("Casual", "classic", 10) == 400
            _, error, _ = execute_queries("SELECT ride_quote('Platinum', 'classic', 10)", db_name, conn)
            assert error, "an unknown plan got a quote"
    follow_up:
      request: >-
        Use it for a price list. For each plan, show its name, the quote for 40 minutes on a classic
        bike and the quote for 15 minutes on an electric bike, both to two decimals, in alphabetical
        order of plan.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT name, ride_quote(name, 'classic', 40) AS classic, ride_quote(name, 'electric', 15) AS electric
        FROM plans
        ORDER BY name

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
        sql: status <> 'in_service' OR (telemetry -> 'battery' ->> 'charge_pct')::int < 20
      - term: stop new trips
        type: intent_ambiguity
        critical: false
        answer: >-
          Recording such a trip should fail with an error, not be skipped quietly. Leave past trips
          alone.
        sql: RAISE EXCEPTION
    gold: |
      CREATE FUNCTION refuse_unfit_bike() RETURNS trigger LANGUAGE plpgsql AS $$
      BEGIN
        IF EXISTS (
          SELECT 1 FROM bikes
          WHERE bike_id = NEW.bike_id
            AND (status <> 'in_service' OR (telemetry -> 'battery' ->> 'charge_pct')::int < 20)
        ) THEN
          RAISE EXCEPTION 'Bike % is unfit to ride', NEW.bike_id;
        END IF;
        RETURN NEW;
      END
      $$;
      CREATE TRIGGER refuse_unfit_bike BEFORE INSERT ON trips
      FOR EACH ROW EXECUTE FUNCTION refuse_unfit_bike()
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
        CREATE FUNCTION move_bike() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
          UPDATE bikes SET station_id = NEW.end_station_id WHERE bike_id = NEW.bike_id;
          RETURN NULL;
        END
        $$;
        CREATE TRIGGER move_bike AFTER INSERT ON trips FOR EACH ROW EXECUTE FUNCTION move_bike()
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
