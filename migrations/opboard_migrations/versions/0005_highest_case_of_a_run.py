"""The highest case id of each run, and a hint for PostgreSQL's planner"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("highest_case", sa.Integer()))
    if op.get_context().dialect.name == "postgresql":
        # Most streams are pull requests of a run or two. Taking that for usual, it would sort all of main's runs.
        op.execute("ALTER TABLE runs ALTER stream_id SET (n_distinct = 50)")
