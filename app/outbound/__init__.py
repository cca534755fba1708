"""The one runner for calls that wait in SQL: closes, confirms, webhooks and topics.

Each kind of call is a `Queue` with a `Table` of its own. The `Runner` leases the rows that are
due, and gives them to the `Party` that they are for: a provider, the shop or a receiver. A party
makes its calls beside every other's, at its `Pace` and behind its `Circuit`, and has the queue
store the results.
"""
