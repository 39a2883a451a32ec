database:
  name: roastery
  dialect: postgresql
  sql: roastery.sql
  schema: schema.txt
  columns:
    coffees:
      coffee_id: Number of the coffee in the range.
      name: Name on the bag.
      origin: Country in which it was grown.
      roast_level: One of light, medium and dark.
      list_price: Current wholesale price of a kilogram, in euros.
      tasting_notes: Array of the flavours printed on the bag, such as cocoa or lemon.
    green_lots:
      lot_id: Number of a purchase of unroasted (green) beans.
      coffee_id: Coffee that the lot is roasted into.
      arrived_on: Date on which the lot reached the warehouse.
      bought_kg: Kilograms bought.
      cost_per_kg: Euros paid for a kilogram of green beans.
    roasts:
      roast_id: Number of the batch.
      lot_id: Lot that the beans came from.
      roasted_on: Date of roasting.
      green_kg: Kilograms that went into the roaster.
      roasted_kg: Kilograms that came out.
      profile:
        meaning: The roaster's log of the batch, as JSON.
        fields:
          total_s: Seconds from loading the beans to the end of the roast.
          first_crack_s: Seconds from loading the beans to their first crack.
          cupping: Tasting marks out of 10 for aroma, flavour and body. Missing if the batch was not tasted.
    customers:
      customer_id: Number of the wholesale account.
      name: Trading name of the business.
      segment: One of cafe, restaurant, office and grocer.
      terms:
        meaning: The account's trading terms, as JSON.
        fields:
          discount_pct: Percentage taken off every order. Missing if there is no discount.
          net_days: Days allowed for payment, from the date of the order.
    orders:
      order_id: Number of the wholesale order.
      customer_id: Account that placed it.
      ordered_on: Date of the order, and of its invoice.
      kind: Either standard, or sample for coffee sent on trial.
      status: One of open (not yet sent), delivered and cancelled.
      paid_on: Date on which it was paid in full. NULL if nothing has been paid.
    order_lines:
      order_id: Order that the line belongs to.
      coffee_id: Coffee ordered.
      kg: Whole kilograms ordered.
      price_per_kg: List price of a kilogram on the day of the order, in euros, before any discount.
    subscriptions:
      subscription_id: Number of a home-delivery subscription.
      coffee_id: Coffee that is sent.
      status: One of active, paused and cancelled.
      started_on: Date on which it began.
      cancelled_on: Date on which it was cancelled. NULL if it was not.
      every_weeks: Weeks between deliveries.
      bags: Bags of 250 g in each delivery.
      bag_price: Euros for one bag.
      preferences:
        meaning: What the subscriber chose at checkout, as JSON.
        fields:
          grind: One of whole bean, filter and espresso.
          gift: True if it was bought for somebody else, else false.
  knowledge:
    - name: Booked Order
      description: The wholesale orders that count as sales.
      definition: An order that has been delivered and is not a sample, whether or not it has been paid.
    - name: Net Revenue
      description: What wholesale sales are really worth to us.
      definition: >-
        Kilograms times the price on the order, less the customer's discount, over Booked Orders.
        Nothing is rounded before the total.
      depends_on: [Booked Order]
    - name: Roast Loss
      description: The weight that beans lose in the roaster.
      definition: >-
        The weight lost as a percentage of the green weight. For several batches, add up the weights
        first; never average their percentages.
    - name: Development Ratio
      description: The roasters' measure of how a batch was finished.
      definition: >-
        The time from first crack to the end of the roast, as a percentage of the whole roast's time.
    - name: Off-Profile Batch
      description: A batch that missed the house style.
      definition: A batch whose Development Ratio is below 18 or above 24.
      depends_on: [Development Ratio]
    - name: Cup Score
      description: One mark out of 40 for how a batch tastes.
      definition: >-
        The mark for aroma, plus twice the mark for flavour, plus the mark for body. A batch that was
        not tasted has none.
    - name: Due Date
      description: The last day on which a payment is on time.
      definition: The date of the order plus the days that the customer is allowed for payment.
    - name: Arrears
      description: The debts that the bookkeeper chases.
      definition: >-
        Booked Orders that are unpaid and were more than 14 days past their Due Date on 30 June 2025,
        valued at their Net Revenue.
      depends_on: [Booked Order, Due Date, Net Revenue]
    - name: Green Stock
      description: The unroasted beans in the warehouse.
      definition: The kilograms bought in a lot, less the kilograms of it that have gone into the roaster.
    - name: Past-Crop Lot
      description: Beans that have started to fade.
      definition: A lot that arrived before 1 January 2025 and still has some Green Stock.
      depends_on: [Green Stock]
    - name: Recurring Revenue
      description: What subscriptions can be relied on to bring in.
      definition: >-
        The price of a delivery times the deliveries in four weeks, over active subscriptions. Gifts are
        left out, because they are not renewed.
    - name: Early Churn
      description: Subscribers who leave before the habit forms.
      definition: A subscription that was cancelled no more than 60 days after it began.
    - name: Bright Coffee
      description: The part of the range that we sell on its acidity.
      definition: >-
        A coffee with a citrus note (lemon, orange or grapefruit) or a berry note (raspberry or
        blackcurrant). Other fruit does not count.
    - name: Account Tier
      description: How much attention the sales team gives a wholesale customer.
      definition: >-
        By total Net Revenue, gold from 1,200 euros, silver from 600 euros, and otherwise bronze, even
        with no sales at all.
      depends_on: [Net Revenue]
    - name: Landed Cost
      description: What a kilogram of green beans costs once it is in the warehouse.
      definition: The price paid for a kilogram, plus 6% for freight and duty.
    - name: Showcase Batch
      description: A batch that is good enough for competitions.
      definition: A batch with a Cup Score of 35 or more that is not an Off-Profile Batch.
      depends_on: [Cup Score, Off-Profile Batch]
