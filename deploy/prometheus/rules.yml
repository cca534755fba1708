# Thresholds are those of the dashboard's warnings, in app/monitoring/warnings.py.
# Every API reports the same facts from SQL, so `max` and `min` make one alert of them
# for each installation.
groups:
  - name: orderclock-orders
    rules:
      # The wait lets the sweeper, or another worker, take over from one that died.
      - alert: OrderclockMissedDeadline
        expr: max by (installation) (orderclock_orders_overdue) > 0
        for: 10s
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} orders are overdue, and their stock is still held."
          runbook: docs/runbook.md#orderclockmisseddeadline

      # On a full disk, workers run but cannot say so.
      - alert: OrderclockNoWorkers
        expr: max by (installation) (orderclock_workers_live) == 0 unless max by (installation) (orderclock_warning{code="disk_full"}) == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: No worker is running, so no order will time out.
          runbook: docs/runbook.md#orderclocknoworkers

      - alert: OrderclockOrdersFailing
        expr: max by (installation) (orderclock_orders_failing) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} orders are failing to end."
          runbook: docs/runbook.md#orderclockordersfailing

      - alert: OrderclockTimersLost
        expr: sum by (installation) (increase(orderclock_orders_rescued_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Timers were lost, and the sweeper ended their orders late.
          runbook: docs/runbook.md#orderclocktimerslost

      - alert: OrderclockNightlyFailed
        expr: min by (installation, task) (orderclock_nightly_ok) == 0
        labels: {severity: critical}
        annotations:
          summary: The nightly {{ $labels.task }} found a problem.
          runbook: docs/runbook.md#orderclocknightlyfailed

      - alert: OrderclockNightlyMissed
        expr: min by (installation, task) (orderclock_nightly_age_seconds) > 26 * 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The nightly {{ $labels.task }} has not run for over 26 hours.
          runbook: docs/runbook.md#orderclocknightlymissed

      - alert: OrderclockWebhooksStuck
        expr: max by (installation) (orderclock_oldest_undelivered_event_age_seconds) > 5 * 60
        labels: {severity: warning}
        annotations:
          summary: An event has been undelivered for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#orderclockwebhooksstuck

      - alert: OrderclockWebhooksFailed
        expr: max by (installation) (orderclock_webhook_queue_depth{status="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} webhooks are out of retries."
          runbook: docs/runbook.md#orderclockwebhooksfailed

      - alert: OrderclockRefundsFailed
        expr: max by (installation) (orderclock_warning{code="refunds_failed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: A refund has failed, and is due again.
          runbook: docs/runbook.md#orderclockrefundsfailed

      - alert: OrderclockRefundsStuck
        expr: max by (installation) (orderclock_warning{code="refunds_stuck"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Refunds that were sent are not getting through.
          runbook: docs/runbook.md#orderclockrefundsstuck

      - alert: OrderclockRefundsAgeing
        expr: max by (installation) (orderclock_oldest_unsettled_refund_age_seconds) > 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: A buyer has been owed a refund for {{ $value | humanizeDuration }}.
          runbook: docs/runbook.md#orderclockrefundsageing

  - name: orderclock-system
    rules:
      # An API that can't read the database leaves out what it can't know, and the rules above go
      # quiet. This one and the next speak for them.
      - alert: OrderclockDatabaseAway
        expr: orderclock_database_up == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't reach the database."
          runbook: docs/runbook.md#orderclockdatabaseaway

      - alert: OrderclockMetricsAbsent
        expr: absent(orderclock_database_up)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No API is being scraped, so a missed deadline would raise no alert.
          runbook: docs/runbook.md#orderclockmetricsabsent

      # Each worker has one sweeper. A worker that discovery never finds has no `up` to be zero.
      - alert: OrderclockWorkersUnscraped
        expr: >-
          max by (installation) (orderclock_workers_live)
          > (
            count by (installation) (orderclock_loop_last_pass_timestamp_seconds{loop="sweeper"})
            or 0 * max by (installation) (orderclock_workers_live)
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Some live workers are not being scraped, so their alerts can't fire.
          runbook: docs/runbook.md#orderclockworkersunscraped

      - alert: OrderclockProcessDown
        expr: up{job=~"orderclock.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
          runbook: docs/runbook.md#orderclockprocessdown

      - alert: OrderclockRedisAway
        expr: min by (installation) (orderclock_timer_up) == 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Redis is away or full. Orders still end, by the sweeper, a little later.
          runbook: docs/runbook.md#orderclockredisaway

      # From the scrape's time, not the present, so that a process that is gone is not stalled.
      - alert: OrderclockLoopStalled
        expr: >-
          timestamp(orderclock_loop_last_pass_timestamp_seconds)
          - orderclock_loop_last_pass_timestamp_seconds > 30
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.loop }} loop of {{ $labels.instance }} has stalled.
          runbook: docs/runbook.md#orderclockloopstalled

  # /v1/stats and `orderclock doctor` give the cause of each of these.
  - name: orderclock-warnings
    rules:
      - alert: OrderclockPaused
        expr: max by (installation) (orderclock_warning{code="paused"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Timeouts are paused, so unpaid orders keep their stock.
          runbook: docs/runbook.md#orderclockpaused

      # The warning has already waited out the grace, and leaves out payments that are on their way.
      - alert: OrderclockOrdersHeld
        expr: max by (installation) (orderclock_warning{code="orders_held"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Orders are held with no answer on whether they were paid, and keep their stock.
          runbook: docs/runbook.md#orderclockordersheld

      - alert: OrderclockConfirmFailing
        expr: max by (installation) (orderclock_warning{code="confirm_failing"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The confirm hook is failing, so orders are held past their deadline.
          runbook: docs/runbook.md#orderclockconfirmfailing

      - alert: OrderclockReceiverDown
        expr: max by (installation) (orderclock_warning{code="receiver_down"}) == 1
        labels: {severity: warning}
        annotations:
          summary: A receiver is taking no events.
          runbook: docs/runbook.md#orderclockreceiverdown

      - alert: OrderclockProviderFailing
        expr: max by (installation) (orderclock_warning{code="provider_failing"}) == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: Calls to a payment provider are failing or far behind, so its orders are held.
          runbook: docs/runbook.md#orderclockproviderfailing

      - alert: OrderclockCallbacksRefused
        expr: max by (installation) (orderclock_warning{code="callbacks_refused"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Callbacks from a payment provider were refused in the last 15 minutes.
          runbook: docs/runbook.md#orderclockcallbacksrefused

      - alert: OrderclockPaymentsUnmatched
        expr: max by (installation) (orderclock_warning{code="payments_unmatched"}) == 1
        labels: {severity: warning}
        annotations:
          summary: A provider has taken money that belongs to no known order.
          runbook: docs/runbook.md#orderclockpaymentsunmatched

      - alert: OrderclockCancelledUnverified
        expr: max by (installation) (orderclock_warning{code="cancelled_unverified"}) == 1
        labels: {severity: warning}
        annotations:
          summary: Orders that may have been paid timed out in the last 24 hours.
          runbook: docs/runbook.md#orderclockcancelledunverified

      - alert: OrderclockOldWorker
        expr: max by (installation) (orderclock_warning{code="old_worker"}) == 1
        labels: {severity: critical}
        annotations:
          summary: A worker of an older release is running, and can't end an order that may have to be held.
          runbook: docs/runbook.md#orderclockoldworker

      - alert: OrderclockTopicUnread
        expr: max by (installation) (orderclock_warning{code="topic_unread"}) == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Nobody is reading the orders topic.
          runbook: docs/runbook.md#orderclocktopicunread

      - alert: OrderclockClockStepped
        expr: max by (installation) (orderclock_warning{code="clock_stepped"}) == 1
        labels: {severity: warning}
        annotations:
          summary: The database's clock has jumped in the last hour.
          runbook: docs/runbook.md#orderclockclockstepped

      - alert: OrderclockStandbyMissing
        expr: max by (installation) (orderclock_warning{code="standby_missing"}) == 1
        labels: {severity: critical}
        annotations:
          summary: Commits wait for PostgreSQL's synchronous standby.
          runbook: docs/runbook.md#orderclockstandbymissing

      - alert: OrderclockDataLost
        expr: max by (installation) (orderclock_warning{code="data_lost"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The database has lost writes that it had acknowledged.
          runbook: docs/runbook.md#orderclockdatalost

      - alert: OrderclockDiskFull
        expr: max by (installation) (orderclock_warning{code="disk_full"}) == 1
        labels: {severity: critical}
        annotations:
          summary: The database's disk is full.
          runbook: docs/runbook.md#orderclockdiskfull
