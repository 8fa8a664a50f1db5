"""${message}"""

# A migration must work with the code that is already running, and leave every stored result readable.
# Remove a column in two releases: its uses first. On SQLite, never rebuild a table that others refer to
# (as `batch_alter_table` does): dropping it would delete their rows.

import sqlalchemy as sa
from alembic import op

revision = ${repr(up_revision)}
down_revision = ${repr(down_revision)}


def upgrade() -> None:
    ${upgrades if upgrades else "pass"}
