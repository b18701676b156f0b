import json
from pathlib import Path

import pytest

FLOWS = """\
import time
from perdure import step, workflow

@step.at_most_once
def email(to: str) -> None:
    open("ran", "w").close()

@workflow
async def flow() -> None:
    await email("é☃" + str(time.time()))
    email("b")
"""


def places(result):
    return [
        (each["file"], each["line"], each["column"], each["code"]) for each in json.loads(result.stdout)["findings"]
    ]


def test_text_lists_every_finding_and_runs_no_step(project, check):
    project({"flows.py": FLOWS})
    result = check("flows")
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "flows.py:10:28 PD301 time.time() reads the clock, which a replay would read differently. Use perdure.now().",
        "flows.py:11:5 PD311 email(...) is never awaited, so it does nothing. Put `await` before it.",
        "2 findings in 1 workflow and 1 step.",
    ]
    assert [path.name for path in Path().iterdir()] == ["flows.py"]


@pytest.mark.parametrize(
    ("source", "columns"),
    [
        (FLOWS.replace("\n", "\r\n").encode(), (28, 5)),
        (FLOWS.replace("\n", "\r").encode(), (28, 5)),
        (FLOWS.encode("utf-8-sig"), (28, 5)),
        (FLOWS.replace("    ", "\t").encode(), (25, 2)),
        (FLOWS.replace("☃", "\N{LINE SEPARATOR}").replace("\n\n", "\n\f\n").encode(), (28, 5)),
        (
            FLOWS.replace("☃", "ß")
            .replace("import time", "# coding: latin-1")
            .replace("\n\n", "\nimport time\n", 1)
            .encode("latin-1"),
            (28, 5),
        ),
    ],
    ids=["crlf", "cr", "bom", "tabs", "separators", "latin-1"],
)
def test_places_do_not_depend_on_how_the_file_was_saved(project, check, source, columns):
    project({"flows.py": source})
    found = places(check("flows.py", "--format", "json"))
    assert found == [("flows.py", 10, columns[0], "PD301"), ("flows.py", 11, columns[1], "PD311")]


def test_json_stays_json_when_a_module_prints(project, check):
    project({"flows.py": FLOWS + "print('hello')"})
    result = check("flows.py", "--format", "json")
    assert len(places(result)) == 2
    assert result.stderr == "hello\n"


def test_github_escapes_what_would_end_a_command(project, check):
    project({"a,b.py": "raise ValueError('100%\\n::warning::forged\\x1b[2J')"})
    assert check("a,b.py", "--format", "github").stdout.splitlines()[0] == (
        "::error file=a%2Cb.py,line=1,col=1,title=PD001::"
        "Cannot be loaded: ValueError: 100%25%0A::warning::forged\\x1b[2J"
    )


@pytest.mark.parametrize(
    ("suffix", "left"),
    [
        ("  # perdure: ignore[PD311]", ["PD301"]),
        ("  # noqa: E501  #Perdure:ignore [pd301, pd311] it is meant", ["PD301"]),
        ("  # perdure: ignore[PD301]", ["PD301", "PD311"]),
        ("  # perdure: ignore", ["PD301", "PD311"]),
        ("; '# perdure: ignore[PD311]'", ["PD301", "PD311"]),
    ],
)
def test_a_comment_silences_its_code_on_its_line(project, check, suffix, left):
    project({"flows.py": FLOWS.rstrip() + suffix})
    assert [place[3] for place in places(check("flows.py", "--format", "json"))] == left


def test_silenced_findings_are_counted_and_pass(project, check):
    project({"flows.py": FLOWS.replace("time.time()", "1").rstrip() + "  # perdure: ignore[PD311]"})
    result = check(".")
    assert (result.exit_code, result.stdout) == (0, "No findings in 1 workflow and 1 step (1 silenced).\n")


def test_a_broken_target_does_not_hide_the_others(project, check):
    project({"broken.py": "x = 1\ndef f(:", "flows.py": FLOWS})
    result = check("broken.py", "gone.py", "flows.py", "flows", "--format", "json")
    assert [(file, line, code) for file, line, _, code in places(result)] == [
        ("broken.py", 2, "PD001"),
        ("flows.py", 10, "PD301"),
        ("flows.py", 11, "PD311"),
        ("gone.py", 1, "PD001"),
    ]


def test_a_script_that_runs_on_import_is_stopped(project, check):
    project({"flows.py": FLOWS + "import perdure\nperdure.run(flow())\n"})
    result = check("flows.py")
    assert "flows.py:13:1 PD001" in result.stdout
    assert "__main__" in result.stdout
    assert not Path("ran").exists()


def test_separate_programs_may_share_names(project, check):
    flows = "from perdure import workflow\nfrom models import {0}\n@workflow\nasync def flow() -> None: ..."
    for name in ("one", "two"):
        project({f"apps/{name}/flows.py": flows.format(name), f"apps/{name}/models.py": f"{name} = 1"})
    assert check("apps").stdout == "No findings in 2 workflows and 0 steps.\n"


@pytest.mark.parametrize("target", ["app", "app/", "app.billing"])
def test_workflows_of_one_package_may_not(project, check, target):
    flow = "from perdure import workflow\n@workflow\nasync def flow() -> None: ..."
    project({"app/__init__.py": "", "app/billing/__init__.py": "", "app/billing/a.py": flow, "app/billing/b.py": flow})
    assert check(target).stdout.startswith(
        "app/billing/b.py:2:1 PD112 Two functions are named flow; the other is at app/billing/a.py:2."
    )


def test_steps_and_children_are_found_through_the_body(project, check):
    project(
        {
            "app/__init__.py": "",
            "app/a.py": "from perdure import step\n@step.keyed\ndef email(idempotency_key: str) -> None: print()",
            "app/b.py": FLOWS,
            "app/flows.py": """
                from perdure import workflow
                from . import a

                @workflow
                async def parent() -> None:
                    from .b import email, flow
                    await a.email()
                    await email("a")
                    await flow()
            """,
        }
    )
    found = [(file, code) for file, _, _, code in places(check("app/flows.py", "--format", "json"))]
    assert found == [("app/a.py", "PD201"), ("app/b.py", "PD112"), ("app/b.py", "PD301"), ("app/b.py", "PD311")]


def test_lazy_objects_are_not_woken(project, check):
    source = """
        from perdure import workflow

        class Lazy:
            def __getattribute__(self, name):
                open("woken", "w").close()
                raise RuntimeError("not configured")

        settings = Lazy()

        @workflow
        async def flow() -> None:
            settings.load(settings(), key=settings.region)
    """
    project({"flows.py": source})
    assert check("flows.py").exit_code == 0
    assert not Path("woken").exists()


def test_db_without_runs_is_a_mistake(project, check):
    project({"flows.py": FLOWS})
    assert check("flows.py", "--db", "sqlite:///a.db").exit_code == 2
