"""Where results go, and what their runs are called."""

import uuid
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from opboard import provenance
from opboard.errors import BadInput
from opboard.models import RUN_ID, RUN_INFO, explain
from opboard.results_file import RunHeader, parse_header

_OVERRIDES = ("project", "revision", "branch", "hardware", "committed_at", "base_revision")


def parse_environment(pairs: Iterable[str]) -> dict[str, str]:
    environment = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not key or not equals:
            raise BadInput(f"--env {pair!r}: write it as KEY=VALUE")
        environment[key] = value
    return environment


@dataclass(frozen=True)
class Destination:
    """What the user said. What they left out comes from git or the CI system."""

    output: Path | None = None
    server: str | None = None
    token: str | None = field(default=None, repr=False)
    project: str | None = None
    revision: str | None = None
    branch: str | None = None
    run_id: str | None = None
    hardware: str | None = None
    committed_at: str | None = None
    base_revision: str | None = None
    environment: Mapping[str, str] = field(default_factory=dict)
    variant: str | None = None

    def header(
        self,
        backend: str,
        hardware: str,
        *,
        one_of_several: bool = False,
        environment: Mapping[str, Any] | None = None,
        shard: int | None = None,
        expected: int | None = None,
        **fields: Any,
    ) -> RunHeader:
        """The header of a new run. `fields` are further fields of `RunInfo`."""
        backend = f"{backend}+{self.variant}" if self.variant else backend
        run_id = self.id_of(backend, one_of_several) or str(uuid.uuid4())
        given = {
            **self._provenance,
            "backend": backend,
            "hardware": self.hardware or hardware,
            "started_at": datetime.now(UTC),
            "environment": {**self._repository, **(environment or {}), **self.environment},
            **fields,
        }
        try:
            info = RUN_INFO.validate_python({key: value for key, value in given.items() if value is not None})
        except ValidationError as error:
            raise BadInput(explain(error)) from None
        return RunHeader(run_id, info, shard, expected)

    def adopt(self, fields: Mapping[str, Any]) -> RunHeader:
        """The header of a run that a file describes. What the user said outranks the file, which outranks git."""
        found = {key: value for key, value in fields.items() if value is not None}
        said = {name: value for name in _OVERRIDES if (value := getattr(self, name))}
        if "revision" not in found:
            found = {**self._provenance, "started_at": datetime.now(UTC), **found}
            found.setdefault("environment", self._repository)
        elif self.revision and self.revision != found["revision"]:
            found["committed_at"] = provenance.commit_time(self.revision) or found.get("committed_at")
        given = {"hardware": "unknown", **found, **said}
        if "project" not in given:
            given["project"] = provenance.project_name()
        try:
            header = parse_header(given)
            info = header.info.copy()
            if self.variant:
                info["backend"] = f"{info['backend'].partition('+')[0]}+{self.variant}"
            if self.environment:
                info["environment"] = {**(info.get("environment") or {}), **self.environment}
            return replace(header, info=RUN_INFO.validate_python(info))
        except ValidationError as error:
            raise BadInput(explain(error)) from None

    def id_of(self, backend: str, one_of_several: bool) -> str | None:
        """The id that the user chose for this backend's run."""
        run_id = f"{self.run_id}-{backend}" if self.run_id and one_of_several else self.run_id
        try:
            return RUN_ID.validate_python(run_id) if run_id else None
        except ValidationError as error:
            raise BadInput(f"run id {run_id!r}: {explain(error)}") from None

    @cached_property
    def _provenance(self) -> dict[str, str | None]:
        revision = self.revision or provenance.current_revision() or "unversioned"
        branch = self.branch or provenance.current_branch()
        return {
            "project": self.project or provenance.project_name(),
            "revision": revision,
            "branch": branch,
            "committed_at": self.committed_at or provenance.commit_time(revision),
            "base_revision": self.base_revision or provenance.merge_base(revision, branch),
        }

    @cached_property
    def _repository(self) -> dict[str, str]:
        url = provenance.repository_url()
        return {"repository": url} if url else {}
