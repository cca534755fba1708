// Controls that narrow a list. Each keeps its value in the address.

import { addressWith } from "./address.js";
import { h } from "./dom.js";
import { ZONE } from "./format.js";

function onchange(control) {
  if (!control.checkValidity()) return; // a year is being typed
  const value = control.type === "checkbox" ? control.checked && "true" : control.value;
  location.hash = addressWith({ [control.name]: value, after: null });
}

const labelled = (label, name, control) => h("div.field", h("label", { for: `filter-${name}` }, label), control);
const common = (name) => ({ id: `filter-${name}`, name, onchange });

export const filters = (...controls) => h("div.filters", { role: "group", "aria-label": "Filters" }, controls);

/** `options` maps each value to its words. */
export function select(label, name, params, options) {
  const option = ([value, text]) => h("option", { value, selected: value === (params[name] ?? "") }, text);
  return labelled(label, name, h("select", common(name), Object.entries(options).map(option)));
}

export const text = (label, name, params) =>
  labelled(label, name, h("input", { ...common(name), value: params[name], maxlength: 255, autocapitalize: "off", spellcheck: "false" }));

export const tick = (label, name, params) =>
  h("label.tick", h("input", { ...common(name), type: "checkbox", checked: params[name] === "true" }), label);

export const days = (params) =>
  h(
    "div.days",
    [["From", "from"], ["To", "to"]].map(([label, name]) =>
      labelled(label, name, h("input", { ...common(name), type: "date", min: "1970-01-02", max: "9998-12-31", value: params[name] })),
    ),
  );

/**
 * The days of a list, and which of a row's dates they go by. `dates` has the words for each, such
 * as "created" and "ended". Its first is the one that a reader would assume.
 */
export const daysBy = (dates, params) => [
  select(`Days in ${ZONE}, by`, "date", { date: dateOf(dates, params) }, dates),
  days(params),
  params.from > params.to && h("p.bad", { role: "alert" }, "The first day is after the last."),
];

/** The API's filters for those days, both included. */
export function period(dates, params) {
  const [date, { from, to }] = [dateOf(dates, params), params];
  const prefix = date === "created" ? "" : `${date}_`;
  return { [`${prefix}since`]: from && midnight(from, 0), [`${prefix}until`]: to && midnight(to, 1) };
}

const dateOf = (dates, { date }) => (Object.hasOwn(dates, date) ? date : Object.keys(dates)[0]);

function midnight(day, daysLater) {
  const date = new Date(`${day}T00:00`);
  date.setDate(date.getDate() + daysLater);
  date.setHours(0); // the day itself may have begun at 01:00, with a clock change
  return date.toJSON() ?? day; // the API says what is wrong with it
}
