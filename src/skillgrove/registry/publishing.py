"""Pushing a revision, and what a skill's maintainers may do to it afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from skillgrove.access import audit, policy
from skillgrove.access.authentication import writing
from skillgrove.access.people import require_user
from skillgrove.access.policy import Actor
from skillgrove.api import Status
from skillgrove.errors import SkillgroveError
from skillgrove.limits import PackageLimits
from skillgrove.packages.archives import read_archive
from skillgrove.packages.document import Naming
from skillgrove.packages.findings import Finding, PackageRefusedError
from skillgrove.packages.names import require_name
from skillgrove.packages.package import Package
from skillgrove.packages.unpacking import Allowance
from skillgrove.registry.references import References
from skillgrove.registry.rules import BLOCKED
from skillgrove.registry.skills import Registry, require_record
from skillgrove.sources.checking import checked
from skillgrove.storage import history, ownership, revisions
from skillgrove.storage.database import Database
from skillgrove.storage.history import Record
from skillgrove.storage.ownership import Ownership
from skillgrove.storage.revisions import Source

__all__ = ["Publisher", "Push", "Receipt", "Source"]


@dataclass(frozen=True, slots=True)
class Push:
    name: str
    archive: bytes
    public: bool | None = None
    """None leaves the visibility as it is, and a new skill private."""
    source: Source | None = None
    replace: bool = False
    """Whether an import may take over a skill that came from somewhere else."""


@dataclass(frozen=True, slots=True)
class Receipt:
    number: int
    checksum: str
    created: bool
    status: Status
    public: bool
    findings: Sequence[Finding]


class Publisher:
    """Each operation is one transaction with its audit event, and is being served when it returns."""

    def __init__(self, database: Database, registry: Registry, references: References, limits: PackageLimits) -> None:
        self._references = references
        self._database = database
        self._registry = registry
        self._limits = limits

    def admit(self, actor: Actor, name: str) -> int:
        """Refuse, before an upload is read, whoever may not push it. Returns the most bytes that it may have."""
        with self._database.read() as connection:
            self._authorise(connection, actor, name)
        return Allowance.for_package(self._limits).size

    def push(self, actor: Actor, push: Push) -> Receipt:
        self.admit(actor, push.name)
        self._registry.catch_up()
        reading = read_archive(push.archive, Naming(chosen=push.name), self._limits)
        reading = checked(reading, self._registry.rules.waived)
        try:
            if reading.package is None:
                raise PackageRefusedError(reading.findings)
            with writing(self._database, actor, "publish") as (connection, actor):
                receipt = self._store(connection, actor, push, reading.package, reading.findings)
        except PackageRefusedError as refusal:
            codes = sorted({finding.code for finding in refusal.findings if finding.severity == "error"})
            with writing(self._database, actor, "publish") as (connection, actor):
                audit.record(connection, actor, "skill.refuse", push.name, codes=codes)
            raise
        self._registry.catch_up()
        assert reading.document
        return replace(receipt, findings=(*receipt.findings, *self._references.warnings(reading.document)))

    def yank(self, actor: Actor, name: str, number: int, reason: str | None) -> Record:
        """Take a revision out of "newest"; with a reason of None, put it back."""
        with writing(self._database, actor, "publish") as (connection, actor):
            self._maintained(connection, actor, name)
            record = require_record(_pushed_records(connection, name), name, number)
            history.retire(connection, [record.id], "yanked", reason)
            action = "skill.unyank" if reason is None else "skill.yank"
            audit.record(connection, actor, action, name, version=number, reason=reason)
            ownership.touch(connection, name)
            record = require_record(_pushed_records(connection, name), name, number)
        self._registry.catch_up()
        return record

    def set_access(
        self, actor: Actor, name: str, public: bool | None, owner: str | None, add: list[str], remove: list[str]
    ) -> Ownership:
        """Change a skill's visibility, its owner or its co-owners."""
        with writing(self._database, actor, "publish") as (connection, actor):
            before = self._maintained(connection, actor, name)
            if owner or add or remove:
                policy.require_owner(actor, name, before)
            owner = require_user(connection, owner).name if owner else before.owner
            added, removed = ({require_user(connection, user).name for user in users} for users in (add, remove))
            if owner in removed:
                raise SkillgroveError("invalid_request", f"{owner} is the owner.", "Name another owner first.")
            co_owners = tuple(sorted({*before.co_owners, *added} - removed - {owner}))
            after = Ownership(owner, co_owners, before.public if public is None else public)
            _change_access(connection, actor, name, before, after)
        self._registry.catch_up()
        return after

    def _authorise(self, connection: Connection, actor: Actor, name: str) -> Ownership | None:
        policy.require_scope(actor, "publish")
        if self._registry.is_from_folder(require_name(name)):
            message = f"The skill {name!r} comes from a folder that the server is serving."
            raise SkillgroveError("folder_owned", message, "Edit that folder, or publish under another name.")
        if owned := ownership.load(connection, name):
            policy.require_maintainer(actor, name, owned)
        return owned

    def _maintained(self, connection: Connection, actor: Actor, name: str) -> Ownership:
        """Refuses unless the skill has been pushed and the actor is one of its maintainers."""
        if owned := self._authorise(connection, actor, name):
            return owned
        raise SkillgroveError("not_found", f"No skill named {name!r} has been pushed.", "`skillgrove list` shows them.")

    def _store(
        self, connection: Connection, actor: Actor, push: Push, package: Package, findings: Sequence[Finding]
    ) -> Receipt:
        # Asked again, since someone else may have taken the name while the package was being scanned.
        before = self._authorise(connection, actor, push.name)
        author, checksum = policy.require_scope(actor, "publish").user.name, package.manifest.checksum
        records = history.bearing_on_push(connection, push.name, checksum)
        if any(record.blocked and record.checksum == checksum for record in records):
            raise PackageRefusedError([BLOCKED, *findings])
        pushed = [record for record in records if record.author]
        current = next((record for record in pushed if record.status == "active"), None)
        # Repeating a push must not undo a yank, so the last revision counts as well as the current one.
        same = next((record for record in (current, *pushed[:1]) if record and record.checksum == checksum), None)
        if same:
            number = same.number
        else:
            if push.source and pushed and not push.replace:
                _require_same_source(push.name, push.source, pushed[0].source)
            [revision] = revisions.add(connection, [(package, findings)], author, push.source)
            number = revision.number
            details = {"version": number, "checksum": checksum, "source": push.source}
            audit.record(connection, actor, "skill.publish", push.name, **details)
            ownership.touch(connection, push.name)
        owned = before or Ownership(author, (), public=False)
        if before is None:
            ownership.save(connection, push.name, owned)
        after = owned if push.public is None else replace(owned, public=push.public)
        _change_access(connection, actor, push.name, owned, after)
        return Receipt(number, checksum, same is None, same.status if same else "active", after.public, findings)


def _pushed_records(connection: Connection, name: str) -> list[Record]:
    return [record for record in history.load(connection, [name])[name] if record.author]


def _change_access(connection: Connection, actor: Actor, name: str, before: Ownership, after: Ownership) -> None:
    if after != before:
        ownership.save(connection, name, after)
        ownership.touch(connection, name)
        details = {"public": after.public, "owner": after.owner, "co_owners": after.co_owners}
        audit.record(connection, actor, "skill.access", name, **details)


def _require_same_source(name: str, new: Source, old: Source | None) -> None:
    """Two collections often use one name for different skills, and an import must not put one over the other."""
    if old and old.location == new.location:
        return
    origin = f"imported from {old.location}" if old else "pushed by hand"
    hint = "Import with --prefix to keep both, or with --replace to make this its next revision."
    raise SkillgroveError("name_conflict", f"A different skill named {name!r} is already here, {origin}.", hint)
