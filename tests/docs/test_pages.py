"""What the pages name exists: links, pictures, scripts, functions and options."""

import re
from pathlib import Path
from pkgutil import resolve_name

from breastiq.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
}
LINKS = [
    (page, (page.parent / path).resolve() if path else page.resolve(), anchor)
    for page, text in PAGES.items()
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text)
]
SCRIPTS = [*ROOT.glob("validation/*.py"), *ROOT.glob("benchmarks/*.py")]
OPTION = re.compile(r"(?<![\w-])--[a-z][\w-]*")


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    assert not [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in LINKS
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]


def test_every_page_and_picture_is_linked_to():
    files = {path.resolve() for kind in ("md", "jpg", "png") for path in (ROOT / "docs").rglob(f"*.{kind}")}
    assert not files - {target for page, target, _ in LINKS if target != page.resolve()}


def test_the_code_and_the_pages_name_each_others_files():
    code = [
        path.read_text(encoding="utf-8")
        for folder in ("src", "validation", "benchmarks")
        for kind in ("py", "toml")
        for path in (ROOT / folder).rglob(f"*.{kind}")
    ]
    pages = set(re.findall(r"\bdocs/[\w/-]+\.md", "\n".join(code)))
    scripts = set(re.findall(r"\b(?:validation|benchmarks)/[a-z_\d]+\.py", "\n".join(PAGES.values())))
    assert pages and scripts
    assert not [name for name in pages | scripts if not (ROOT / name).exists()]


def test_the_api_page_names_what_exists():
    text = PAGES[ROOT / "docs/api.md"].partition("| command |")[2]
    names = re.findall(r"`(\w+\.[\w.]+)`", text)
    assert names and all(resolve_name(f"breastiq.{name}") for name in names)
    assert all(f"`{command.function}`" in text for command in COMMANDS.values())


def test_the_pages_show_every_command_with_options_that_exist(cli):
    text = "\n".join(PAGES.values()).replace("\\\n", " ")
    known = {name: set(OPTION.findall(cli(*name.split(), "--help").out)) for name in COMMANDS}
    for name, options in known.items():
        assert re.search(rf"(`|breastiq ){name}\b", text), name
        used = " ".join(re.findall(rf"(?:`|breastiq ){name} ([^`#\n]*)", text))
        assert set(OPTION.findall(used)) <= options, name
    scripts = "".join(path.read_text(encoding="utf-8") for path in SCRIPTS)
    alone = set(re.findall(r"`(--[a-z][\w-]*)", text))
    assert not alone - set(OPTION.findall(scripts)).union(*known.values())
