"""Item text as the search index sees it."""

import io
import re

# Scripts written without spaces. Each character is indexed as a word and a query is a phrase of
# them, so that words of any length are found, also where they touch Latin text.
CJK = (
    "\u3005-\u3007\u3040-\u30ff\u3130-\u318f\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
_CJK_RUN = f"[{CJK}]+"
# A long text is worked on in pieces: one emoji makes each of its characters take four bytes.
_PIECE = 1 << 16
# In UTF-8 such characters begin with 0xE3 to 0xF0, which few others do.
_OTHER_BYTES = bytes(byte for byte in range(256) if not 0xE3 <= byte <= 0xF0)
_CJK_START = re.compile(rb"[\xe3-\xed]|\xef[\xa4-\xab\xbd\xbe]|\xf0[\xa0-\xbf]").search


def spaced(text: str) -> str:
    return re.sub(_CJK_RUN, lambda run: f" {' '.join(run[0])} ", text)


def respelled(text: str, encoded: bytes) -> bytes | None:
    """What to index in place of the text, if it will not do as it is."""
    if len(encoded) != len(text) and encoded.translate(None, _OTHER_BYTES) and _CJK_START(encoded):
        words = io.BytesIO()
        for start in range(0, len(text), _PIECE):
            words.write(spaced(text[start : start + _PIECE]).encode())
        return words.getvalue()
    return None
