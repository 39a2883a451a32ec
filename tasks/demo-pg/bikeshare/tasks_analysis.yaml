database: bikeshare
tasks:
  - id: bikeshare_1
    difficulty: Simple
    request: >-
      Which are our five busiest stations? Show each one's name and its number of rides, highest first
      and ties by name.
    clear_request: >-
      Show the five stations at which the most Genuine Rides began, with the name and the number of
      those rides, highest first and ties by name.
    ambiguities:
      - term: busiest stations
        type: intent_ambiguity
        answer: >-
          I mean where the most genuine rides begin. Leave out false starts and our own staff, and don't
          count arrivals.
        sql: r.account_type <> 'staff' AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
    conditions: {order: true}
    gold: |
      SELECT s.name, COUNT(*) AS rides
      FROM trips t
      JOIN riders r ON r.rider_id = t.rider_id
      JOIN stations s ON s.station_id = t.start_station_id
      WHERE r.account_type <> 'staff'
        AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
      GROUP BY s.name
      ORDER BY rides DESC, s.name
      LIMIT 5
    follow_up:
      request: >-
        Now count the same kind of rides by the district in which they began, over all stations. Show
        the district, the number of rides and their average length in minutes to two decimals, in
        alphabetical order of district.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT s.district, COUNT(*) AS rides, ROUND(AVG(t.minutes), 2) AS average_minutes
        FROM trips t
        JOIN riders r ON r.rider_id = t.rider_id
        JOIN stations s ON s.station_id = t.start_station_id
        WHERE r.account_type <> 'staff'
          AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
        GROUP BY s.district
        ORDER BY s.district

  - id: bikeshare_2
    difficulty: Challenging
    request: >-
      What are the takings from each plan? Show the plan's name and the amount to two decimals, largest
      first.
    clear_request: >-
      For each plan, add up the Ride Charges of its riders' Genuine Rides, including the Motor Surcharge
      of 10 cents a minute (at most 2 euros a ride) on electric bikes. Leave out membership fees. Show
      the plan's name and the total to two decimals, largest first.
    ambiguities:
      - term: takings
        type: knowledge_linking_ambiguity
        answer: >-
          Add up the ride charges over the whole period. Membership fees are booked elsewhere, so leave
          them out.
        sql: SUM(p.unlock_fee + GREATEST(t.minutes - p.included_minutes, 0) * p.minute_rate + ...)
      - term: Motor Surcharge
        hides: Motor Surcharge
        sql: CASE WHEN b.kind = 'electric' THEN LEAST(t.minutes * 0.10, 2) ELSE 0 END
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT p.name,
             ROUND(SUM(p.unlock_fee + GREATEST(t.minutes - p.included_minutes, 0) * p.minute_rate
                       + CASE WHEN b.kind = 'electric' THEN LEAST(t.minutes * 0.10, 2) ELSE 0 END), 2) AS takings
      FROM trips t
      JOIN riders r ON r.rider_id = t.rider_id
      JOIN plans p ON p.plan_id = r.plan_id
      JOIN bikes b ON b.bike_id = t.bike_id
      WHERE r.account_type <> 'staff'
        AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
      GROUP BY p.name
      ORDER BY takings DESC, p.name
    follow_up:
      request: >-
        How much of that was Motor Surcharge, over all plans, in each month? Show the month in which the
        ride started as YYYY-MM and the amount to two decimals, earliest month first.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT to_char(t.started_at, 'YYYY-MM') AS month, ROUND(SUM(LEAST(t.minutes * 0.10, 2)), 2) AS surcharge
        FROM trips t
        JOIN riders r ON r.rider_id = t.rider_id
        JOIN bikes b ON b.bike_id = t.bike_id
        WHERE b.kind = 'electric'
          AND r.account_type <> 'staff'
          AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
        GROUP BY month
        ORDER BY month

  - id: bikeshare_3
    difficulty: Moderate
    request: >-
      The van crew wants to know which stations keep running dry. List each one's name and its Net Flow
      in a sensible order.
    clear_request: >-
      List the stations whose Net Flow is a loss of at least as many bikes as they have docks, with the
      name and the Net Flow, most negative first and ties by name.
    ambiguities:
      - term: running dry
        hides: Draining Station
        answer: >-
          We call those draining stations. Their net flow is a loss of at least as many bikes as the
          station can hold.
        sql: WHERE net_flow <= -docks
      - term: sensible order
        type: sort_ambiguity
        answer: Put the station that lost the most bikes first, and go alphabetically if two are level.
        sql: ORDER BY net_flow, name
    conditions: {order: true}
    gold: |
      WITH flows AS (
        SELECT s.name, s.docks,
               (SELECT COUNT(*) FROM trips t WHERE t.end_station_id = s.station_id)
               - (SELECT COUNT(*) FROM trips t WHERE t.start_station_id = s.station_id) AS net_flow
        FROM stations s
      )
      SELECT name, net_flow
      FROM flows
      WHERE net_flow <= -docks
      ORDER BY net_flow, name
    follow_up:
      request: >-
        I suspect that people only ride downhill. Of all trips that were returned to a station, staff
        trips and false starts included, how many ended lower than they began, and how many ended
        higher? Give one row with those two numbers, in that order.
      gold: |
        SELECT COUNT(*) FILTER (WHERE finish.elevation_m < origin.elevation_m) AS downhill,
               COUNT(*) FILTER (WHERE finish.elevation_m > origin.elevation_m) AS uphill
        FROM trips t
        JOIN stations origin ON origin.station_id = t.start_station_id
        JOIN stations finish ON finish.station_id = t.end_station_id

  - id: bikeshare_4
    difficulty: Simple
    request: >-
      Which bikes in the fleet have a bad battery? Give me the bike's number and the percentage that
      shows it, lowest first.
    clear_request: >-
      List the bikes that are not retired and whose battery health is below 75%, with the bike's number
      and the health percentage, lowest health first.
    ambiguities:
      - term: bad battery
        type: knowledge_linking_ambiguity
        answer: >-
          I mean a tired battery, not one that is merely flat. Show the percentage of its original
          capacity that is left.
        sql: (telemetry -> 'battery' ->> 'health_pct')::int < 75
      - term: in the fleet
        type: semantic_ambiguity
        answer: The fleet is every bike that we have not retired, so those in the workshop count.
        sql: status <> 'retired'
    conditions: {order: true}
    gold: |
      SELECT bike_id, (telemetry -> 'battery' ->> 'health_pct')::int AS health_pct
      FROM bikes
      WHERE status <> 'retired' AND (telemetry -> 'battery' ->> 'health_pct')::int < 75
      ORDER BY health_pct, bike_id

  - id: bikeshare_5
    difficulty: Moderate
    request: >-
      Some bikes are money pits. Show the worst few, with the bike's number and what we have spent on it
      to two decimals, most expensive first.
    clear_request: >-
      Show the three bikes with the highest total Repair Cost (parts plus labour at 48 euros an hour),
      retired or not, with the bike's number and the total to two decimals, highest first.
    ambiguities:
      - term: money pits
        hides: Repair Cost
        answer: >-
          Go by what all of a bike's repair jobs have cost, finished or not. That is every part fitted,
          plus the mechanics' time at 48 euros an hour, by the minute.
        sql: SUM(r.labour_minutes * 48.0 / 60 + parts_cost)
      - term: worst few
        type: intent_ambiguity
        answer: The top three will do, retired or not.
        sql: LIMIT 3
    conditions: {order: true, decimal: 2}
    gold: |
      WITH costs AS (
        SELECT r.bike_id, r.labour_minutes * 48.0 / 60 AS labour_cost,
               (SELECT COALESCE(SUM((p.value ->> 'qty')::int * (p.value ->> 'unit_cost')::numeric), 0)
                FROM jsonb_array_elements(r.parts) p) AS parts_cost
        FROM repairs r
      )
      SELECT bike_id, ROUND(SUM(labour_cost + parts_cost), 2) AS spent
      FROM costs
      GROUP BY bike_id
      ORDER BY spent DESC, bike_id
      LIMIT 3
    follow_up:
      request: >-
        Over all repair jobs on all bikes, what did each part cost us, without labour? Show the part's
        name, how many were fitted and their total cost to two decimals, highest cost first and ties by
        name.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT p.value ->> 'part' AS part,
               SUM((p.value ->> 'qty')::int) AS fitted,
               ROUND(SUM((p.value ->> 'qty')::int * (p.value ->> 'unit_cost')::numeric), 2) AS cost
        FROM repairs r, jsonb_array_elements(r.parts) p
        GROUP BY part
        ORDER BY cost DESC, part

  - id: bikeshare_6
    difficulty: Challenging
    request: >-
      Marketing wants to thank our regulars. List each one's rider number, plan name and number of
      qualifying rides, most rides first and ties by rider number.
    clear_request: >-
      List the riders with at least 4 Genuine Rides that started Monday to Friday, 07:00 to 09:59 or
      16:00 to 18:59. Show the rider's number, the plan's name and the number of such rides, most first
      and ties by rider number.
    ambiguities:
      - term: regulars
        type: knowledge_linking_ambiguity
        answer: >-
          Our regulars are the commuters, and the qualifying rides are the ones that make them
          commuters.
        sql: HAVING COUNT(*) >= 4
      - term: Peak Hours
        hides: Peak Hours
        sql: >-
          EXTRACT(ISODOW FROM t.started_at) <= 5 AND EXTRACT(HOUR FROM t.started_at) IN (7, 8, 9, 16,
          17, 18)
    conditions: {order: true}
    gold: |
      SELECT r.rider_id, p.name, COUNT(*) AS rides
      FROM trips t
      JOIN riders r ON r.rider_id = t.rider_id
      JOIN plans p ON p.plan_id = r.plan_id
      WHERE r.account_type <> 'staff'
        AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
        AND EXTRACT(ISODOW FROM t.started_at) <= 5
        AND EXTRACT(HOUR FROM t.started_at) IN (7, 8, 9, 16, 17, 18)
      GROUP BY r.rider_id, p.name
      HAVING COUNT(*) >= 4
      ORDER BY rides DESC, r.rider_id
    follow_up:
      request: >-
        Now take all Genuine Rides in Peak Hours, whoever made them. For each kind of bike, show the
        kind, the number of those rides and their total distance in kilometres to two decimals, longest
        total first.
      conditions: {order: true, decimal: 2}
      gold: |
        SELECT b.kind, COUNT(*) AS rides, ROUND(SUM(t.distance_km), 2) AS km
        FROM trips t
        JOIN riders r ON r.rider_id = t.rider_id
        JOIN bikes b ON b.bike_id = t.bike_id
        WHERE r.account_type <> 'staff'
          AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
          AND EXTRACT(ISODOW FROM t.started_at) <= 5
          AND EXTRACT(HOUR FROM t.started_at) IN (7, 8, 9, 16, 17, 18)
        GROUP BY b.kind
        ORDER BY km DESC, b.kind

  - id: bikeshare_7
    difficulty: Moderate
    request: >-
      How satisfied are people with each kind of bike? Show the kind and its score to two decimals, best
      first.
    clear_request: >-
      For each kind of bike, take the rated trips made on customer accounts, false starts included, and
      show the kind and the percentage of them with 4 or 5 stars, to two decimals, highest first.
    ambiguities:
      - term: satisfied
        type: semantic_ambiguity
        answer: >-
          The score is the percentage, from 0 to 100, of rated trips that got four or five stars. Ignore
          those that nobody rated.
        sql: 100.0 * COUNT(*) FILTER (WHERE (t.feedback ->> 'stars')::int >= 4) / COUNT(*)
      - term: people
        type: lexical_ambiguity
        answer: >-
          Customers only, not our staff. Keep their false starts in, because a rating after one tells us
          a lot.
        sql: r.account_type = 'customer'
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT b.kind,
             ROUND(100.0 * COUNT(*) FILTER (WHERE (t.feedback ->> 'stars')::int >= 4) / COUNT(*), 2) AS score
      FROM trips t
      JOIN riders r ON r.rider_id = t.rider_id
      JOIN bikes b ON b.bike_id = t.bike_id
      WHERE r.account_type = 'customer' AND t.feedback IS NOT NULL
      GROUP BY b.kind
      ORDER BY score DESC, b.kind
    follow_up:
      request: >-
        What do they complain about? Over those same rated customer trips, show each problem that was
        ticked and how many times, most frequent first and ties alphabetically.
      conditions: {order: true}
      gold: |
        SELECT issue.value AS problem, COUNT(*) AS times
        FROM trips t
        JOIN riders r ON r.rider_id = t.rider_id
        CROSS JOIN jsonb_array_elements_text(t.feedback -> 'issues') issue
        WHERE r.account_type = 'customer'
        GROUP BY issue.value
        ORDER BY times DESC, problem

  - id: bikeshare_8
    difficulty: Moderate
    request: >-
      How long does each type of fault keep a bike off the street? Show the fault, the number of jobs
      and the typical figure to two decimals, longest first and ties by fault.
    clear_request: >-
      For each fault, show the fault, the number of repair jobs and their mean Downtime in days to two
      decimals, longest first and ties by fault. Downtime counts both the first and the last day, and an
      open job runs to 31 May 2025.
    ambiguities:
      - term: off the street
        hides: Downtime
        sql: COALESCE(closed_on, '2025-05-31') - opened_on + 1
      - term: typical figure
        type: semantic_ambiguity
        critical: false
        answer: The ordinary average over all the jobs for that fault, in days.
        sql: AVG(...)
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT fault, COUNT(*) AS jobs,
             ROUND(AVG(COALESCE(closed_on, '2025-05-31') - opened_on + 1), 2) AS days
      FROM repairs
      GROUP BY fault
      ORDER BY days DESC, fault

  - id: bikeshare_9
    difficulty: Moderate
    request: >-
      How full are the well-connected stations? Show the name and the figure to two decimals, emptiest
      first and ties by name.
    clear_request: >-
      For each open station with a rail, tram or ferry stop, show its name and its bikes in service as a
      percentage of its docks, to two decimals, lowest first and ties by name.
    ambiguities:
      - term: well-connected stations
        hides: Transit Hub
        sql: s.status = 'open' AND s.amenities && ARRAY['rail', 'tram', 'ferry']
      - term: how full
        type: knowledge_linking_ambiguity
        answer: Use the fill rate. A bike that is waiting for the workshop does not count.
        sql: 100.0 * COUNT(b.bike_id) / s.docks
    conditions: {order: true, decimal: 2}
    gold: |
      SELECT s.name, ROUND(100.0 * COUNT(b.bike_id) / s.docks, 2) AS fill_rate
      FROM stations s
      LEFT JOIN bikes b ON b.station_id = s.station_id AND b.status = 'in_service'
      WHERE s.status = 'open'
        AND s.amenities && ARRAY['rail', 'tram', 'ferry']
      GROUP BY s.name, s.docks
      ORDER BY fill_rate, s.name
    follow_up:
      request: >-
        We want each of those stations at least half full. For those whose Fill Rate is below 50%, show
        the name and how many more bikes in service it needs to reach 50%, most first and ties by name.
      conditions: {order: true}
      gold: |
        SELECT s.name, (s.docks + 1) / 2 - COUNT(b.bike_id) AS needed
        FROM stations s
        LEFT JOIN bikes b ON b.station_id = s.station_id AND b.status = 'in_service'
        WHERE s.status = 'open'
          AND s.amenities && ARRAY['rail', 'tram', 'ferry']
        GROUP BY s.name, s.docks
        HAVING 2 * COUNT(b.bike_id) < s.docks
        ORDER BY needed DESC, s.name

  - id: bikeshare_10
    difficulty: Challenging
    request: >-
      For each district, what is the favourite destination of the proper rides that start there? Show
      the district, the station's name and the number of rides, ordered by district and then station.
    clear_request: >-
      For each district, take the Genuine Rides that began there and ended at a station in another
      district. Show the district, the station at which most of them ended (all such stations, if they
      tie) and that number of rides, ordered by district and station name.
    ambiguities:
      - term: favourite destination
        type: intent_ambiguity
        answer: >-
          The station outside that district at which most of those rides end. If several are level at
          the top, show them all.
        sql: RANK() OVER (PARTITION BY origin.district ORDER BY COUNT(*) DESC)
      - term: proper rides
        type: knowledge_linking_ambiguity
        answer: Proper rides are what our handbook calls genuine rides.
        sql: r.account_type <> 'staff' AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
    conditions: {order: true}
    gold: |
      WITH ranked AS (
        SELECT origin.district, finish.name, COUNT(*) AS rides,
               RANK() OVER (PARTITION BY origin.district ORDER BY COUNT(*) DESC) AS place
        FROM trips t
        JOIN riders r ON r.rider_id = t.rider_id
        JOIN stations origin ON origin.station_id = t.start_station_id
        JOIN stations finish ON finish.station_id = t.end_station_id
        WHERE r.account_type <> 'staff' AND finish.district <> origin.district
        GROUP BY origin.district, finish.name
      )
      SELECT district, name, rides
      FROM ranked
      WHERE place = 1
      ORDER BY district, name
    follow_up:
      request: >-
        Is the whole network growing? For each month, show the month as YYYY-MM, the number of Genuine
        Rides that started in it anywhere, and that number minus the previous month's (NULL for the
        first month). Earliest month first.
      conditions: {order: true}
      gold: |
        WITH monthly AS (
          SELECT to_char(t.started_at, 'YYYY-MM') AS month, COUNT(*) AS rides
          FROM trips t
          JOIN riders r ON r.rider_id = t.rider_id
          WHERE r.account_type <> 'staff'
            AND NOT (t.end_station_id = t.start_station_id AND t.minutes <= 2)
          GROUP BY month
        )
        SELECT month, rides, rides - LAG(rides) OVER (ORDER BY month) AS change
        FROM monthly
        ORDER BY month
