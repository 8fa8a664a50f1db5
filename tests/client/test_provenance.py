import subprocess

import pytest

from opboard import provenance
from opboard.destination import Destination
from opboard.errors import BadInput


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    return subprocess.run(["git", *identity, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def commit(message):
    git("commit", "--allow-empty", "-m", message)
    return git("rev-parse", "HEAD")


@pytest.fixture
def outside(tmp_path, monkeypatch):
    (tmp_path / "kernels").mkdir()
    monkeypatch.chdir(tmp_path / "kernels")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))


@pytest.fixture
def first(outside, monkeypatch):
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2026-03-01T12:00:00+02:00")
    git("init", "--initial-branch", "main")
    return commit("first")


def info(**said):
    return Destination(**said).header("eager:cpu", "Xeon").info


def test_a_branch_knows_its_commit_and_where_it_left_main(first):
    git("switch", "--create", "faster")
    head = commit("second")
    git("switch", "main")
    commit("third")
    assert "base_revision" not in info()
    git("switch", "faster")
    found = info()
    assert [found[key] for key in ("project", "revision", "branch", "base_revision")] == [
        "kernels",
        head,
        "faster",
        first,
    ]
    assert found["committed_at"].isoformat() == "2026-03-01T10:00:00+00:00"


def test_a_detached_head_is_on_main_only_if_main_holds_it(first):
    commit("second")
    git("switch", "--detach", first)
    assert provenance.current_branch() == "main"
    commit("astray")
    assert provenance.current_branch() == "detached"


def test_a_revision_that_git_lacks_has_no_commit_time(first):
    assert "committed_at" not in info(revision="--all")


@pytest.mark.parametrize(
    ("head", "base", "branch"),
    [("fix", "main", "fix"), ("main", "main", "proposed/main"), ("develop", "develop", "proposed/develop")],
)
def test_a_pull_request_never_reports_as_the_branch_that_it_targets(first, monkeypatch, head, base, branch):
    monkeypatch.setenv("GITHUB_HEAD_REF", head)
    monkeypatch.setenv("GITHUB_BASE_REF", base)
    assert provenance.current_branch() == branch


def test_without_git_the_ci_system_speaks(outside, monkeypatch):
    assert [info()[key] for key in ("project", "revision", "branch")] == ["default", "unversioned", "main"]
    said = {"SHA": "abc", "REF_NAME": "next", "SERVER_URL": "https://example.com", "REPOSITORY": "org/ops"}
    for name, value in said.items():
        monkeypatch.setenv(f"GITHUB_{name}", value)
    assert [info()[key] for key in ("project", "revision", "branch")] == ["ops", "abc", "next"]


@pytest.mark.parametrize(
    "remote",
    [
        "https://bot:secret@example.com/org/ops.git",
        "https://bot:sec/ret@example.com/org/ops.git",
        "https://example.com/org/ops/?token=secret",
        "git@example.com:org/ops.git",
        "ssh://git@example.com:2222/org/ops.git",
    ],
)
def test_the_repositorys_address_holds_no_secret(first, remote):
    git("remote", "add", "origin", remote)
    assert info()["environment"] == {"repository": "https://example.com/org/ops"}


def test_run_ids_and_variants(outside):
    header = Destination(run_id="ci-7", variant="nightly").header("eager:cuda", "H100", one_of_several=True)
    assert (header.id, header.info["backend"]) == ("ci-7-eager:cuda+nightly", "eager:cuda+nightly")
    with pytest.raises(BadInput, match="run id 'a/b'"):
        info(run_id="a/b")
    with pytest.raises(BadInput, match="committed_at"):
        info(committed_at="yesterday")
