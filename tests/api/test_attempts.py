from tests.support.calls import cancel, create, listed, ok, overdue, problem, read, report, unique


def attempt(client, order, reference):
    body = {"provider": "bank", "reference": reference}
    return client.post(f"/v1/orders/{order['id']}/attempts", json=body)


def attempts(client, order):
    return listed(client, f"/v1/orders/{order['id']}/attempts")


def close(client, order, attempt_id):
    return client.post(f"/v1/orders/{order['id']}/attempts/{attempt_id}/close")


def test_an_attempt_is_registered_once_and_for_one_order(client):
    order, reference = create(client), unique()
    first = ok(attempt(client, order, reference), 201)
    assert (first["status"], first["order_id"]) == ("open", order["id"])
    assert ok(attempt(client, order, reference)) == first
    assert attempts(client, order) == [first]
    problem(attempt(client, create(client), reference), 409, "attempt_conflict")


def sale(client, order_id, reference, **more):
    checkout = {"provider": "bank", "reference": reference}
    body = {"id": order_id, "amount": 1000, "currency": "USD", "attempt": checkout, **more}
    return client.post("/v1/orders", json=body)


def test_a_create_registers_its_attempt_once_and_a_repeat_may_bring_another(client):
    order_id, first, second = unique(), unique(), unique()
    order = ok(sale(client, order_id, first), 201)
    [stored] = attempts(client, order)
    assert (stored["reference"], stored["status"]) == (first, "open")
    assert stored["created_at"] == order["created_at"]
    ok(sale(client, order_id, first))
    assert ok(attempt(client, order, first)) == stored
    ok(sale(client, order_id, second))
    assert [each["reference"] for each in attempts(client, order)] == [first, second]
    ok(report(client, order, reference=first), 201)
    assert attempts(client, order)[0]["status"] == "paid"


def test_a_create_that_is_refused_stores_neither_its_order_nor_its_attempt(client):
    owner, other, taken, free = unique(), unique(), unique(), unique()
    ok(sale(client, owner, taken), 201)
    assert owner in problem(sale(client, other, taken), 409, "attempt_conflict")["detail"]
    problem(sale(client, other, free, expires_at="2020-01-01T00:00:00Z"), 422, "invalid_request")
    problem(sale(client, owner, free, amount=1), 409, "order_exists")
    problem(client.get(f"/v1/orders/{other}"), 404, "order_not_found")
    ok(sale(client, other, free), 201)


def test_no_attempt_starts_on_an_order_that_is_over(unattended):
    problem(attempt(unattended, overdue(unattended), unique()), 409, "deadline_passed")
    order = ok(cancel(unattended, create(unattended)))
    problem(attempt(unattended, order, unique()), 409, "order_closed")
    problem(attempt(unattended, {"id": unique()}, unique()), 404, "order_not_found")
    problem(unattended.get(f"/v1/orders/{unique()}/attempts"), 404, "order_not_found")


def test_closing_an_attempt_cancels_nothing_and_is_safe_to_repeat(client):
    order = create(client)
    attempt_id = ok(attempt(client, order, unique()), 201)["id"]
    problem(close(client, create(client), attempt_id), 404, "attempt_not_found")
    closed = ok(close(client, order, attempt_id))
    assert (closed["status"], read(client, order)["status"]) == ("closed", "pending")
    assert ok(close(client, order, attempt_id)) == closed


def test_a_payment_under_an_attempts_reference_pays_that_attempt(client):
    order, reference = create(client), unique()
    attempt_id = ok(attempt(client, order, reference), 201)["id"]
    ok(report(client, order, reference=reference), 201)
    assert ok(close(client, order, attempt_id))["status"] == "paid"


def test_open_attempts_are_limited(client):
    order = create(client)
    opened = [ok(attempt(client, order, unique()), 201) for _ in range(20)]
    problem(attempt(client, order, unique()), 409, "too_many_attempts")
    ok(close(client, order, opened[0]["id"]))
    ok(attempt(client, order, unique()), 201)


def test_a_known_providers_name_is_the_same_in_any_case(client):
    order, reference = create(client), unique()
    first = ok(report(client, order, provider="Stripe", reference=reference), 201)
    assert ok(report(client, order, provider="stripe", reference=reference)) == first
