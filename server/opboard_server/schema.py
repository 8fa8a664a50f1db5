"""The tables. A change here needs a migration in `opboard_migrations`; a test holds the two together."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)


class Moment(TypeDecorator[datetime]):
    """A time in UTC, whatever the database knows about time zones."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(table_name)s_%(column_0_name)s",
    }
)

projects = Table(
    "projects",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("main_branch", Text),  # null: `main` or `master`, whichever has the later run
    Column("retention_days", Integer),  # null: runs are kept for good
    Column("created_at", Moment, nullable=False),
    sqlite_autoincrement=True,  # caches rely on ids never being used twice
)

# Append-only. A project's ids count from 0 without gaps, so that they index arrays.
cases = Table(
    "cases",
    metadata,
    Column("project_id", ForeignKey(projects.c.id, ondelete="CASCADE"), primary_key=True),
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("op", Text, nullable=False),
    Column("dtype", Text, nullable=False),
    Column("name", Text, nullable=False),
    sqlite_with_rowid=False,
)

# The runs of one stream cover the same cases in the same place, so each supersedes the one before.
streams = Table(
    "streams",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),  # of all the columns below
    Column("project_id", ForeignKey(projects.c.id, ondelete="CASCADE"), nullable=False),
    Column("branch", Text, nullable=False),
    Column("backend", Text, nullable=False),
    Column("hardware", Text, nullable=False),
    Column("suite", Text),
    Column("selection", JSON(none_as_null=True)),  # null: the whole suite
    Index("ix_streams_branch", "project_id", "branch"),
)

runs = Table(
    "runs",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("id", Text, nullable=False, unique=True),  # the client's choice
    Column("project_id", ForeignKey(projects.c.id, ondelete="CASCADE"), nullable=False),
    Column("stream_id", ForeignKey(streams.c.id, ondelete="CASCADE"), nullable=False),
    Column("revision", Text, nullable=False),
    Column("base_revision", Text),
    Column("committed_at", Moment, nullable=False),
    Column("started_at", Moment, nullable=False),
    Column("updated_at", Moment, nullable=False),
    Column("finished_at", Moment),
    Column("state", Text, nullable=False),
    Column("shards", Integer, nullable=False),
    Column("finished_shards", JSON, nullable=False),
    Column("planned", BigInteger),
    Column("batches", Integer, nullable=False),  # calls that stored something
    Column("counts", JSON, nullable=False),
    Column("environment", JSON, nullable=False),
    Column("timed", Boolean),  # whether any result has a time; null until it is analysed
    Column("highest_case", Integer),  # of its results' case ids; null: not known
    Index("ix_runs_order", "stream_id", "committed_at", "started_at", "id"),
    Index("ix_runs_project", "project_id", "key"),
    Index("ix_runs_project_order", "project_id", "committed_at", "started_at", "id"),
    Index("ix_runs_revision", "project_id", "revision"),
    Index("ix_runs_state", "state"),
    sqlite_autoincrement=True,
)

# A run's results for one block of case ids: see `results/chunks.py`. Each call adds its own; finishing merges them.
chunks = Table(
    "chunks",
    metadata,
    Column("run_key", ForeignKey(runs.c.key, ondelete="CASCADE"), primary_key=True),
    Column("block", Integer, primary_key=True),
    Column("batch", Integer, primary_key=True),
    Column("numbers", LargeBinary, nullable=False),
    Column("labels", LargeBinary, nullable=False),
    Column("notes", LargeBinary, nullable=False),
)

