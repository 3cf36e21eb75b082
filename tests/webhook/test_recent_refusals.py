"""Which requests get the refusal of an earlier one."""

import asyncio

import pytest

from unstuck.changes.deciding.decision import Cause, Decision, Verdict
from webhook.recent_refusals import RecentRefusals


def answers(*bursts, refuses=True):
    """A burst is a time and the keys of requests that come at once. Gives the look that each answer is from."""
    now, looks = 0, iter(range(1, 99))
    recent = RecentRefusals(lambda: now)

    async def look():
        number = next(looks)
        await asyncio.sleep(0)
        causes = [Cause("spec", "no", "FieldValueForbidden")] if refuses else []
        return Decision(Verdict.REFUSE if refuses else Verdict.ALLOW, message=str(number), causes=causes)

    async def ask():
        nonlocal now
        for burst in bursts:
            now, keys = burst
            got.append("".join(one.message for one in await asyncio.gather(*(recent.or_else(k, look) for k in keys))))

    got = []
    asyncio.run(ask())
    return got


@pytest.mark.parametrize(
    ("bursts", "looks"),
    [
        ([(0, "a"), (1.9, "a"), (2, "a")], ["1", "1", "2"]),
        ([(0, "ab"), (1, "ba")], ["12", "21"]),
        ([(0, "aaa")], ["111"]),
        ([(0, "a"), (3, "aaa"), (3, "a")], ["1", "211", "2"]),
        ([(0, "a"), (4, "aaa")], ["1", "222"]),
    ],
    ids=["for-two-seconds", "by-key", "at-once", "while-one-looks-again", "not-an-old-one"],
)
def test_a_refusal_is_given_again(bursts, looks):
    assert answers(*bursts) == looks


def test_any_other_answer_is_for_its_own_request():
    assert answers((0, "aa"), (0, "a"), refuses=False) == ["12", "3"]
