"""Fixtures for the project's own tests."""

pytest_plugins = [
    "pytester",
    "tests.support.environment",
    "tests.support.shortcuts",
    "tests.support.background",
    "tests.support.live_servers",
    "tests.support.model_server",
    "tests.support.postgres",
    "tests.support.running",
    "tests.support.shop",
    "tests.support.trainers",
]
