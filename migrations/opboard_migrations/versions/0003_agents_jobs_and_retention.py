"""Agents, jobs, schedules and retention"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("projects", sa.Column("retention_days", sa.Integer()))
    op.create_table(
        "agents",
        sa.Column("id", sa.Text()),
        sa.Column("project", sa.Text(), nullable=False, index=True),
        sa.Column("info", sa.JSON(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_agents"),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Integer()),
        sa.Column("project", sa.Text(), nullable=False, index=True),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False, index=True),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("ended_at", sa.DateTime()),
        sa.PrimaryKeyConstraint("id", name="pk_jobs"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "shares",
        sa.Column("id", sa.Integer()),
        sa.Column("job_id", sa.Integer(), nullable=False, index=True),
        sa.Column("backend", sa.Text(), nullable=False),
        sa.Column("hardware", sa.Text()),
        sa.Column("run_id", sa.Text()),
        sa.Column("shard", sa.Integer(), nullable=False),
        sa.Column("shards", sa.Integer(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("pin", sa.JSON()),
        sa.Column("agent_id", sa.Text()),
        sa.Column("agent_name", sa.Text()),
        sa.Column("lease", sa.Text()),
        sa.Column("losses", sa.Integer(), nullable=False),
        sa.Column("failed_on", sa.JSON(), nullable=False),
        sa.Column("error", sa.JSON()),
        sa.Column("unmatched", sa.Text()),
        sa.Column("unmatched_since", sa.DateTime()),
        sa.PrimaryKeyConstraint("id", name="pk_shares"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_shares_job_id", ondelete="CASCADE"),
    )
    op.create_table(
        "schedules",
        sa.Column("id", sa.Integer()),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("cron", sa.Text(), nullable=False),
        sa.Column("request", sa.JSON(), nullable=False),
        sa.Column("created_by", sa.Text(), nullable=False),
        sa.Column("due_at", sa.DateTime(), nullable=False),
        sa.Column("last_job_id", sa.Integer()),
        sa.PrimaryKeyConstraint("id", name="pk_schedules"),
        sqlite_autoincrement=True,
    )
