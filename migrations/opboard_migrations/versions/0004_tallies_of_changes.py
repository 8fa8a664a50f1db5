"""Tallies of changes, and indexes that keep reads from growing with history"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "tallies",
        sa.Column("last_key", sa.Integer(), autoincrement=False),
        sa.Column("cause_id", sa.Integer(), nullable=False, index=True),
        sa.Column("stream_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("triage", sa.Text()),
        sa.Column("muted_until", sa.DateTime()),
        sa.Column("members", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("last_key", name="pk_tallies"),
        sa.ForeignKeyConstraint(["cause_id"], ["causes.id"], name="fk_tallies_cause_id", ondelete="CASCADE"),
    )
    op.create_index("ix_tallies_state", "tallies", ["stream_id", "state"])
    alike = "cause_id, stream_id, kind, state, triage, muted_until"
    op.execute(f"INSERT INTO tallies SELECT max(key), {alike}, count(*) FROM changes GROUP BY {alike}")
    op.create_index("ix_changes_case_id", "changes", ["case_id"])
    op.create_index("ix_runs_project_order", "runs", ["project_id", "committed_at", "started_at", "id"])
