"""Spark SQL for what the core works out for each row: a score's bin, a time's text and a cluster's bucket.

Spark may raise when an integer overflows, so the hash's arithmetic is done in parts that cannot.
"""

from streamf1._types import Array

_LIMB_BITS = 22
_LIMB = 2**_LIMB_BITS - 1
_LOW_HALF = 2**32 - 1


def bin_of(score: str, edges: Array) -> str:
    """How many of the sorted edges the score reaches, by binary search."""
    table = f"CAST(split('{','.join(map(repr, edges.tolist()))}', ',') AS ARRAY<DOUBLE>)"
    steps = ", ".join(str(2**power) for power in reversed(range(len(edges).bit_length())))
    reaches = f"IF(passed + step <= {len(edges)}, element_at({table}, passed + step) <= {score}, false)"
    return f"aggregate(array({steps}), 0, (passed, step) -> IF({reaches}, passed + step, passed))"


def time_as_text(time: str, has_zone: bool) -> str:
    """ISO text in UTC, without a fraction or a time of day that is zero, as `keys.as_id` writes it."""
    if has_zone:
        time = f"TIMESTAMP_NTZ '1970-01-01 00:00:00' + INTERVAL '0.000001' SECOND * unix_micros({time})"
    # Not date_format, which goes through the session's zone, and so moves a time that its clocks skip.
    text = f"replace(CAST({time} AS STRING), ' ', 'T')"
    return f"IF(contains({text}, '.'), rpad({text}, 26, '0'), replace({text}, 'T00:00:00'))"


def integer_in(text: str) -> str:
    """The integer that the text spells in the plainest way, or else null."""
    return f"IF(CAST(try_cast({text} AS BIGINT) AS STRING) = {text}, try_cast({text} AS BIGINT), NULL)"


def bucket_of_text(text: str) -> str:
    """The first six bits of its SHA-256."""
    return f"shiftright(CAST(conv(substring(sha2({text}, 256), 1, 2), 16, 10) AS BIGINT), 2)"


def steps_to_bucket(z: str) -> list[str]:
    """SplitMix64's first six bits. Each step replaces the column `z`; as one expression they would be huge."""
    return [
        _plus(z, 0x9E3779B97F4A7C15),
        f"{z} ^ shiftrightunsigned({z}, 30)",
        _times(z, 0xBF58476D1CE4E5B9),
        f"{z} ^ shiftrightunsigned({z}, 27)",
        f"shiftrightunsigned({_times(z, 0x94D049BB133111EB)}, 58)",
    ]


def _plus(z: str, constant: int) -> str:
    low = f"(({z} & {_LOW_HALF}L) + {constant & _LOW_HALF}L)"
    high = f"shiftrightunsigned({z}, 32) + {constant >> 32}L + shiftright({low}, 32)"
    return f"shiftleft({high}, 32) | ({low} & {_LOW_HALF}L)"


def _times(z: str, constant: int) -> str:
    """Long multiplication in three digits of 22 bits. Bits that are shifted out are lost, without an error."""
    ours = [f"(shiftrightunsigned({z}, {_LIMB_BITS * place}) & {_LIMB}L)" for place in range(3)]
    theirs = [constant >> (_LIMB_BITS * place) & _LIMB for place in range(3)]
    digits, carry = [], "0L"
    for place in range(3):
        total = " + ".join([carry, *(f"{ours[at]} * {theirs[place - at]}L" for at in range(place + 1))])
        digits.append(f"shiftleft(({total}) & {_LIMB}L, {_LIMB_BITS * place})")
        carry = f"shiftright({total}, {_LIMB_BITS})"
    return " | ".join(digits)
