"""When one certificate authority succeeds another."""

import base64

import pytest

from unstuck.formats.stored import NewerFormat
from webhook import authorities

START, DAY = 1_800_000_000, 86400


@pytest.mark.parametrize("later_lifetime", [360, 30, 3600])
def test_a_signer_is_valid_and_has_long_been_trusted(later_lifetime):
    known, signers = authorities.renewed([], START, 360 * DAY), set()
    for now in range(START, START + 800 * DAY, DAY):
        yesterday, known = known, authorities.renewed(known, now, later_lifetime * DAY)
        signer = authorities.signer(known, now)
        signers.add(signer)
        assert signer in yesterday and signer.expires > now + 7 * DAY
    assert len(signers) > 1


def test_the_secret_opens_again_and_a_newer_or_damaged_one_is_known():
    known = authorities.renewed(authorities.renewed([], START, 90 * DAY), START + 61 * DAY, 90 * DAY)
    data = authorities.to_secret(known)
    assert sorted(data) == ["ca.crt", "ca.key", "version"]
    assert len(known) == 2 and authorities.from_secret({"data": data}) == known
    assert authorities.from_secret({"data": data | {"ca.key": authorities.to_secret(known[::-1])["ca.key"]}}) == []
    with pytest.raises(NewerFormat):
        authorities.from_secret({"data": data | {"version": base64.b64encode(b"2").decode()}})
