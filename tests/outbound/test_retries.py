from app.events.webhooks.sending import RETRIES
from app.outbound.calls import Failure, plan_retry

HOUR = 3_600_000


def test_retries_follow_their_schedule_with_jitter_and_repeat_its_last_pause():
    pauses = [plan_retry(RETRIES, tries).pause for tries in range(1, 100)]
    assert 1000 <= pauses[0] <= 1250
    assert pauses[:12] == sorted(pauses[:12])
    assert all(HOUR <= pause <= 1.25 * HOUR for pause in pauses[12:])
    assert len(set(pauses[12:])) > 1


def test_only_a_wait_that_an_outage_caused_is_cut_short_by_its_end():
    own = plan_retry(RETRIES, 10, Failure("HTTP 400"))
    assert own.least == own.pause
    assert plan_retry(RETRIES, 10, Failure("HTTP 503", is_its_own=False)).least == 1000
    asked = Failure("HTTP 503", retry_after=HOUR, is_its_own=False)
    assert plan_retry(RETRIES, 1, asked).least == HOUR
