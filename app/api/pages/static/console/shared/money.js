// Amounts: written, read and added up without ever passing through a fraction.

import { byId, h } from "./dom.js";
import { count } from "./format.js";

const EXPONENTS = JSON.parse(byId("exponents").textContent);

export const whole = (minorUnits) => BigInt(minorUnits.rawJSON ?? minorUnits);
export const amountOf = ({ amount, currency }) => money(amount, currency);
/** As an element that never breaks across lines. */
export const sum = (minorUnits, currency) => h("span.amount", money(minorUnits, currency));

export function money(minorUnits, currency) {
  const exponent = EXPONENTS[currency];
  if (exponent === undefined) return `${count(whole(minorUnits))} × ${currency} minor unit`;
  const decimals = { minimumFractionDigits: exponent, maximumFractionDigits: exponent };
  // Intl formats a string exactly. Dividing would lose a cent of a large amount.
  return new Intl.NumberFormat("en", { style: "currency", currency, ...decimals }).format(
    `${whole(minorUnits)}e-${exponent}`,
  );
}

/** "$20.00 and €46.00": a sum for each currency among the rows. */
export function totalOf(rows) {
  const totals = new Map();
  for (const { amount, currency } of rows) totals.set(currency, (totals.get(currency) ?? 0n) + whole(amount));
  return new Intl.ListFormat("en").format([...totals].map(([currency, total]) => money(total, currency)));
}

/** "19.99" for 1999 USD, as a person would type it. */
export function toDecimal(minorUnits, currency) {
  const exponent = EXPONENTS[currency] ?? 0;
  const decimals = { minimumFractionDigits: exponent, maximumFractionDigits: exponent };
  return new Intl.NumberFormat("en", { useGrouping: false, ...decimals }).format(`${whole(minorUnits)}e-${exponent}`);
}

/** The reverse, or null. A comma is refused, because it means different things in different places. */
export function fromDecimal(text, currency) {
  const exponent = EXPONENTS[currency] ?? 0;
  const [, units, fraction = ""] = /^(\d+)(?:\.(\d+))?$/.exec(text.trim()) ?? [];
  if (!units || fraction.length > exponent) return null;
  const minorUnits = Number(units + fraction.padEnd(exponent, "0"));
  return Number.isSafeInteger(minorUnits) ? minorUnits : null;
}
