"""An order's records, rules and SQL. app/timeouts decides about those that are overdue."""
