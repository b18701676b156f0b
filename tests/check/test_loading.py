import importlib

import pytest

from perdure import UsageError
from perdure._check.loading import definitions, expand, load

FLOWS = """
from perdure import schedule, step, workflow

@step.idempotent
def look() -> int: ...

@workflow
async def nightly() -> None: ...

SCHEDULES = [schedule(nightly, "0 2 * * *")]
"""


@pytest.mark.parametrize(
    ("files", "target", "name"),
    [
        ({"flows.py": ""}, "flows", "flows"),
        ({"flows.py": ""}, "./flows.py", "flows"),
        ({"my-flows.py": ""}, "my-flows.py", "my-flows"),
        ({"my jobs/flows.py": "import sibling", "my jobs/sibling.py": "import flows"}, "my jobs/flows.py", "flows"),
        ({"pkg/__init__.py": "", "pkg/a.py": "from . import b", "pkg/b.py": ""}, "pkg/a.py", "pkg.a"),
        ({"pkg/__init__.py": ""}, "pkg/__init__.py", "pkg"),
        ({"src/pkg/__init__.py": "", "src/pkg/a.py": "import pkg.b", "src/pkg/b.py": ""}, "src/pkg/a.py", "pkg.a"),
        ({"space/a.py": "from . import b", "space/b.py": ""}, "space/a.py", "space.a"),
        ({"ns/p/__init__.py": "", "ns/p/a.py": "", "ns/p/b.py": "from ns.p import a"}, "ns/p/a.py", "ns.p.a"),
    ],
)
def test_a_target_is_imported_once_under_its_normal_name(project, files, target, name):
    project(files)
    module = load(target)
    assert module.__name__ == name
    assert module is load(target) is importlib.import_module(name)


def test_files_with_one_name_stay_apart(project):
    project({"a/flows.py": "X = 1", "b/flows.py": "X = 2", "c/json.py": "X = 3", "v1.2.py": "X = 4"})
    assert [load(each).X for each in ("a/flows.py", "b/flows.py", "c/json.py", "v1.2.py")] == [1, 2, 3, 4]
    assert load("b/flows.py") is load("b/flows.py")


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("x = 1\nimport no_such_thing", r"flows.py:2: ModuleNotFoundError: No module named 'no_such_thing'"),
        ("import json\njson.loads('')", r"flows.py:2: JSONDecodeError"),
        ("x = 1\ndef f(:", r"flows.py:2: SyntaxError"),
        ("raise SystemExit(0)", r"flows.py:1: it exits when it is imported"),
        ("from perdure import step\n@step\ndef f(): ...", r"flows.py:2: PD100 f does not say"),
    ],
)
@pytest.mark.parametrize("target", ["flows", "flows.py"])
def test_a_failure_names_the_target_the_place_and_the_cause(project, source, said, target):
    project({"flows.py": source})
    with pytest.raises(UsageError, match=f"Cannot load {target}: .*{said}"):
        load(target)


@pytest.mark.parametrize(
    ("target", "said"),
    [("gone.py", "no such file"), ("gone.flows", "no module gone"), ("", "neither"), ("./notes.txt", "not a .py")],
)
def test_a_target_that_is_not_there(project, target, said):
    project({"notes.txt": ""})
    with pytest.raises(UsageError, match=said):
        load(target)


def test_a_directory_stands_for_the_files_that_define_something(project):
    others = ["app/test_flows.py", "app/.hidden/flows.py", "app/env/flows.py", "app/__main__.py"]
    project({"app/sub/flows.py": FLOWS, "app/deploy.py": "1 / 0", "app/env/pyvenv.cfg": "", "empty/a.py": ""})
    project(dict.fromkeys(others, FLOWS))
    assert expand("app") == ["app/sub/flows.py"]
    assert expand("app.sub.flows") == ["app.sub.flows"]
    with pytest.raises(UsageError, match="no file in this directory defines"):
        expand("empty")


def test_definitions(project):
    project({"flows.py": FLOWS + "again = nightly"})
    found = definitions(load("flows"))
    assert [[each.name for each in kind] for kind in found] == [["nightly"], ["look"], ["nightly"]]
