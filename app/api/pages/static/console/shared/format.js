// Numbers and times as people write them. Times are in the browser's zone.

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const UNITS = [[86_400_000, "day"], [3_600_000, "hour"], [60_000, "minute"]];

export const count = (number) => number.toLocaleString("en");
export const many = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A measured time, as a number and its unit. */
export function measure(ms) {
  const [value, unit] = ms < 999.5 ? [ms, "ms"] : [ms / 1000, "s"];
  return [value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 }), unit];
}

/** A rough length of time. */
export function span(ms) {
  const [size, unit] = UNITS.find(([size]) => ms >= 2 * size) ?? [1000, "second"];
  return many(Math.floor(Math.max(ms, 0) / size), unit);
}

/** An exact length of time, such as "1 h 30 min". */
export function duration(seconds) {
  const parts = [[seconds / 86_400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "min"], [seconds % 60, "s"]];
  return parts.filter(([size]) => size >= 1).map(([size, unit]) => `${Math.floor(size)}\u00a0${unit}`).join("\u00a0") || "0";
}

export const between = (earlier, later) => Date.parse(later) - Date.parse(earlier);

const writer = (options) => {
  const format = new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options });
  return (time) => format.format(new Date(time));
};
const MINUTE = { hour: "2-digit", minute: "2-digit" };
const SECOND = { ...MINUTE, second: "2-digit" };
const DAY = { year: "numeric", month: "short", day: "numeric" };

export const minuteOf = writer(MINUTE);
export const secondOf = writer(SECOND);
export const moment = writer({ ...DAY, ...SECOND, fractionalSecondDigits: 3, timeZoneName: "short" });
export const when = writer({ ...DAY, ...MINUTE });
export const whenExactly = writer({ ...DAY, ...SECOND, timeZoneName: "short" });

/** A time as a datetime-local field holds it. Its first ten characters suit a date field. */
export function fieldTime(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
