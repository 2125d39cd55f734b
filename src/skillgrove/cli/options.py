"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from skillgrove.limits import Limits, PackageLimits

_LIMITS = Parameter(name="*", group=Group("Limits", sort_key=1))

Json = Annotated[bool, Parameter(help="Print JSON.")]
DataDir = Annotated[Path | None, Parameter(help="Where the store is kept. By default each set of folders has its own.")]
Url = Annotated[str | None, Parameter(help="The server. By default, the one last started on this machine.")]
Token = Annotated[str | None, Parameter(help="By default, the one saved on this machine for that server.")]
ServerLimits = Annotated[Limits | None, _LIMITS]
ReadingLimits = Annotated[PackageLimits | None, _LIMITS]
