"""Skills, revisions, file contents, served folders, users and tokens."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "blobs",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_blobs"),
    )
    op.create_table(
        "skills",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_skills"),
        sa.UniqueConstraint("name", name="uq_skills_name"),
    )
    op.create_table(
        "revisions",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("skill_id", sa.Integer, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("checksum", sa.String(71), nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("frontmatter", sa.Text, nullable=False),
        sa.Column("traits", sa.Text, nullable=False),
        sa.Column("findings", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("served_publicly", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_revisions"),
        sa.ForeignKeyConstraint(["skill_id"], ["skills.id"], name="fk_revisions_skill_id"),
        sa.UniqueConstraint("skill_id", "number", name="uq_revisions_skill_id_number"),
    )
    op.create_table(
        "revision_files",
        sa.Column("revision_id", sa.Integer, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("executable", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("revision_id", "path", name="pk_revision_files"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_revision_files_revision_id"),
        sa.ForeignKeyConstraint(["digest"], ["blobs.digest"], name="fk_revision_files_digest"),
    )
    op.create_table(
        "folder_states",
        sa.Column("path", sa.LargeBinary, nullable=False),
        sa.Column("fingerprint", sa.Text),
        sa.Column("name", sa.String(64)),
        sa.Column("checksum", sa.String(71)),
        sa.Column("revision_id", sa.Integer),
        sa.Column("findings", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("path", name="pk_folder_states"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_folder_states_revision_id"),
    )
    op.create_table(
        "revision_origins",
        sa.Column("revision_id", sa.Integer, nullable=False),
        sa.Column("path", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("revision_id", "path", name="pk_revision_origins"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_revision_origins_revision_id"),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.String(16), nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("scopes", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_tokens_user_id"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
        sa.UniqueConstraint("user_id", "name", name="uq_tokens_user_id_name"),
    )
