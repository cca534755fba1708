# promtool test rules warnings.yml
rule_files: [../rules.yml]
evaluation_interval: 5s

tests:
  - name: paused alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="paused", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="paused", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockPaused, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockPaused, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockPaused
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Timeouts are paused, so unpaid orders keep their stock.
              runbook: docs/runbook.md#orderclockpaused

  - name: orders_held alerts if it lasts, and a blip or a payment on its way does not
    interval: 5s
    input_series:
      - series: orderclock_warning{code="orders_held", instance="a"}
        values: 1 1 0 1x7 0x12
      - series: orderclock_warning{code="orders_held", instance="b"}
        values: 0x23
      - series: orderclock_orders_held{held_by="payment_processing", instance="a"}
        values: 4x23
    alert_rule_test:
      - {alertname: OrderclockOrdersHeld, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockOrdersHeld, eval_time: 55s, exp_alerts: []}
      - {alertname: OrderclockOrdersHeld, eval_time: 115s, exp_alerts: []}
      - alertname: OrderclockOrdersHeld
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Orders are held with no answer on whether they were paid, and keep their stock.
              runbook: docs/runbook.md#orderclockordersheld

  - name: confirm_failing alerts if it lasts, and a blip does not
    interval: 5s
    input_series:
      - series: orderclock_warning{code="confirm_failing", instance="a"}
        values: 1 1 0 1x7 0
      - series: orderclock_warning{code="confirm_failing", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockConfirmFailing, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockConfirmFailing, eval_time: 55s, exp_alerts: []}
      - alertname: OrderclockConfirmFailing
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The confirm hook is failing, so orders are held past their deadline.
              runbook: docs/runbook.md#orderclockconfirmfailing

  - name: receiver_down alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="receiver_down", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="receiver_down", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockReceiverDown, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockReceiverDown, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockReceiverDown
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A receiver is taking no events.
              runbook: docs/runbook.md#orderclockreceiverdown

  - name: cancelled_unverified alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="cancelled_unverified", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="cancelled_unverified", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockCancelledUnverified, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockCancelledUnverified, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockCancelledUnverified
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Orders that may have been paid timed out in the last 24 hours.
              runbook: docs/runbook.md#orderclockcancelledunverified

  - name: old_worker alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="old_worker", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="old_worker", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockOldWorker, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockOldWorker, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockOldWorker
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A worker of an older release is running, and can't end an order that may have to be held.
              runbook: docs/runbook.md#orderclockoldworker

  - name: topic_unread alerts if it lasts, and a blip does not
    interval: 5s
    input_series:
      - series: orderclock_warning{code="topic_unread", instance="a"}
        values: 1 1 0 1x7 0
      - series: orderclock_warning{code="topic_unread", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockTopicUnread, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockTopicUnread, eval_time: 55s, exp_alerts: []}
      - alertname: OrderclockTopicUnread
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Nobody is reading the orders topic.
              runbook: docs/runbook.md#orderclocktopicunread

  - name: clock_stepped alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="clock_stepped", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="clock_stepped", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockClockStepped, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockClockStepped, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockClockStepped
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The database's clock has jumped in the last hour.
              runbook: docs/runbook.md#orderclockclockstepped

  - name: disk_full alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="disk_full", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="disk_full", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockDiskFull, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockDiskFull, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockDiskFull
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The database's disk is full.
              runbook: docs/runbook.md#orderclockdiskfull

  - name: workers that cannot report on a full disk are not called missing
    interval: 5s
    input_series:
      - series: orderclock_workers_live
        values: 0x11
      - series: orderclock_warning{code="disk_full"}
        values: 1x11
    alert_rule_test:
      - {alertname: OrderclockNoWorkers, eval_time: 55s, exp_alerts: []}

  - name: provider_failing alerts if it lasts, and a blip does not
    interval: 5s
    input_series:
      - series: orderclock_warning{code="provider_failing", instance="a"}
        values: 1 1 0 1x7 0
      - series: orderclock_warning{code="provider_failing", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockProviderFailing, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockProviderFailing, eval_time: 55s, exp_alerts: []}
      - alertname: OrderclockProviderFailing
        eval_time: 45s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Calls to a payment provider are failing or far behind, so its orders are held.
              runbook: docs/runbook.md#orderclockproviderfailing

  - name: callbacks_refused alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="callbacks_refused", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="callbacks_refused", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockCallbacksRefused, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockCallbacksRefused, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockCallbacksRefused
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Callbacks from a payment provider were refused in the last 15 minutes.
              runbook: docs/runbook.md#orderclockcallbacksrefused

  - name: payments_unmatched alerts at once, even from one replica, and then clears
    interval: 5s
    input_series:
      - series: orderclock_warning{code="payments_unmatched", instance="a"}
        values: 0 0 1 0
      - series: orderclock_warning{code="payments_unmatched", instance="b"}
        values: 0x11
    alert_rule_test:
      - {alertname: OrderclockPaymentsUnmatched, eval_time: 5s, exp_alerts: []}
      - {alertname: OrderclockPaymentsUnmatched, eval_time: 15s, exp_alerts: []}
      - alertname: OrderclockPaymentsUnmatched
        eval_time: 10s
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A provider has taken money that belongs to no known order.
              runbook: docs/runbook.md#orderclockpaymentsunmatched

  - name: refunds_failed alerts for as long as it is given
    interval: 1m
    input_series:
      - series: orderclock_warning{code="refunds_failed"}
        values: 0 1 0
    alert_rule_test:
      - {alertname: OrderclockRefundsFailed, eval_time: 30s, exp_alerts: []}
      - {alertname: OrderclockRefundsFailed, eval_time: 2m, exp_alerts: []}
      - alertname: OrderclockRefundsFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A refund has failed, and is due again.
              runbook: docs/runbook.md#orderclockrefundsfailed

  - name: refunds_stuck alerts for as long as it is given
    interval: 1m
    input_series:
      - series: orderclock_warning{code="refunds_stuck"}
        values: 0 1 0
    alert_rule_test:
      - {alertname: OrderclockRefundsStuck, eval_time: 30s, exp_alerts: []}
      - {alertname: OrderclockRefundsStuck, eval_time: 2m, exp_alerts: []}
      - alertname: OrderclockRefundsStuck
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Refunds that were sent are not getting through.
              runbook: docs/runbook.md#orderclockrefundsstuck

  - name: standby_missing alerts for as long as any one replica gives it
    interval: 1m
    input_series:
      - series: orderclock_warning{code="standby_missing", instance="a"}
        values: 0 1 0
      - series: orderclock_warning{code="standby_missing", instance="b"}
        values: 0 0 0
    alert_rule_test:
      - {alertname: OrderclockStandbyMissing, eval_time: 30s, exp_alerts: []}
      - {alertname: OrderclockStandbyMissing, eval_time: 2m, exp_alerts: []}
      - alertname: OrderclockStandbyMissing
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Commits wait for PostgreSQL's synchronous standby.
              runbook: docs/runbook.md#orderclockstandbymissing

  - name: data_lost alerts for as long as any one replica gives it
    interval: 1m
    input_series:
      - series: orderclock_warning{code="data_lost", instance="a"}
        values: 0 1 0
      - series: orderclock_warning{code="data_lost", instance="b"}
        values: 0 0 0
    alert_rule_test:
      - {alertname: OrderclockDataLost, eval_time: 30s, exp_alerts: []}
      - {alertname: OrderclockDataLost, eval_time: 2m, exp_alerts: []}
      - alertname: OrderclockDataLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The database has lost writes that it had acknowledged.
              runbook: docs/runbook.md#orderclockdatalost
