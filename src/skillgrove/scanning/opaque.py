"""Files that the scan cannot read as text. They are told by their content: a name can say anything."""

import re

_KINDS = (
    ("a program", rb"\x7fELF|MZ|\xca\xfe\xba\xbe|[\xce\xcf]\xfa\xed\xfe|\xfe\xed\xfa|\0asm|.[\x0a-\x0f]\r\n|dex\n"),
    ("an archive or a zipped document", rb"PK[\x03\x05]|\x1f\x8b|BZh|\xfd7zXZ|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd"),
    ("an archive", rb"!<arch>|.{257}ustar"),
    ("a PDF document", rb"%PDF-"),
    ("a Python pickle", rb"\x80[\x02-\x05]"),
)
# Images, fonts, sound and video hold nothing to run, and skills ship them by the dozen.
_MEDIA = re.compile(
    rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....(?:WEBP|WAVE|AVI )|BM....\0\0\0\0|II\*\0|MM\0\*|\0\0[\x01\x02]\0|"
    rb"icns|....ftyp|wOF[F2]|OTTO|ttcf|(?:\0\x01\0\0|true)\0|.{34}LP|ID3|\xff[\xf2\xf3\xfb]|OggS|fLaC|"
    rb"\x1a\x45\xdf\xa3",
    re.DOTALL,
)


def kind_of(content: bytes, *, binary: bool) -> str | None:
    """What to call the file, if it is opaque."""
    if not binary and not content.startswith(b"%PDF-"):
        return None
    if _MEDIA.match(content):
        # Zip is read from its end, so an archive can hide behind a picture.
        return "an archive behind a media file" if b"PK\x05\x06\0\0\0\0" in content[-(1 << 16) - 22 :] else None
    return next((kind for kind, magic in _KINDS if re.match(magic, content, re.DOTALL)), "binary data")
