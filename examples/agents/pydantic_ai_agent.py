"""pytest --birdi-set=demo --birdi-agent=examples/agents/pydantic_ai_agent.py:agent

It needs OPENAI_API_KEY, and: pip install 'pydantic-ai-slim[openai]' sqlalchemy
"""

import sqlalchemy
from pydantic_ai import Agent
from pydantic_ai.exceptions import ModelAPIError

from pytest_birdinteract import AgentOutage, Interaction


async def agent(task: Interaction) -> None:
    # With no pool, each query connects anew, and so sees what the first phase has changed.
    engine = sqlalchemy.create_engine(task.database_url, poolclass=sqlalchemy.NullPool)

    def query(sql: str) -> str:
        """Run a query, and see its first rows."""
        try:
            with engine.connect() as connection:
                return str(connection.execute(sqlalchemy.text(sql)).fetchmany(20))
        except sqlalchemy.exc.SQLAlchemyError as error:
            return str(error)

    analyst = Agent(
        "openai-chat:gpt-5.4",
        instructions=f"Answer in {task.dialect} SQL with submit_sql. Ask if anything is unclear.",
        tools=[query, task.get_schema, task.ask_user, task.submit_sql],
    )
    try:
        result = await analyst.run(task.request)
    except ModelAPIError as error:
        raise AgentOutage(str(error)) from None
    usage = result.usage
    task.add_usage(usage.input_tokens, usage.output_tokens, calls=usage.requests)
