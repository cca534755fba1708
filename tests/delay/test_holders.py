import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.delay.heap import Heap
from app.delay.wheel import TICK_MS, Wheel

IDS = st.sampled_from("abcdefgh")
SPANS = st.integers(0, 300) | st.integers(0, 100_000)  # up to two turns of the top wheel
STEPS = st.tuples(st.just("put"), IDS, SPANS | st.integers(-50, 0)) | st.tuples(
    st.sampled_from(["remove", "wait", "wait"]), IDS, SPANS
)


@pytest.mark.parametrize(("make", "tick"), [(Heap, 1), (Wheel, TICK_MS)])
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(steps=st.lists(STEPS, max_size=25))
def test_a_timer_fires_once_never_early_and_within_a_tick(make, tick, steps):
    holder, model, now = make(), {}, 1_800_000_000_003
    holder.advance(now)
    for step, id_, ms in steps:
        if step == "put":
            holder.put(id_, now + ms)
            model[id_] = now + ms
        elif step == "remove":
            holder.remove(id_)
            model.pop(id_, None)
        else:
            now += ms
        while (wait := holder.advance(now)) <= 0:
            assert model.pop(holder.pop()) <= now
        assert len(holder) == len(model)
        assert all(now + wait < due_at + tick for due_at in model.values())


def test_a_heap_gives_timers_with_one_due_time_in_the_order_that_they_came():
    heap = Heap()
    for id_ in "cadb":
        heap.put(id_, 5)
    heap.put("e", 4)

    assert [heap.pop() for _ in range(5)] == list("ecadb")
