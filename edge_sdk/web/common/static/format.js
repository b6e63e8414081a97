// Numbers, times and names as people read them.

const LOCALE = "en";
const SPANS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
];

export const number = new Intl.NumberFormat(LOCALE).format;

export const precise = new Intl.NumberFormat(LOCALE, {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
}).format;

export function counted(count, noun) {
  const ending = count === 1 ? "" : noun.endsWith("s") ? "es" : "s";
  return `${number(count)} ${noun}${ending}`;
}

/** Rounded down, so that 100% means all. */
export function percent(part, whole) {
  return `${whole ? Math.min(100, Math.floor((100 * part) / whole)) : 0}%`;
}

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(count || 1) / 3));
  const unit = ["B", "kB", "MB", "GB", "TB"][power];
  return `${power ? (count / 1000 ** power).toFixed(1) : count} ${unit}`;
}

export function duration(seconds) {
  const [unit, size] = SPANS.find(([, size]) => seconds >= 2 * size) ?? ["s", 1];
  return `${number(Math.round(seconds / size))} ${unit}`;
}

export function ago(seconds) {
  if (seconds === null) return "never";
  return seconds < 5 ? "just now" : `${duration(seconds)} ago`;
}

export function moment(epochSeconds) {
  return new Date(epochSeconds * 1000).toLocaleString();
}

/** Spells out controls, and the marks that would make one label pass for another. */
export function printable(words) {
  const escaped = (sign) => `\\u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return words.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, escaped);
}

/** Users' text within a plain string, where no element can keep its direction to itself. */
export const isolated = (words) => `\u2068${printable(words)}\u2069`;
