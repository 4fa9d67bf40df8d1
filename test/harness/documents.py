"""Seeded JSON documents, spelt in every way that the grammar allows, and damage to do to them."""

import json
from random import Random

KEYS = ["a", "b", "c", "ab", "", "é", 'q"\\', "a long key of more than sixteen bytes"]
CHARACTERS = 'abcxyz 019/"\\\b\f\n\r\t\x01\x7f{}[]:,éß€\u2028😀'
SPLINTERS = [
    *(bytes([byte]) for byte in b'{}[]":,\\ \n0-.eEu\x00\x1f\x80\xc3\xff'),
    *(b"null", b"true", b"\\u0000", b"\\ud83d", b"\\u", b"1e999", b"\xef\xbb\xbf", b"[[[[", b'""'),
]

# Zero if the table t takes a message, else the length of its rejection. Any other class of error
# escapes, and so does invalid text in an error or a row.
OUTCOME = """
CREATE FUNCTION outcome(m bytea) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    detail text;
    hint text;
BEGIN
    PERFORM convert_from(textsend(d::text), 'UTF8') FROM event_ingest.decode(NULL::t, m) d;
    RETURN 0;
EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
    ASSERT SQLERRM LIKE 'cannot read % of topic table "t"', SQLERRM;
    RETURN length(convert_from(textsend(SQLERRM || detail || hint), 'UTF8'));
END $$
"""


def digits(random: Random, most: int) -> str:
    return "".join(random.choices("0123456789009", k=random.randint(1, most)))


def number(random: Random) -> str:
    text = random.choice(["", "-"]) + str(int(digits(random, random.choice([2, 10, 22]))))
    if random.random() < 0.5:
        text += "." + digits(random, random.choice([2, 8, 22]))
    if random.random() < 0.3:
        text += random.choice(["e", "E", "e+", "e-"]) + digits(random, 2)
    return text


def quote(random: Random, text: str) -> str:
    """`text` as a JSON string, with some characters escaped that need not be."""

    def spell(character: str) -> str:
        if random.random() < 0.05:
            units = character.encode("utf-16-be").hex(" ", 2).split()
            return "".join("\\u" + random.choice([unit, unit.upper()]) for unit in units)
        return json.dumps(character, ensure_ascii=False)[1:-1]

    return '"' + "".join(map(spell, text)) + '"'


def string(random: Random) -> str:
    alphabet = random.choice([CHARACTERS, CHARACTERS[:11]])
    return quote(random, "".join(random.choices(alphabet, k=random.randrange(30))))


def _spaced(random: Random, text: str) -> str:
    before, after = random.choices(["", " ", "\r\n\t"], [8, 1, 1], k=2)
    return before + text + after


def value(random: Random, depth: int = 3) -> str:
    kind = random.randrange(8 if depth > 0 else 5)
    if kind < 2:
        return number(random)
    if kind < 4:
        return string(random)
    if kind == 4:
        return random.choice(["true", "false", "null"])
    if kind == 5:
        elements = (_spaced(random, value(random, depth - 1)) for _ in range(random.randrange(4)))
        return "[" + ",".join(elements) + "]"
    return document(random, depth - 1)


def document(random: Random, depth: int = 3) -> str:
    """An object, whose keys may repeat."""
    pairs = (
        _spaced(random, quote(random, key)) + ":" + _spaced(random, value(random, depth))
        for key in random.choices(KEYS, k=random.randrange(7))
    )
    return "{" + ",".join(pairs) + "}"


def damage(random: Random, message: bytes) -> bytes:
    """The message after one to three cuts, insertions, overwrites or repetitions."""
    for _ in range(random.choice([1, 1, 2, 3])):
        at = random.randrange(len(message) + 1)
        head, tail = message[:at], message[at:]
        message = random.choice(
            [
                head,
                head + tail[random.randint(1, 8) :],
                head + random.choice(SPLINTERS) + tail,
                head + random.choice(SPLINTERS) + tail[1:],
                head + random.randbytes(1) + tail[1:],
                head + digits(random, 3).encode() + tail[1:],
                head + tail[: random.randint(1, 20)] + tail,
            ]
        )
    return message
