"""A counter for changes to accounts, the console's sessions, and room for a long audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("store", sa.Column("accounts_generation", sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "sessions",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("token_id", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_sessions"),
        sa.ForeignKeyConstraint(["token_id"], ["tokens.id"], name="fk_sessions_token_id"),
    )
    if op.get_bind().dialect.name == "postgresql":  # SQLite's integers are 64 bits already.
        op.alter_column("audit_events", "id", type_=sa.BigInteger)
        op.execute("ALTER SEQUENCE audit_events_id_seq AS bigint")
