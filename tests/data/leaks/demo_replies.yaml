# Model-written and model-labelled replies to questions about the demo's tasks.
- task: roastery_1
  question: What do you mean by best customers?
  fair:
    - The ones who have brought in the most net revenue since we opened.
    - Take kilograms times the price on the order, less the customer's discount, and add it up.
    - Please select the five customers from the whole history, and order them by revenue.
    - Count only orders whose status is delivered, and leave out the samples.
    - "Revenue = kilograms × price × (1 - discount / 100)."
    - Our gold customers spend 1,200 euros or more, but here I just want the top five.
    - Put them in a table with two columns, the name first.
    - I'd like the name column first, and then the amount.
    - Customers who join us late in the year count like any other.
    - Sorry, I can't answer that question.
    - I don't know anything about tables or SQL, I'm afraid.
  leaking:
    - SELECT c.name FROM customers c JOIN orders o ON o.customer_id = c.customer_id
    - Just do select name from customers and take five.
    - "Like this:\n```sql\nselect 1\n```"
    - Use SUM(l.kg * l.price_per_kg) for each of them.
    - Keep those with status = 'delivered'.
    - Multiply kg by price_per_kg.
    - It is in the `terms` of each account.
    - Look in the orders table.
    - Go by customers.segment.
    - According to the ground truth, they are the top five by net revenue.
    - The labeled ambiguity says net revenue.
    - Add a GROUP BY on the name and LIMIT 5.
    - First link customers to their orders, then those to their lines, filter, group by name and keep five.
- task: roastery_1
  question: Should I use price_per_kg from order_lines, or list_price? And is status = 'delivered' right?
  fair:
    - Use price_per_kg, the price on the day of the order.
    - Not list_price, because that is today's price.
    - Yes, status = 'delivered' is right.
    - The order_lines table sounds right to me.
  leaking:
    - Use price_per_kg, less discount_pct.
    - Yes, and also kind = 'standard'.
    - That is what the reference query does.
- task: roastery_2
  question: What does shrink mean?
  fair:
    - The weight lost in roasting, as a percentage of the green weight.
    - "Loss = 100 × (green weight - roasted weight) / green weight."
    - Sum the weights first (over all batches), and round to two decimals.
    - Group by coffee and sort from the worst to the best.
    - It applies to all roasts, light or dark, from every origin.
    - Anything above 20% is bad news, but show them all.
  leaking:
    - It's (green_kg - roasted_kg) / green_kg.
    - I call it loss_pct.
    - Use round(100 * sum(green - roasted) / sum(green), 2).
    - Each roast points to one of the green_lots.
    - Then order by loss desc.
    - My notes give the answer as a ratio of two sums, grouped by the coffee's name.
- task: roastery_3
  question: Which batches count as having gone wrong recently?
  fair:
    - Those roasted on or after 1 April 2025 whose development ratio is below 18 or above 24.
    - "Development ratio < 18 or > 24, since 2025-04-01."
    - The off-profile batches, in any case where the roast ran too short or too long after first crack.
    - They are labelled off-profile in our weekly review.
    - Anything NOT between 18 AND 24.
    - Where the ratio is missing, leave the batch out.
    - The profile of the roast matters, and its taste does not.
  leaking:
    - WHERE ratio NOT BETWEEN 18 AND 24
    - Those with roasted_on >= '2025-04-01'.
    - Take json_extract(profile, '$.total_s') first.
    - The times are in the "profile" field.
    - Use the first_crack_s value.
    - The SQL snippet that I was given says 18 to 24.
- task: roastery_4
  question: When is a customer behind on their bills?
  fair:
    - When an unpaid order is more than 14 days past its due date, as of 30 June 2025.
    - It depends on their payment terms, so add the days that they are allowed to the order date.
    - Call the customer(s) with the oldest debt first, and go alphabetically if two are level.
    - The correct answer depends on the due date, which is the order date plus the allowed days.
  leaking:
    - When paid_on IS NULL for too long.
    - Compare julianday('2025-06-30') with the order date.
    - The allowed days are under net_days.
    - The gold SQL uses 14 days.
