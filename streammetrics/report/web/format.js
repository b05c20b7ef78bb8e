// Numbers and times as text. Times come as the clocks of `zone` show them.

export let zone = "UTC";
export const setZone = (name) => (zone = name);

export const NONE = "–";
export const known = (value) => typeof value === "number" && !Number.isNaN(value);
const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 2 });

export function count(value) {
  if (!known(value)) return NONE;
  return value && value < 1 ? value.toPrecision(3) : grouped.format(value);
}

export const counted = (value, noun, plural = `${noun}s`) =>
  `${count(value)} ${value === 1 ? noun : plural}`;

export function number(value, digits = 3) {
  if (Array.isArray(value)) return value.map((each) => number(each, digits)).join(", ");
  if (!known(value)) return NONE;
  const size = Math.abs(value);
  if (size >= 1e9 || (size && size < 1e-4)) return value.toExponential(1);
  if (size && size < 0.01) return value.toPrecision(2);
  // A rate that falls short of 1 must not read as 1.
  while (size < 1 && digits < 8 && Math.abs(value.toFixed(digits)) === 1) digits += 1;
  return value.toFixed(digits);
}

export const range = (ends, digits) => `${number(ends[0], digits)}–${number(ends[1], digits)}`;

/** Rounded outwards, so that printed bounds hold too. */
export const bounds = ([low, high]) =>
  range([Math.floor(low * 1e3 + 1e-6) / 1e3, Math.ceil(high * 1e3 - 1e-6) / 1e3]);

export function percent(share) {
  if (!known(share)) return NONE;
  const shown = Number((100 * share).toPrecision(share < 0.1 ? 2 : 3));
  return shown === 100 && share < 1 ? "over 99.9%" : `${shown}%`;
}

/** In full, since people paste it. */
export const score = (value) => String(value).replace("Infinity", "inf");

export const iso = (seconds) => new Date(seconds * 1000).toISOString().slice(0, -1);

/** To the precision that periods of `step` seconds need. */
export function moment(seconds, step = 1) {
  const whole = (unit) => step % unit === 0 && seconds % unit === 0;
  const length = whole(86400) ? 10 : whole(60) ? 16 : step < 1 ? 23 : 19;
  return iso(seconds).slice(0, length).replace("T", " ");
}

/** The time of day, with its date unless that is today's. */
export function clock(seconds, now) {
  const text = moment(seconds, 60);
  return text.startsWith(moment(now).slice(0, 10)) ? text.slice(11) : text;
}

export function span([from, to]) {
  const step = [86400, 60].find((unit) => from % unit === 0 && to % unit === 0) ?? 1;
  if (step === 86400) to -= step; // Days are named by the last one that is included.
  const [start, end] = [moment(from, step), moment(to, step)];
  if (start === end) return `${start} ${zone}`;
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end} ${zone}`;
}

export function duration(seconds) {
  const units = [
    ["day", 86400],
    ["hour", 3600],
    ["minute", 60],
    ["second", 1],
  ];
  const fits = ([, size]) => seconds >= 2 * size || seconds === size;
  const [unit, size] = units.find(fits) ?? units.at(-1);
  return counted(Math.round(Math.max(seconds, 0) / size), unit);
}

export const clipped = (text, most) => {
  const letters = [...text];
  return letters.length <= most ? text : `${letters.slice(0, most - 1).join("")}…`;
};

/** Clipped so that no two read the same: names that start alike keep where they part. */
export function distinct(names, most) {
  const short = names.map((name) => clipped(name, most));
  const parted = names.map((name, i) => {
    const alike = names.filter((other, j) => j !== i && short[j] === short[i]);
    const letters = [...name];
    const shared = (other) => [...other, null].findIndex((letter, at) => letter !== letters[at]);
    const from = Math.min(Math.max(...alike.map(shared)) - 1, letters.length - most + 1);
    return from > 0 ? clipped(`…${letters.slice(from).join("")}`, most) : short[i];
  });
  const repeats = (text, i) => parted.some((other, j) => j !== i && other === text);
  return parted.map((text, i) => (repeats(text, i) ? `${i + 1} ${clipped(text, most - 2)}` : text));
}

export const signed = (value) => `${value > 0 ? "+" : ""}${number(value)}`;

export const pValue = (value) => (known(value) && value < 1e-6 ? "below 1e-6" : number(value));
