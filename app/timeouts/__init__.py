"""An overdue order's way, from its deadline to its end. Read the files in this order.

consumer, sweeper    find it: by its timer, or in SQL if the timer is lost
expiry               ends it in one statement if there is nobody to ask, and otherwise claims it
claim                gives it a row in `timeouts`, and queues a call for each party to ask
closes, confirms     make those calls, through app/outbound, and take the answers
finish               ends it in one statement if the first answers were `closed` and `unpaid`
states               the rule for every other case: does it wait, and for what?
steps, waits         apply that rule to its rows, inside the ledger's transaction
release              a person ends the wait
"""
