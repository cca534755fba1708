import pytest

from app.kit.polling import PollCost


@pytest.mark.parametrize(
    ("polls_ms", "trivial_ms", "rest"),
    [
        ([], [], 0.5),
        ([30] * 9, [1, 30, 30, 30], 0.5),  # the database has moved far away
        ([1, 900, 900, 900, 900], [1], 0.5),
        ([11] * 5, [1], 2),
        ([900] * 5, [1], 5),
        ([*[900] * 5, 1], [1], 0.5),
    ],
)
def test_a_poll_rests_longer_only_while_it_stays_dearer_than_a_trivial_query(
    polls_ms, trivial_ms, rest
):
    cost = PollCost(trivial=None)
    cost.polls.extend(ms / 1000 for ms in polls_ms)
    cost.trivials.extend(ms / 1000 for ms in trivial_ms)
    assert cost.stretch(0.5) == pytest.approx(rest)
