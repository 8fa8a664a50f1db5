"""The code under test on an agent's machine. All of the agent's slots share it."""

from collections.abc import Sequence

from opboard import provenance
from opboard.errors import OpboardError
from opboard.jobs import is_commit_hash, is_revision
from opboard_worker.fleet.errands import Steps, in_child, prepare


class Checkout:
    """`command` is its owner's way to get to a revision; `revision` and `branch` are for a machine without git."""

    def __init__(self, command: Sequence[str] = (), revision: str | None = None, branch: str | None = None) -> None:
        self._command, self._revision, self._branch = command, revision, branch
        self._prepared: str | None = None
        self._is_preparing = False
        self._users = 0

    @property
    def can_prepare(self) -> bool:
        return bool(self._command)

    def revision(self) -> str:
        return self._revision or provenance.current_revision() or "unversioned"

    def branch(self) -> str:
        return self._branch or provenance.current_branch()

    def acquire(self, wanted: str) -> Steps[str]:
        """Get to a revision, and stay there until `release`. The answer is its full name."""
        while self._is_preparing or (self._users and self._needs_preparing(wanted)):
            yield
        if self._needs_preparing(wanted):
            self._prepared, self._is_preparing = None, True
            try:
                yield from in_child(prepare, [*self._command, wanted])
            finally:
                self._is_preparing = False
        if not is_revision(has := self.revision(), wanted):
            raise OpboardError(f"it has revision {has}, not {wanted}")
        self._prepared, self._users = has, self._users + 1
        return has

    def release(self) -> None:
        self._users -= 1

    def _needs_preparing(self, wanted: str) -> bool:
        """That git is at the revision proves nothing: the build that followed may have failed."""
        is_ready = self._prepared == self.revision() and is_revision(self._prepared, wanted)
        return self.can_prepare and is_commit_hash(wanted) and not is_ready
