"""Trees, and tokens that are limited to some."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("trees", sa.Text))
    op.create_table(
        "trees",
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("owner_id", sa.Integer, nullable=False),
        sa.Column("public", sa.Boolean, nullable=False),
        sa.Column("removed", sa.Boolean, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_trees"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], name="fk_trees_owner_id"),
    )
    op.create_table(
        "tree_revisions",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("checksum", sa.String(71), nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("author", sa.Text),
        sa.Column("origin", sa.LargeBinary),
        sa.Column("was_public", sa.Boolean, nullable=False),
        sa.Column("content", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tree_revisions"),
        sa.UniqueConstraint("name", "number", name="uq_tree_revisions_name_number"),
    )
    op.create_table(
        "tree_pins",
        sa.Column("tree_revision_id", sa.Integer, nullable=False),
        sa.Column("revision_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("tree_revision_id", "revision_id", name="pk_tree_pins"),
        sa.ForeignKeyConstraint(["tree_revision_id"], ["tree_revisions.id"], name="fk_tree_pins_tree_revision_id"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_tree_pins_revision_id"),
    )
    op.create_index("ix_tree_pins_revision_id", "tree_pins", ["revision_id"])
