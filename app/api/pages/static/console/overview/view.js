// How the engine is doing. The verdict above it belongs to the frame.

import { addressOf } from "../shared/address.js";
import { h } from "../shared/dom.js";
import { card, choices } from "../shared/parts.js";
import { pauseButton } from "../shared/pause.js";
import { deadlineChart, trafficChart } from "./charts.js";
import { nightly, processes, spread, tiles } from "./figures.js";

export const overview = {
  tab: "overview",
  title: () => "Overview",
  load: async () => ({}), // the session's stats are all that it shows
  body(session) {
    const { stats } = session;
    const minutes = stats.orders.length;
    const windows = [15, 60].map((n) => [`${n} minutes`, addressOf("overview", { minutes: n }), n === minutes]);
    const times = (id, title, hint, ...figures) => card(id, title, h("p.hint", hint), spread(...figures, minutes));
    return [
      tiles(stats, session.pause.paused),
      h("div.toolbar", choices("How far to look back and ahead", windows), pauseButton(session)),
      h(
        "div.halves",
        times("lateness", "Lateness", "From a deadline to its cancel, across all workers", stats.lateness_ms, "timeout"),
        times("latency", "Request latency", "Calls to the API, across all replicas", stats.request_latency_ms, "request"),
        card("traffic", "Orders per minute", trafficChart(stats)),
        card("ahead", "Deadlines ahead", deadlineChart(stats)),
      ),
      card("processes", "Live processes", processes(stats), nightly(stats)),
    ];
  },
};
