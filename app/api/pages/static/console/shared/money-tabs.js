// The three lists under Money.

import { count } from "./format.js";
import { choices } from "./parts.js";

export function moneyTabs({ stats }, here) {
  const counted = (name, number) => (number ? `${name} (${count(number)})` : name);
  const lists = { refunds: counted("Refunds", stats.refunds_due), unmatched: counted("Unmatched", stats.payments_unmatched), payments: "Payments" };
  return choices("Lists of money", Object.entries(lists).map(([view, name]) => [name, `#${view}`, view === here]));
}
