"""The rule for an overdue order, as a table."""

import pytest

from app.timeouts.states import TimeOut, Times, Word, next_state

DUE, GRACE_ENDS, LIMIT = 100, 200, 300
NO_LIMIT, WITH_LIMIT = Times(DUE, GRACE_ENDS, None), Times(DUE, GRACE_ENDS, LIMIT)
FOR_EVER = 10**12
CLEAN, UNVERIFIED = TimeOut(False, False), TimeOut(True, False)


@pytest.mark.parametrize(
    ("said", "asked_at", "state", "with_a_limit"),
    [
        (None, 0, "attempts", "attempts"),
        ("not_begun", DUE, CLEAN, CLEAN),
        ("not_begun", DUE - 1, "attempts", "attempts"),
        ("processing", FOR_EVER, "payment_processing", "payment_processing"),
        ("open", GRACE_ENDS - 1, "attempts", "attempts"),
        ("open", GRACE_ENDS, UNVERIFIED, UNVERIFIED),
        ("nobody", GRACE_ENDS - 1, "attempts", "attempts"),
        ("nobody", GRACE_ENDS, UNVERIFIED, UNVERIFIED),
        ("none", LIMIT - 1, "attempts", "attempts"),
        ("none", LIMIT, "attempts", TimeOut(True, False, "limit")),
        ("none", FOR_EVER, "attempts", TimeOut(True, False, "limit")),
    ],
)
def test_what_a_provider_says(said, asked_at, state, with_a_limit):
    assert next_state([Word(said, asked_at)], None, NO_LIMIT) == state
    assert next_state([Word(said, asked_at)], None, WITH_LIMIT) == with_a_limit


@pytest.mark.parametrize(
    ("said", "asked_at", "state", "with_a_limit"),
    [
        (None, 0, "confirm_hook", "confirm_hook"),
        ("unpaid", DUE, CLEAN, CLEAN),
        ("unpaid", DUE - 1, "confirm_hook", "confirm_hook"),
        ("wait", LIMIT - 1, "confirm_hook", "confirm_hook"),
        *(
            (said, FOR_EVER, "confirm_hook", TimeOut(False, True, "limit"))
            for said in ("wait", "unusable", "none")
        ),
    ],
)
def test_what_the_shop_says(said, asked_at, state, with_a_limit):
    assert next_state([], Word(said, asked_at), NO_LIMIT) == state
    assert next_state([], Word(said, asked_at), WITH_LIMIT) == with_a_limit


@pytest.mark.parametrize(
    ("checkouts", "shop", "state"),
    [
        ([], None, CLEAN),
        (["not_begun", None], "unpaid", "attempts"),
        (["none", "processing"], "unpaid", "payment_processing"),
        (["open", "not_begun"], None, UNVERIFIED),
        (["open"], "unpaid", UNVERIFIED),
        (["none"], "unpaid", TimeOut(True, False, "limit")),
    ],
)
def test_every_party_must_let_it_go(checkouts, shop, state):
    words = [Word(said, LIMIT) for said in checkouts]
    assert next_state(words, shop and Word(shop, LIMIT), WITH_LIMIT) == state


@pytest.mark.parametrize(
    ("checkouts", "shop", "flags"),
    [
        (["processing"], None, (True, False)),
        (["none"], Word(), (True, True)),
        (["not_begun"], Word("wait", DUE), (False, True)),
        ([], None, (False, False)),
    ],
)
def test_a_release_ends_any_wait_and_flags_whoever_had_not_answered(checkouts, shop, flags):
    words = [Word(said, DUE) for said in checkouts]
    assert next_state(words, shop, NO_LIMIT, is_released=True) == TimeOut(*flags, "release")
