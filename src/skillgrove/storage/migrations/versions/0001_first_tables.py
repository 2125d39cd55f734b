"""The first schema."""

import secrets

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "audit_events",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("actor", sa.Text),
        sa.Column("token_id", sa.Integer),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("target", sa.Text, nullable=False),
        sa.Column("details", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_audit_events"),
    )
    op.create_index("ix_audit_events_actor", "audit_events", ["actor"])
    op.create_index("ix_audit_events_target", "audit_events", ["target"])
    op.create_table(
        "blobs",
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("content", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("digest", name="pk_blobs"),
    )
    store = op.create_table(
        "store",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.Column("rules_generation", sa.BigInteger, nullable=False),
        sa.Column("signing_key", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_store"),
    )
    op.create_table(
        "users",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.String(16), nullable=False),
        sa.Column("disabled", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_users"),
        sa.UniqueConstraint("name", name="uq_users_name"),
    )
    op.create_table(
        "waivers",
        sa.Column("id", sa.String(16), nullable=False),
        sa.Column("code", sa.Text, nullable=False),
        sa.Column("file", sa.Text, nullable=False),
        sa.Column("digest", sa.String(71), nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_waivers"),
    )
    op.create_table(
        "skills",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("owner_id", sa.Integer),
        sa.Column("public", sa.Boolean, nullable=False),
        sa.Column("generation", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_skills"),
        sa.ForeignKeyConstraint(["owner_id"], ["users.id"], name="fk_skills_owner_id"),
        sa.UniqueConstraint("name", name="uq_skills_name"),
    )
    op.create_index("ix_skills_generation", "skills", ["generation"])
    op.create_table(
        "tokens",
        sa.Column("id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.Column("parent_id", sa.Integer),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("scopes", sa.Text, nullable=False),
        sa.Column("created_at", sa.BigInteger, nullable=False),
        sa.Column("expires_at", sa.BigInteger),
        sa.Column("revoked_at", sa.BigInteger),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.ForeignKeyConstraint(["parent_id"], ["tokens.id"], name="fk_tokens_parent_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_tokens_user_id"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_table(
        "co_owners",
        sa.Column("skill_id", sa.Integer, nullable=False),
        sa.Column("user_id", sa.Integer, nullable=False),
        sa.PrimaryKeyConstraint("skill_id", "user_id", name="pk_co_owners"),
        sa.ForeignKeyConstraint(["skill_id"], ["skills.id"], name="fk_co_owners_skill_id"),
        sa.ForeignKeyConstraint(["user_id"], ["users.id"], name="fk_co_owners_user_id"),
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
        sa.Column("author", sa.Text),
        sa.Column("source", sa.Text),
        sa.Column("yanked", sa.Text),
        sa.Column("quarantined", sa.Text),
        sa.Column("purged", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_revisions"),
        sa.ForeignKeyConstraint(["skill_id"], ["skills.id"], name="fk_revisions_skill_id"),
        sa.UniqueConstraint("skill_id", "number", name="uq_revisions_skill_id_number"),
    )
    op.create_table(
        "folder_states",
        sa.Column("path", sa.LargeBinary, nullable=False),
        sa.Column("real_path", sa.LargeBinary, nullable=False),
        sa.Column("fingerprint", sa.Text),
        sa.Column("name", sa.String(64)),
        sa.Column("checksum", sa.String(71)),
        sa.Column("revision_id", sa.Integer),
        sa.Column("findings", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("path", name="pk_folder_states"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_folder_states_revision_id"),
    )
    op.create_table(
        "revision_files",
        sa.Column("revision_id", sa.Integer, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("executable", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("revision_id", "path", name="pk_revision_files"),
        sa.ForeignKeyConstraint(["digest"], ["blobs.digest"], name="fk_revision_files_digest"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_revision_files_revision_id"),
    )
    op.create_index("ix_revision_files_digest", "revision_files", ["digest"])
    op.create_table(
        "revision_origins",
        sa.Column("revision_id", sa.Integer, nullable=False),
        sa.Column("path", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("revision_id", "path", name="pk_revision_origins"),
        sa.ForeignKeyConstraint(["revision_id"], ["revisions.id"], name="fk_revision_origins_revision_id"),
    )
    op.bulk_insert(store, [{"id": 1, "generation": 0, "rules_generation": 0, "signing_key": secrets.token_bytes(32)}])
