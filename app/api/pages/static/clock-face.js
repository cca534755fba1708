// The time left in words and digits, as countdown/page.py first writes it.

export function clockFace(total, words) {
  const day = Math.floor(total / 86400);
  const hour = Math.floor(total / 3600) % 24;
  const minute = Math.floor(total / 60) % 60;
  const named = Object.entries({ day, hour, minute })
    .filter(([, count]) => count > 0)
    .map(([unit, count]) =>
      count.toLocaleString(document.documentElement.lang, { style: "unit", unit, unitDisplay: "long" }),
    );
  const shown = total >= 3600 ? [hour, minute, total % 60] : [minute, total % 60];
  return {
    days: day > 0 ? named[0] : "",
    digits: shown.map((count) => String(count).padStart(2, "0")).join(":"),
    spoken: words.spoken.replace("{time}", named.join(" ") || words.under_a_minute),
  };
}
