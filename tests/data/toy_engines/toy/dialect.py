from pytest_birdinteract.core.dialects import PLAIN_STRING, QUOTED_NAME, SHARED_TOKENS, Dialect

OWN_DIALECTS = (
    Dialect(
        name="toy",
        title="Toy",
        sqlglot_name="sqlite",
        token_pattern=rf"(?P<comment>--[^\n]*)|(?P<string>{PLAIN_STRING})|(?P<quoted>{QUOTED_NAME}){SHARED_TOKENS}",
        reads_clock=lambda sql: "current_date" in sql.lower(),
    ),
)
