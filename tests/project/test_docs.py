import re
import runpy
import tomllib

import pytest
from client import CHECKOUT

from sourcekiln import Variant
from sourcekiln.frontend.arguments import SWITCHES
from sourcekiln.model.validation import convert
from sourcekiln.settings.schema import ProjectTable, RecipeTable
from sourcekiln.tasks.table import TASKS

PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def test_the_support_table_is_what_the_recorded_runs_give():
    script = runpy.run_path(str(CHECKOUT / "scripts/support_table.py"))
    assert script["page"](script["read_runs"]()) == (CHECKOUT / "docs/support.md").read_text()


def test_every_task_and_option_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [task for task in TASKS if not re.search(rf"`(kiln )?{task}\b", manual)] == []
    assert [
        name for name, switch in SWITCHES.items() if f"--{name}" not in manual and f"`{switch.short} " not in manual
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_are_valid(page):
    text = page.read_text()
    assert [link for link in re.findall(r"\]\(([\w./-]+)[)#]", text) if not (page.parent / link).exists()] == []
    for example in re.findall(r"```toml\n((?:default|binary-cache|\[recipes).*?)```", text, re.DOTALL):
        for table in convert(tomllib.loads(example), ProjectTable, page.name).recipes.values():
            convert(table, RecipeTable, page.name)


def test_the_python_recipe_in_the_manual_loads():
    (code,) = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs/own-recipes.md").read_text(), re.DOTALL)
    names = {}
    exec(code, names)
    assert names["recipe"].build(Variant("1.0", "cuda", {"fast": False})).defines["WITH_CUDA"]
