"""`skillgrove import`."""

import subprocess

import pytest

from support import fake_key, skill_text, write_files, write_skill, zipped


@pytest.fixture
def server(machine):
    return machine.serve()


def git(repository, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", repository, *identity, *args], text=True).strip()


def commit(repository):
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", "Change")
    return git(repository, "rev-parse", "HEAD")


def outcomes(report):
    return {skill["path"]: (skill["outcome"], skill["version"]) for skill in report["skills"]}


def test_a_result_for_each_skill_and_safe_to_repeat(machine, server, tmp_path):
    write_skill(tmp_path, "good", files={"inner/SKILL.md": skill_text("inner")})
    write_skill(tmp_path, "broken", extra="name: twice\n")
    write_skill(tmp_path, "leaky", body=fake_key())
    write_skill(tmp_path, "twin")
    write_skill(tmp_path / "x", "twin")
    write_skill(tmp_path / "y", "twin", body="Another.")
    failures = {"broken": ("refused", None), "leaky": ("refused", None), "y/twin": ("conflict", None)}
    for outcome in ("published", "unchanged"):
        served = dict.fromkeys(["good", "good/inner", "twin"], (outcome, 1))
        assert outcomes(machine.json("import", tmp_path, expect=1)) == served | failures | {"x/twin": ("skipped", None)}
    write_skill(tmp_path, "twin", body="Edited.")
    assert outcomes(machine.json("import", tmp_path / "twin")) == {".": ("published", 2)}
    assert server.names() == ["good", "inner", "twin"]
    assert "broken/SKILL.md:4: error" in machine.run("import", tmp_path).stdout


def test_another_sources_skill_is_never_overwritten(machine, server, tmp_path):
    write_skill(tmp_path / "ours", "review", body="Ours.")
    theirs = {
        "repo/a/review/SKILL.md": skill_text("review", body="Theirs."),
        "repo/b/other/SKILL.md": skill_text("other"),
    }
    archive = write_files(tmp_path, {"theirs.zip": zipped(theirs)}) / "theirs.zip"
    machine.json("import", tmp_path / "ours")

    [clash, _] = machine.json("import", archive, expect=1)["skills"]
    assert (clash["outcome"], "--prefix" in clash["findings"][0]["fix"]) == ("conflict", True)
    machine.json("import", archive, "--path", "repo/a", "--prefix", "acme")
    assert server.names() == ["acme-review", "other", "review"]
    assert server.get("/v1/skills/acme-review").json["body"] == skill_text("acme-review", "About review.", "Theirs.")
    assert server.get("/v1/skills/review").json["body"].endswith("Ours.")
    assert outcomes(machine.json("import", archive, "--replace"))["repo/a/review"] == ("published", 2)


def test_two_skills_of_one_name_in_one_source_do_not_overwrite_each_other(machine, server, tmp_path):
    write_skill(tmp_path / "a", "review", body="One.")
    write_skill(tmp_path / "b", "review", body="Another.")
    machine.json("import", tmp_path, "--path", "a")
    assert outcomes(machine.json("import", tmp_path, "--path", "b", expect=1)) == {"b/review": ("conflict", None)}


def test_git_with_a_ref_and_a_sub_path(machine, server, tmp_path):
    repository = tmp_path / "repository"
    folder = write_skill(repository / "skills", "demo", body="One.", files={"run.sh": "a\nb\n"})
    (folder / "run.sh").chmod(0o755)
    write_skill(repository / "other", "elsewhere")
    write_files(repository, {".gitattributes": "*.sh export-ignore text eol=crlf\n"})
    (repository / "skills/stolen").symlink_to(write_skill(tmp_path, "not-in-the-repository"))
    git(repository, "init", "--quiet")
    first = commit(repository)
    git(repository, "tag", "--annotate", "v1", "--message", "One")
    write_skill(repository / "skills", "demo", body="Two.")
    second = commit(repository)
    url = repository.as_uri()

    assert outcomes(machine.json("import", url, "--ref", "v1", "--path", "skills/")) == {
        "skills/demo": ("published", 1)
    }
    revision = machine.json("show", "demo")
    assert revision["source"] == {"url": url, "path": "skills/demo", "commit": first}
    assert [(file["path"], file["executable"]) for file in revision["files"]] == [("SKILL.md", False), ("run.sh", True)]
    assert server.get("/v1/skills/demo?resource=run.sh").json["content"] == "a\nb\n"
    assert outcomes(machine.json("import", f"{url}#{first[:8]}:skills")) == {"skills/demo": ("unchanged", 1)}
    assert machine.json("import", url)["commit"] == second
    assert (server.names(), server.get("/v1/skills/demo").json["version"]) == (["demo", "elsewhere"], 2)

    for options in (["--ref", "none"], ["--path", "none"], ["--ref=--upload-pack=x"]):
        assert machine.json("import", url, *options, expect=1)["error"]["code"] == "git_failed"


def test_the_users_own_git_settings_apply_and_credentials_are_not_recorded(machine, server, tmp_path):
    repository = write_skill(tmp_path, "top")
    git(repository, "init", "--quiet", "--initial-branch=main")
    commit(repository)
    remote = "https://me:hunter2@git.invalid/team/top"
    write_files(machine.home, {".gitconfig": f'[url "{repository.as_uri()}"]\n\tinsteadOf = {remote}\n'})
    done = machine.run("import", f"{remote}/tree/main")
    assert done.returncode == 0, done.stderr
    assert machine.json("show", "top")["source"]["url"] == "https://git.invalid/team/top"
    assert "hunter2" not in done.stdout + server.get("/v1/audit").body.decode()
