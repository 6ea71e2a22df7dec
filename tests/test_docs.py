"""The manual's examples run, and its generated page and links are current."""

import ast
import re
import runpy
import shlex
import sys
from importlib import import_module
from pathlib import Path

import pytest

import wlpeaks as wl
from wlpeaks import _native

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore::wlpeaks.errors.DataWarning")


def blocks(page):
    """Blocks marked python or console are run. Those marked sh need the reader's own data or cluster."""
    return re.findall(
        r"^```(python|console)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_examples_of_a_page(run, page, tmp_path, monkeypatch):
    if page.name == "networks.md":
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    names = {}
    for kind, code in blocks(page):
        if kind == "python":
            exec(code, names)
            continue
        for command in re.findall(r"^\$ wlpeaks (.*)", code.replace("\\\n", ""), re.MULTILINE):
            words = shlex.split(command, comments=True)
            assert run(
                *(
                    p
                    for word in words
                    for p in (sorted(Path().glob(word)) if "?" in word else [word])
                )
            )[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "truth"), [("own_simulations", 0.75), ("catalogue_to_posterior", 0.8)]
)
def test_the_tutorials(name, truth, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, str(tmp_path / "new")])
    posterior = runpy.run_path(ROOT / "examples" / f"{name}.py")["posterior"]
    assert abs(posterior.mean["S8"] - truth) < 3 * posterior.std["S8"] < 0.5
    verdicts = re.findall("(.) looks like (.*):", capsys.readouterr().out)
    assert verdicts == ([("B", "noise"), ("E", "more than noise")] if "catalogue" in name else [])


def test_the_api_page_is_current():
    pytest.importorskip("torch")
    builder = runpy.run_path(ROOT / "docs" / "build_api.py")
    assert builder["PAGE"].read_text() == builder["page"](), "run python docs/build_api.py"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize("name", ["_cpu", "_cuda"])
def test_the_stubs_cover_the_extensions(name):
    if name == "_cuda" and not _native.cuda_built():
        pytest.skip("this build has no CUDA")
    stub = ast.parse((Path(_native.__file__).parent / f"{name}.pyi").read_text())
    declared = {
        getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", None)
        for node in stub.body
    }
    assert {
        n for n in dir(import_module(f"wlpeaks._native.{name}")) if not n.startswith("_")
    } == declared - {None}


def imports_of(path):
    """The first part of each name that a module imports, without `wlpeaks.`."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                name = f"{getattr(node, 'module', '')}.{alias.name}".strip(".")
                if name != "io" and not name.startswith("io."):  # That is the standard library's.
                    yield name.removeprefix("wlpeaks.").split(".")[0], name


def test_imports_point_one_way():
    layers = [
        ["__init__", "_types", "errors"],
        ["polynomials"],
        ["_native", "parameters", "reference"],
        ["_runtime", "sky"],
        ["forward"],
        ["io"],
        ["statistics", "suites"],
        ["inference"],
        ["workflows"],
        ["cnn"],
        ["plots"],
        ["paper"],
        ["cli"],
        ["__main__"],
    ]
    level = {name: i for i, names in enumerate(layers) for name in names}
    only = {"torch": "cnn", "matplotlib": "plots"}
    package = Path(wl.__file__).parent
    for path in package.rglob("*.py"):
        home = path.relative_to(package).parts[0].removesuffix(".py")
        for first, name in imports_of(path):
            assert first == home or level.get(first, -1) < level[home], f"{path} imports {name}"
            assert only.get(first, home) == home, f"{path} imports {name}"
            assert home == "_native" or not name.endswith(("._cpu", "._cuda")), path


def test_editors_see_every_public_name():
    stub = ast.parse((Path(wl.__file__).parent / "__init__.pyi").read_text())
    imports = [node for node in stub.body if isinstance(node, ast.ImportFrom)]
    homes = {node.names[0].asname: node.module for node in imports}
    assert set(homes) == {*wl.__all__, "cnn", "plots", "reference"}
    for name in wl.__all__:
        assert getattr(wl, name) is getattr(import_module(homes[name]), name)
