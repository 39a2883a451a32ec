grading: official

database:
  name: bikeshare
  dialect: sqlite
  sql: bikeshare.sql
  schema: schema.txt
  columns:
    stations:
      station_id: Number of the docking station.
      name: Name on the station's sign.
      district: Part of the city that the station is in.
      docks: How many bikes the station can hold.
      elevation_m: Height above sea level, in metres.
      status: Whether the station is open or closed.
      amenities: JSON array of what is at the site, out of bus, charging, ferry, pump, rail, shelter and tram.
    bikes:
      bike_id: Number painted on the frame.
      kind: One of classic, electric and cargo. Only electric bikes have a motor.
      status: One of in_service (can be hired), workshop (awaiting or under repair) and retired.
      station_id: Station at which the bike was last reported. NULL if it is at none.
      bought_on: Date of purchase.
      telemetry:
        meaning: The latest report from the bike's lock, as JSON.
        fields:
          odometer_km: Kilometres ridden since purchase.
          firmware: Version of the lock's software.
          battery: >-
            On electric bikes only. Holds charge_pct (how full it is now) and health_pct (capacity left,
            against a new battery).
    plans:
      plan_id: Number of the price plan.
      name: Name under which the plan is sold.
      monthly_fee: Membership fee a month, in euros.
      unlock_fee: Fee for each hire, in euros.
      included_minutes: Minutes of each hire that the plan covers.
      minute_rate: Euros for each minute that the plan does not cover.
    riders:
      rider_id: Number of the rider's account.
      plan_id: The rider's plan. Nobody has changed plan.
      account_type: Either customer or staff.
      joined_on: Date on which the account was opened.
    trips:
      trip_id: Number of the trip. Every unlocking of a bike makes one.
      rider_id: Account that unlocked the bike.
      bike_id: Bike that was unlocked.
      start_station_id: Station that the bike was taken from.
      end_station_id: Station that the bike was returned to. NULL if it was left in the street.
      started_at: Local date and time of unlocking.
      minutes: Whole minutes from unlocking to locking.
      distance_km: Kilometres ridden.
      feedback:
        meaning: What the rider said in the app afterwards, as JSON. NULL if the trip was not rated.
        fields:
          stars: Rating from 1 (worst) to 5 (best).
          issues: Array of problems ticked, out of brakes, dirty, gears, lights, saddle and steering.
    repairs:
      repair_id: Number of the repair job.
      bike_id: Bike that the job is for.
      fault: Main fault, one of brakes, gears, lights, puncture and steering.
      opened_on: Date on which the job was opened.
      closed_on: Date on which the job was finished. NULL while it is open.
      labour_minutes: Minutes that mechanics have booked to the job.
      parts:
        meaning: JSON array with one object for each kind of part fitted. Empty if none was.
        fields:
          part: Name of the part.
          qty: How many were fitted.
          unit_cost: Euros for one.
  knowledge:
    - name: False Start
      description: An unlocking that never became a journey.
      definition: A trip that ends at the station where it began and lasts 2 minutes or less.
    - name: Genuine Ride
      description: The trips that count as real use of the service.
      definition: >-
        Any trip that is not a False Start and was not made on a staff account, wherever the bike was
        left.
      depends_on: [False Start]
    - name: Overtime
      description: The part of a ride that the plan does not cover.
      definition: The ride's minutes beyond those included in the rider's plan, and never less than zero.
    - name: Motor Surcharge
      description: The extra price of riding with a motor.
      definition: >-
        On electric bikes only, 10 cents for every minute of the ride from the first, up to 2 euros a
        ride.
    - name: Ride Charge
      description: What a rider pays for one ride.
      definition: >-
        The plan's fee for unlocking, plus Overtime at the plan's price a minute, plus the Motor
        Surcharge. Only a Genuine Ride is charged.
      depends_on: [Genuine Ride, Overtime, Motor Surcharge]
    - name: Peak Hours
      description: The times at which the network is under most strain.
      definition: >-
        Monday to Friday, from 07:00 to 09:59 and from 16:00 to 18:59. A ride counts by the time at
        which it starts.
    - name: Commuter
      description: A rider who relies on us to get to work or class.
      definition: A rider with at least 4 Genuine Rides in Peak Hours.
      depends_on: [Genuine Ride, Peak Hours]
    - name: Net Flow
      description: Whether a station gains or loses bikes.
      definition: >-
        Trips that ended at the station minus trips that began there. Every trip counts, staff trips
        too.
    - name: Draining Station
      description: A station that the van has to keep restocking.
      definition: A station whose Net Flow is a loss of at least as many bikes as the station can hold.
      depends_on: [Net Flow]
    - name: Repair Cost
      description: What a repair job costs us.
      definition: >-
        Every part fitted at its cost, plus the mechanics' time at 48 euros an hour, charged by the
        minute. Unfinished jobs count too.
    - name: Downtime
      description: How long a repair job keeps a bike from being hired.
      definition: >-
        Calendar days from the job's opening to its finish, counting both the first day and the last. An
        unfinished job counts as if it finished on 31 May 2025.
    - name: Tired Battery
      description: A battery that is due for replacement.
      definition: A battery that has less than 75% of its original capacity left, however full it is now.
    - name: Transit Hub
      description: A station where riders change to other transport.
      definition: An open station with a rail, tram or ferry stop at the site. A bus stop is not enough.
    - name: Fill Rate
      description: How well stocked a station is.
      definition: The bikes in service at the station, as a percentage of the bikes that it can hold.
    - name: Safety Complaint
      description: Feedback that the workshop must act on.
      definition: >-
        A trip, by anybody, whose feedback names the brakes or the steering. No other problem counts.
    - name: Unchecked Bike
      description: A bike that may be dangerous and that no mechanic has looked at.
      definition: >-
        A bike with a Safety Complaint, for which no repair job of any kind was opened on the day of
        that trip or later.
      depends_on: [Safety Complaint]
    - name: Leisure Loop
      description: An outing rather than a journey.
      definition: A Genuine Ride of 20 minutes or more that ends at the station where it began.
      depends_on: [Genuine Ride]
    - name: Carbon Saving
      description: The figure that we report to the city council.
      definition: 120 grams of carbon dioxide for each kilometre of Genuine Rides.
      depends_on: [Genuine Ride]
    - name: Veteran Bike
      description: A bike whose frame is due for inspection.
      definition: A bike that has covered 6,000 km or more and is not retired.
