import pytest

from app.kit.polling import PollCost


@pytest.mark.parametrize(
    ("polls_ms", "rest"),
    [
        ([], 0.5),
        ([30] * 9, 0.5),  # a database that is far away
        ([1, 900, 900, 900, 900], 0.5),
        ([1, *[11] * 5], 2),
        ([1, *[900] * 5], 5),
        ([1, *[900] * 5, 1], 0.5),
    ],
)
def test_a_poll_rests_longer_only_while_it_stays_dearer_than_it_was(polls_ms, rest):
    cost = PollCost()
    for ms in polls_ms:
        cost.note(ms / 1000)
    assert cost.stretch(0.5) == pytest.approx(rest)
