"""Who each user is at a sign-on provider."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "identities",
        sa.Column("user_id", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("issuer", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("vouched_until", sa.BigInteger, nullable=False),
        sa.Column("stated_at", sa.BigInteger, nullable=False),
        sa.Column("may_call", sa.Boolean, nullable=False),
        sa.Column("role_mapped", sa.Boolean, nullable=False),
        sa.Column("call_mapped", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("user_id", name="pk_identities"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_identities_user_id"),
        sa.UniqueConstraint("issuer", "subject", name="uq_identities_issuer_subject"),
    )
    op.create_index("ix_tokens_user_id", "tokens", ["user_id"])
