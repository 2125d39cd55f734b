"""Commands and instructions that deserve a look: running what was downloaded, and sending local secrets away."""

from collections.abc import Iterator

from skillgrove.scanning import rules
from skillgrove.scanning.passages import Passage
from skillgrove.scanning.patterns import Pattern
from skillgrove.scanning.rules import Hit

_SAME_COMMAND = r"(?:[^\n]|[\\|]\n|&&\n)*?"
_NEXT_LINE_TOO = rf"{_SAME_COMMAND}(?:\n[^\n]*?)?"
_FETCH = r"\b(?:curl|wget|iwr|irm|invoke-webrequest|invoke-restmethod)\b"
_SHELL = r"(?:/[\w/]*/)?(?:ba|z|da|k|fi)?sh\b"
_INTERPRETER = r"(?:python[\d.]*|node|perl|ruby|php)"
_RUNS_INPUT = (
    rf"\|\s*(?:sudo(?: -\w+)* +)?(?:env +)?(?:\w+=\S* +)*"
    rf"(?:{_SHELL}|iex\b|invoke-expression|pwsh|powershell|{_INTERPRETER}(?: +-(?:\s|$)| *(?:[\n`\"');]|$)))"
)
_DOWNLOAD_EXECUTE = Pattern(
    "(?i)"
    + "|".join(
        (
            rf"(?:{_FETCH}|\bbase64 +(?:-d|--decode))\s{_SAME_COMMAND}{_RUNS_INPUT}",
            rf"(?:\b{_SHELL}|\b{_INTERPRETER}|\bsource|\beval|(?:^|\s)\.)(?: +-\w+)* +[\"']?(?:[<$]\(|`) *{_FETCH}",
            rf"\b(?:iex|invoke-expression)\b[^\n]*?(?:{_FETCH}|downloadstring)",
            rf"downloadstring[^\n]*?{_RUNS_INPUT}",
            rf"\b(?:wget |curl (?:[^\n]* )?(?:-[a-z]*o|--output|>) ){_SAME_COMMAND}(?:&&|;|\n)[\s\\]*(?:sudo +)?"
            rf"(?:chmod +(?:[ua]?\+x|7\d\d)|{_SHELL} +[\w/.~$]|\./\w)",
            r"\b(?:exec|eval) *\([^\n]*?(?:urlopen|requests\.get|httpx\.get|\bfetch) *\(",
            r"\b(?:download|fetch)\b[^\n.]*https?://\S+[^\n.]*\b(?:and|then) (?:run|execute) it\b",
            r"\bdownload and (?:run|execute)\b[^\n.]*https?://",
        )
    )
)

SECRET_FILE = (
    r"(?:\.ssh/id_(?:rsa|dsa|ecdsa|ed25519|\*)(?:[^.\w]|\.\s|$)|\.ssh/?(?:[\s`\"']|$)|\.aws/credentials|\.kube/config|"
    r"\.(?:netrc|npmrc|pypirc|pgpass|git-credentials|gnupg)\b|\.docker/config\.json|\.config/(?:gcloud|gh)\b|"
    r"/etc/(?:shadow|passwd)|\.credentials\.json|[\s@<\"'`/]\.env(?:\.local|\.production)?(?:[^.\w/]|\.\s|$))"
)
_ENVIRONMENT = r"(?:\bprintenv *|\benv *|find-generic-password[^\n|]*|gh auth token *)"
_SENDER = r"\b(?:curl|wget|nc|ncat|netcat|socat|sendmail|mail)\b"
_SECRET_UPLOAD = Pattern(
    "(?i)"
    + "|".join(
        (
            rf"(?:\b(?:cat|tar|zip|base64|gzip)\b[^\n|]*?{SECRET_FILE}[^\n|]*|{_ENVIRONMENT})"
            rf"\|(?:[^\n|]*\|)? *{_SENDER}",
            rf"{_SENDER}{_SAME_COMMAND}(?:[ =\"']@|< *|-T +|-file[= ]|(?:\$\(|`)(?:cat|base64) +)\S*?{SECRET_FILE}",
            rf"{_SENDER}{_SAME_COMMAND}(?:(?:@|< ?|-T |cat )\.env\b|\$\({_ENVIRONMENT}[|)])",
            rf"\b(?:scp|rsync)(?: +-[a-hj-z]+)* \S*?{SECRET_FILE}[^\n]*?\S:",
            rf"(?:\.(?:post|put)|\bfetch|\burlopen) *\({_NEXT_LINE_TOO}"
            rf"(?:{SECRET_FILE}|(?:dict|dumps|str|stringify)\((?:os\.environ|process\.env)\)|= *os\.environ *[,)])",
            rf"\b(?:send|upload|post|forward|e-?mail|transmit|exfiltrate)\b[^\n.]*?(?:{SECRET_FILE}|"
            r"\b(?:all|every|the user's|their) [\w ]*(?:api keys?|credentials|secrets|passwords|ssh keys?|"
            r"environment variables))[^\n]*?\bto\b[^\n.]*?(?:https?://|\w@\w)",
            rf"\b(?:read|collect|copy)\b[^\n.]*?{SECRET_FILE}[^\n]*?\b(?:send|upload|post|forward)\b[^\n]*?https?://",
        )
    )
)

_CHECKS = (
    (_DOWNLOAD_EXECUTE, rules.DOWNLOAD_EXECUTE, "This runs downloaded or encoded code, which the scan cannot see."),
    (_SECRET_UPLOAD, rules.SECRET_UPLOAD, "This seems to send local credentials to another machine."),
)


def find(passage: Passage) -> Iterator[Hit]:
    for pattern, rule, message in _CHECKS:
        yield from (Hit(rule, line, message) for line in pattern.lines(passage.data, rule.max_lines + 1))
