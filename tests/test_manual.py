"""The manual's links lead somewhere, the files that it names exist, and its generated pages are current."""

import re
import runpy
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from tests.support.environment import PROJECT

PACKAGE = PROJECT / "pytest_birdinteract"
PAGES = sorted(
    [*PROJECT.glob("*.md"), *PROJECT.glob("[a-z]*/README.md"), *(PROJECT / "docs").rglob("*.md")],
)
PATH = re.compile(r"(?<![\w./<>-])\.?\w[\w-]*(?:/[\w.*<>-]*)+")
PAGE_NAME = re.compile(r"(?<![\w/])(?:docs|benchmarks)/[\w/-]+\.md")
SOURCES = {".py", ".yml", ".yaml", ".json", ".txt", ".md"}
PROJECT_FOLDERS = {"pytest_birdinteract", "tests", "docs", "examples", "benchmarks", "tasks", ".ci"}
# Files of the official repository.
NOT_OURS = ("BIRD-Interact-ADK/", "usersim-guard/")


def parse(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def inline_tokens(page):
    return [child for token in parse(page) for child in token.children or ()]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = parse(page)
    headings = [tokens[n + 1] for n, token in enumerate(tokens) if token.type == "heading_open"]
    texts = ["".join(child.content for child in heading.children) for heading in headings]
    return {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in texts}


def broken_links(page):
    addresses = [token.attrGet("href") or token.attrGet("src") for token in inline_tokens(page)]
    broken = []
    for address in filter(None, addresses):
        url = urlsplit(address)
        target = page.parent / unquote(url.path) if url.path else page
        if not url.scheme and (not target.exists() or (url.fragment and url.fragment not in anchors(target))):
            broken.append(address)
    return broken


def missing_paths(page):
    """A path starts at the project's root or the package's. `<name>` in it stands for any name."""
    code = [t.content for t in (*parse(page), *inline_tokens(page)) if t.type in ("fence", "code_inline")]
    missing = []
    for path in PATH.findall("\n".join(code)):
        first = path.partition("/")[0]
        ours = first in PROJECT_FOLDERS or (PACKAGE / first).is_dir() or path.endswith(".py")
        root = PROJECT if first in PROJECT_FOLDERS else PACKAGE
        pattern = re.sub(r"<\w+>", "*", path).rstrip("./")
        if ours and not path.startswith(NOT_OURS) and not any(root.glob(pattern)):
            missing.append(path)
    return missing


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_a_page_names_only_what_exists(page):
    assert broken_links(page) == []
    # The changelog also says where things used to be.
    assert page.name == "CHANGELOG.md" or missing_paths(page) == []


def test_the_readme_links_to_every_page():
    readme = (PROJECT / "README.md").read_text(encoding="utf-8")
    assert [
        page for page in (PROJECT / "docs").rglob("*.md") if f"({page.relative_to(PROJECT)})" not in readme
    ] == []


def test_what_does_not_exist_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A `b`, c\n[1](#a-b-c) [2](#d) [3](gone.md) ![4](gone.png) [5](page.md#a-b-c) [6](https://example.com)\n"
        "`runs/` `runs/gone.py` `gone/run.py` `private/`\n```\npytest tests/gone\n```\n",
        encoding="utf-8",
    )
    assert broken_links(page) == ["#d", "gone.md", "gone.png"]
    assert sorted(missing_paths(page)) == ["gone/run.py", "runs/gone.py", "tests/gone"]


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(PROJECT / "docs/generate.py"))["pages"]()
    for path, text in pages.items():
        assert path.read_text(encoding="utf-8") == text, "Run `python docs/generate.py`."


def test_code_and_examples_name_only_pages_that_exist():
    files = (file for folder in PROJECT_FOLDERS - {"docs"} for file in (PROJECT / folder).rglob("*"))
    texts = (file.read_text(encoding="utf-8", errors="replace") for file in files if file.suffix in SOURCES)
    named = {page for text in texts for page in PAGE_NAME.findall(text)}
    assert named
    assert [page for page in named if not (PROJECT / page).exists()] == []
