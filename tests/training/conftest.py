import pytest

from tests.support.shop import shop_task, write_shop


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_shop(tmp_path / "shop", [shop_task(1), shop_task(2)])
    return tmp_path / "shop"
