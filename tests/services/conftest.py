import pytest

from tests.support.shop import canary_task, write_shop


@pytest.fixture(scope="session")
def big_shop(tmp_path_factory):
    """Sixty tasks, so that the tests which share a server each have their own."""
    folder = tmp_path_factory.mktemp("sets") / "shop"
    write_shop(folder, [canary_task(number) for number in range(1, 61)])
    return folder


@pytest.fixture(scope="session")
def telling_user(tmp_path_factory):
    """The option for a user who says which phase it is in, and fails with the gold when asked to."""
    file = tmp_path_factory.mktemp("users") / "telling_user.py"
    file.write_text(
        "def user(question):\n"
        "    if question.text == 'Break.':\n"
        "        raise ValueError(question.task.phases[0].gold[0])\n"
        "    return f'Phase {question.phase} of {question.task.instance_id}.'\n"
    )
    return f"--user={file}:user"
