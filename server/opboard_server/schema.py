"""The tables. A change here needs a migration in `opboard_migrations`; a test holds the two together."""

from datetime import UTC, datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    DateTime,
    Dialect,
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
    Index("ix_runs_order", "stream_id", "committed_at", "started_at", "id"),
    Index("ix_runs_project", "project_id", "key"),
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
