"""Regressions, their causes and triage, and webhooks"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("timed", sa.Boolean()))
    op.create_table(
        "causes",
        sa.Column("id", sa.Integer()),
        sa.Column("run_key", sa.Integer(), nullable=False, index=True),
        sa.Column("last_good_key", sa.Integer(), index=True),
        sa.Column("worse", sa.Boolean(), nullable=False),
        sa.Column("shared", sa.Text(), nullable=False),
        sa.Column("ticket", sa.Text()),
        sa.Column("announced", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_causes"),
        sa.ForeignKeyConstraint(["run_key"], ["runs.key"], name="fk_causes_run_key", ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["last_good_key"], ["runs.key"], name="fk_causes_last_good_key", ondelete="SET NULL"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "changes",
        sa.Column("key", sa.Integer()),
        sa.Column("cause_id", sa.Integer(), nullable=False, index=True),
        sa.Column("stream_id", sa.Integer(), nullable=False),
        sa.Column("case_id", sa.Integer()),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("run_key", sa.Integer(), nullable=False),
        sa.Column("last_good_key", sa.Integer()),
        sa.Column("found_key", sa.Integer(), nullable=False, index=True),
        sa.Column("closed_key", sa.Integer()),
        sa.Column("before_status", sa.Text()),
        sa.Column("after_status", sa.Text()),
        sa.Column("before_value", sa.Double()),
        sa.Column("after_value", sa.Double()),
        sa.Column("measure", sa.Text()),
        sa.Column("size", sa.Double(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("triage", sa.Text()),
        sa.Column("muted_until", sa.DateTime()),
        sa.PrimaryKeyConstraint("key", name="pk_changes"),
        sa.ForeignKeyConstraint(["cause_id"], ["causes.id"], name="fk_changes_cause_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_changes_state", "changes", ["stream_id", "state"])
    op.create_table(
        "triage_log",
        sa.Column("id", sa.Integer()),
        sa.Column("cause_id", sa.Integer(), nullable=False, index=True),
        sa.Column("action", sa.Text(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.Column("until", sa.DateTime()),
        sa.Column("ticket", sa.Text()),
        sa.Column("regressions", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_triage_log"),
        sa.ForeignKeyConstraint(["cause_id"], ["causes.id"], name="fk_triage_log_cause_id", ondelete="CASCADE"),
    )
    op.create_table(
        "webhooks",
        sa.Column("id", sa.Integer()),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("url", sa.Text(), nullable=False),
        sa.Column("format", sa.Text(), nullable=False),
        sa.Column("secret", sa.Text(), nullable=False),
        sa.Column("board_url", sa.Text(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_webhooks"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.Integer()),
        sa.Column("webhook_id", sa.Integer(), nullable=False, index=True),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.DateTime(), index=True),
        sa.Column("delivered_at", sa.DateTime()),
        sa.Column("error", sa.Text()),
        sa.PrimaryKeyConstraint("id", name="pk_deliveries"),
        sa.ForeignKeyConstraint(["webhook_id"], ["webhooks.id"], name="fk_deliveries_webhook_id", ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
