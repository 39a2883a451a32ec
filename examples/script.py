"""Play from a plain script, with no pytest and no model.

python examples/script.py
"""

from concurrent.futures import ThreadPoolExecutor

from pytest_birdinteract import Benchmark, Interaction

LOSS = """SELECT name, 100 * (1 - SUM(roasted_kg) / SUM(green_kg))
FROM roasts JOIN green_lots USING (lot_id) JOIN coffees USING (coffee_id) GROUP BY name ORDER BY 2 DESC"""


def one_trick_agent(task: Interaction) -> None:
    task.submit_sql(LOSS)


with Benchmark("demo", mode="a") as bench:
    # Step by step, as in a notebook or an RL environment.
    with bench.episode("roastery_2") as episode:
        print(episode.request)
        print(episode.ask_user("What do you mean by shrink?"))
        print(episode.execute_sql("SELECT green_kg, roasted_kg FROM roasts LIMIT 2"))
        print(episode.submit_sql(LOSS))
    print("Reward:", episode.reward)

    # Whole episodes, several at once.
    with ThreadPoolExecutor(4) as pool:
        records = list(pool.map(lambda task_id: bench.play(task_id, one_trick_agent), bench.task_ids))
    print(f"{sum(record.reward > 0 for record in records)} of {len(records)} tasks earned something.")
