"""The script in the sla-deadline example, run as an agent would run it."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

SKILL = Path(__file__).parents[1] / "examples" / "sla-deadline"


def run(arguments: str) -> subprocess.CompletedProcess[str]:
    # -S hides installed packages: the script must need only the standard library.
    command = [sys.executable, "-S", "scripts/sla_deadline.py", *arguments.split()]
    return subprocess.run(command, cwd=SKILL, capture_output=True, text=True, check=False)


def test_the_example_in_the_skill_prints_what_it_shows() -> None:
    text = (SKILL / "SKILL.md").read_text(encoding="utf-8")
    [arguments] = re.findall(r"^python3 scripts/sla_deadline.py (.+)$", text, re.MULTILINE)
    [shown] = re.findall(r"```json\n(.+\n)```", text)
    assert run(arguments).stdout == shown


@pytest.mark.parametrize(
    ("arguments", "due"),
    [
        pytest.param("2027-03-02T10:00 --hours 1.5", "2027-03-02T11:30:00+01:00", id="same day"),
        pytest.param("2027-03-02T06:00 --hours 4", "2027-03-02T13:00:00+01:00", id="before opening"),
        pytest.param("2027-03-02T20:00 --hours 4", "2027-03-03T13:00:00+01:00", id="after closing"),
        pytest.param("2027-03-02T13:00 --hours 4", "2027-03-02T17:00:00+01:00", id="due at closing"),
        pytest.param("2027-03-06T12:00 --hours 16", "2027-03-09T17:00:00+01:00", id="weekend"),
        pytest.param("2027-03-05T16:00 --hours 4 --holiday 2027-03-08", "2027-03-09T12:00:00+01:00", id="holiday"),
        pytest.param("2027-03-02T23:00-10:00 --hours 1", "2027-03-03T11:00:00+01:00", id="another zone"),
        pytest.param("2027-03-26T16:00 --hours 4", "2027-03-29T12:00:00+02:00", id="clock change"),
        pytest.param("2027-03-28T01:30 --hours 1 --around-the-clock", "2027-03-28T03:30:00+02:00", id="every hour"),
        pytest.param(
            "2027-03-04T11:00 --hours 2 --days Sunday,thu --opens 8:30 --closes 12",
            "2027-03-07T09:30:00+01:00",
            id="own week",
        ),
    ],
)
def test_deadline(arguments: str, due: str) -> None:
    assert json.loads(run(f"{arguments} --timezone Europe/Berlin").stdout)["due"] == due


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("03/02/2027", "not a time such as"),
        ("2027-10-31T02:30", "add its UTC offset"),
        ("2027-03-02T10:00 --hours 0", "must be above 0"),
        ("2027-03-02T10:00 --hours nan", "must be above 0"),
        ("2027-03-02T10:00 --opens 18:00", "must be earlier"),
        ("2027-03-02T10:00 --days someday", "not a list of days"),
        ("2027-03-02T10:00 --timezone Europe", "not a known time zone"),
    ],
)
def test_bad_input_is_refused_with_its_cause(arguments: str, cause: str) -> None:
    result = run(f"--hours 4 --timezone Europe/Berlin {arguments}")
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
