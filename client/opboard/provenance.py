"""What git or the CI system says about the code under test."""

import os
import platform
import re
import subprocess
from contextlib import suppress
from pathlib import Path

_BRANCH_VARIABLES = (
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME",
    "CI_COMMIT_REF_NAME",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "CHANGE_BRANCH",
    "BRANCH_NAME",
)
_REVISION_VARIABLES = ("GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "CIRCLE_SHA1", "GIT_COMMIT")
_TARGET_VARIABLES = ("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "CHANGE_TARGET", "CI_DEFAULT_BRANCH")
_PROPOSAL_VARIABLES = ("GITHUB_HEAD_REF", "CI_MERGE_REQUEST_IID", "CHANGE_ID")
_TRUNKS = ("main", "master")


def git(*arguments: str) -> str | None:
    """Git's answer in the current folder, or None where it has none."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return None
    return done.stdout.strip() or None if done.returncode == 0 else None


def _first_variable(*names: str) -> str | None:
    return next(filter(None, map(os.environ.get, names)), None)


def _commit(revision: str) -> str | None:
    return git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")


def current_revision() -> str | None:
    return _commit("HEAD") or _first_variable(*_REVISION_VARIABLES)


def current_branch() -> str:
    if branch := _first_variable(*_BRANCH_VARIABLES):
        # A fork's own `main` must not write into the history of the project's.
        is_trunk = branch in (*_TRUNKS, _first_variable(*_TARGET_VARIABLES))
        return f"proposed/{branch}" if is_trunk and _first_variable(*_PROPOSAL_VARIABLES) else branch
    if branch := git("symbolic-ref", "--quiet", "--short", "HEAD"):
        return branch
    head = _commit("HEAD")
    if head is None:
        return "main"
    return next((trunk for trunk in _TRUNKS if _fork_point(trunk, head) == head), "detached")


def commit_time(revision: str) -> str | None:
    if commit := _commit(revision):
        return git("show", "--no-patch", "--no-show-signature", "--format=%cI", commit)
    return os.environ.get("CI_COMMIT_TIMESTAMP") if revision == os.environ.get("CI_COMMIT_SHA") else None


def _fork_point(trunk: str, commit: str) -> str | None:
    return git("merge-base", f"refs/remotes/origin/{trunk}", commit) or git("merge-base", f"refs/heads/{trunk}", commit)


def merge_base(revision: str, branch: str) -> str | None:
    """Where `branch` left the branch that it is to be merged into; None on that branch itself."""
    target = _first_variable(*_TARGET_VARIABLES)
    trunks = (target,) if target else _TRUNKS
    if branch in trunks:
        return None
    commit = _commit(revision)
    found = (_fork_point(trunk, commit) for trunk in trunks) if commit else ()
    return next(filter(None, found), None) or _first_variable("CI_MERGE_REQUEST_DIFF_BASE_SHA")


def repository_url() -> str | None:
    """The repository's web address, without the credentials that a CI system's remote holds."""
    github = f"{os.environ.get('GITHUB_SERVER_URL', '')}/{os.environ.get('GITHUB_REPOSITORY', '')}"
    remote = os.environ.get("CI_PROJECT_URL") or git("remote", "get-url", "origin") or github
    web = re.fullmatch(r"(https?)://(?:[^?#]*@)?([^/@]+)/([^?#]+).*", remote)
    ssh = re.fullmatch(r"(?:ssh://)?[\w.-]+@([\w.-]+)(?::\d+/|[:/])(.+)", remote)
    url = f"{web[1]}://{web[2]}/{web[3]}" if web else f"https://{ssh[1]}/{ssh[2]}" if ssh else None
    return url and url.rstrip("/").removesuffix(".git")


def project_name() -> str:
    return Path(repository_url() or git("rev-parse", "--show-toplevel") or "default").name or "default"


def processor_model() -> str:
    with suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine() or "unknown"
