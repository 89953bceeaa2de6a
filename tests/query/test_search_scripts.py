import unicodedata

import pytest
from builders import Pi


def marked(history, query, **options):
    hits = history.search(query, **options).hits
    return [hit.snippet[start:end] for hit in hits for start, end in hit.marks]


@pytest.mark.parametrize("substring", [False, True])
@pytest.mark.parametrize(("stored", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_composed_and_decomposed_text_match_each_other(stored, typed, substring, synced):
    words = ["계획서", "ダウンロード", "случай", "nghiệm", "δοκιμή", "கொடு"]
    text = unicodedata.normalize(stored, "é " * 300 + " / ".join(words))
    history = synced(Pi(1).turn(text, "Done"))
    for word in words:
        query = unicodedata.normalize(typed, word)
        assert marked(history, query, substring=substring) == [unicodedata.normalize(stored, word)]


def test_optional_marks_and_shapes_are_ignored(synced):
    spellings = {
        "مُدَرِّس": "مدرس",
        "أحمد": "احمد",
        "جمـــيل": "جميل",
        "סֵפֶר": "ספר",
        "Ὀδυσσεύς": "οδυσσευσ",
        "ёлка": "елка",
        "ﬁlter": "filter",
        "ﾃﾞｰﾀ": "データ",
        "Straße": "STRASSE",
        "Łódź": "lodz",
        "København": "kobenhavn",
        "Œuvre": "oeuvre",
        "\u0131l\u0131k": "ILIK",
        "đường": "duong",
        "کلید": "كليد",
        "۴۰۴": "404",
    }
    history = synced(Pi(1).turn(" ".join(spellings), " ".join(spellings.values()) + " ⚠️careful"))
    for written, plain in spellings.items():
        assert set(marked(history, plain)) == set(marked(history, written)) == {written, plain}
    assert marked(history, "careful") == ["careful"]


@pytest.mark.parametrize(
    ("word", "other"), [("दिन", "दान"), ("काम", "कम"), ("படம்", "பாடம்"), ("мой", "мои")]
)
def test_marks_that_make_another_word_count(word, other, synced):
    history = synced(Pi(1).turn(f"1 {word} 2", f"3 {other} 4"))
    assert [hit.snippet for hit in history.search(f'"{word}"').hits] == [f"1 {word} 2"]
    assert marked(history, f'"{other}"') == [other]


@pytest.mark.parametrize(
    ("before", "word", "after"),
    [
        ("ช่วยแก้", "ฐานข้อมูล", "ให้หน่อย"),
        ("ຂ້ອຍຮຽນ", "ພາສາ", "ລາວ"),
        ("ខ្ញុំរៀន", "ភាសា", "ខ្មែរ"),
        ("မြန်မာ", "စကား", "ပြောတယ်"),
        ("ངས་", "བོད་ཡིག", "་སྦྱོང་"),
    ],
)
def test_words_are_found_in_scripts_without_spaces(before, word, after, synced):
    history = synced(Pi(1).turn(before + word + after, after + before))
    assert marked(history, f'"{word}"') == marked(history, word, substring=True) == [word]


def test_persian_words_are_found_with_or_without_their_non_joiners(synced):
    parts = "کتاب", "خانه"
    apart, joined = "\u200c".join(parts), "".join(parts)
    history = synced(Pi(1).turn(f"1 {apart} 2", "Done"), Pi(2).turn(f"3 {joined} 4", "Done"))
    for query in (apart, joined):
        assert {hit.snippet for hit in history.search(query).hits} == {
            f"1 {apart} 2",
            f"3 {joined} 4",
        }
    assert marked(history, parts[0], exact=True) == [parts[0]]