# A few numbers for each of a run's results: all that the matrix and the analysis read. It may be in pieces.
snapshots = Table(
    "snapshots",
    metadata,
    Column("run_key", ForeignKey(runs.c.key, ondelete="CASCADE"), primary_key=True),
    Column("batch", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("project", Text),  # a name, since the project's first run may be still to come
    Column("created_at", Moment, nullable=False),
    Column("revoked_at", Moment),
    sqlite_autoincrement=True,
)

# What a browser holds in place of a token: a session's cookie, or a sign-in link that is good once.
tickets = Table(
    "tickets",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("token_id", ForeignKey(tokens.c.id, ondelete="CASCADE"), nullable=False),
    Column("expires_at", Moment, nullable=False),
)

# What changed together: all that one run is blamed for, or thanked for.
causes = Table(
    "causes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run_key", ForeignKey(runs.c.key, ondelete="CASCADE"), nullable=False, index=True),
    Column("last_good_key", ForeignKey(runs.c.key, ondelete="SET NULL"), index=True),
    Column("worse", Boolean, nullable=False),
    Column("shared", Text, nullable=False),  # what its cases have in common
    Column("ticket", Text),
    Column("announced", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    sqlite_autoincrement=True,
)

# A regression or an improvement in one series: see `opboard.analysis.changes`.
changes = Table(
    "changes",
    metadata,
    Column("key", Integer, primary_key=True),
    Column("cause_id", ForeignKey(causes.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("stream_id", Integer, nullable=False),  # that of its cause's run
    Column("case_id", Integer, index=True),  # null: the whole run
    Column("kind", Text, nullable=False),
    Column("run_key", Integer, nullable=False),  # the first that shows it; its cause's, or one close by
    Column("last_good_key", Integer),
    Column("found_key", Integer, nullable=False, index=True),  # the run whose analysis found it
    Column("closed_key", Integer),  # and the one whose analysis ended it
    Column("before_status", Text),
    Column("after_status", Text),
    Column("before_value", Double),
    Column("after_value", Double),
    Column("measure", Text),
    Column("size", Double, nullable=False),
    Column("state", Text, nullable=False),  # what the runs say
    Column("triage", Text),  # what people say
    Column("muted_until", Moment),
    Index("ix_changes_state", "stream_id", "state"),
    sqlite_autoincrement=True,
)

# A cause's changes that stand alike: see `regressions/tallies.py`.
tallies = Table(
    "tallies",
    metadata,
    Column("last_key", Integer, primary_key=True, autoincrement=False),  # the highest among them
    Column("cause_id", ForeignKey(causes.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("stream_id", Integer, nullable=False),
    Column("kind", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("triage", Text),
    Column("muted_until", Moment),
    Column("members", Integer, nullable=False),
    Index("ix_tallies_state", "stream_id", "state"),
)

triage_log = Table(
    "triage_log",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("cause_id", ForeignKey(causes.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("action", Text, nullable=False),
    Column("who", Text, nullable=False),
    Column("at", Moment, nullable=False),
    Column("reason", Text),
    Column("until", Moment),
    Column("ticket", Text),
    Column("regressions", Integer, nullable=False),  # how many it touched
)

webhooks = Table(
    "webhooks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project", Text, nullable=False),  # a name, as for tokens
    Column("url", Text, nullable=False),
    Column("format", Text, nullable=False),
    Column("secret", Text, nullable=False),  # signing needs it whole
    Column("board_url", Text, nullable=False),  # where its messages link to
    Column("created_by", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    sqlite_autoincrement=True,
)

# The outbox: written with the cause that it tells of, so that neither exists without the other.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("webhook_id", ForeignKey(webhooks.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("body", LargeBinary, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Moment, index=True),  # null: delivered, or given up
    Column("delivered_at", Moment),
    Column("error", Text),
    sqlite_autoincrement=True,
)

# One process on one device. Its id is new at each start.
agents = Table(
    "agents",
    metadata,
    Column("id", Text, primary_key=True),
    Column("project", Text, nullable=False, index=True),  # a name, as for tokens
    Column("info", JSON, nullable=False),
    Column("seen_at", Moment, nullable=False),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project", Text, nullable=False, index=True),
    Column("request", JSON, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("created_by", Text, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("ended_at", Moment),
    sqlite_autoincrement=True,
)

# One shard of one of a job's runs: see `fleet/shares.py`.
shares = Table(
    "shares",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", ForeignKey(jobs.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("backend", Text, nullable=False),
    Column("hardware", Text),
    Column("run_id", Text),
    Column("shard", Integer, nullable=False),
    Column("shards", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Column("pin", JSON(none_as_null=True)),
    Column("agent_id", Text),
    Column("agent_name", Text),
    Column("lease", Text),
    Column("losses", Integer, nullable=False),
    Column("failed_on", JSON, nullable=False),
    Column("error", JSON(none_as_null=True)),  # a string, which may hold any character
    Column("unmatched", Text),
    Column("unmatched_since", Moment),
)

schedules = Table(
    "schedules",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("project", Text, nullable=False),
    Column("cron", Text, nullable=False),
    Column("request", JSON, nullable=False),
    Column("created_by", Text, nullable=False),
    Column("due_at", Moment, nullable=False),
    Column("last_job_id", Integer),
    sqlite_autoincrement=True,
)
