// Numbers in words, and elements that hold names. Names are untrusted: they only ever become text
// nodes, never markup.

const XHTML = "http://www.w3.org/1999/xhtml";

/** Each unit of time with its microseconds, and the value from which it is used. */
const TIME_UNITS = [
    { name: "h", size: 3600e6, from: 6000e6 },
    { name: "min", size: 60e6, from: 999.5e6 },
    { name: "s", size: 1e6, from: 999.5e3 },
    { name: "ms", size: 1e3, from: 999.5 },
];

/** Made once: toLocaleString() makes one for each number. */
export const wholeText = new Intl.NumberFormat("en-US").format;

/** @param {number} value shown to three digits, or whole if it has more */
export function numberText(value) {
    if (value >= 99.95) return wholeText(Math.round(value));
    return value ? value.toPrecision(3) : "0";
}

/** @param {number} microseconds */
export function timeText(microseconds) {
    const unit = TIME_UNITS.find(({ from }) => microseconds >= from);
    if (!unit) return `${Number(microseconds.toPrecision(3))} µs`;
    return `${numberText(microseconds / unit.size)} ${unit.name}`;
}

/** @param {number} bytes */
export function bytesText(bytes) {
    const units = ["B", "KiB", "MiB", "GiB", "TiB"];
    let unit = 0;
    for (; bytes >= 999.5 && unit + 1 < units.length; unit++) bytes /= 1024;
    return `${unit ? numberText(bytes) : Math.round(bytes)} ${units[unit]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percentText(part, whole) {
    const percent = whole ? (100 * part) / whole : 0;
    return percent > 0 && percent < 0.005 ? "<0.01%" : `${percent.toFixed(2)}%`;
}

/**
 * An HTML element, also inside an SVG.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string>} [attributes]
 * @param {(Node | string)[]} children
 */
export function element(tag, attributes = {}, ...children) {
    const made = document.createElementNS(XHTML, tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return /** @type {HTMLElementTagNameMap[Tag]} */ (made);
}

/**
 * @template {Element} Type
 * @param {string} id
 * @param {new () => Type} type
 */
export function byId(id, type) {
    const found = document.getElementById(id);
    if (!(found instanceof type)) throw new Error(`no ${type.name} is called ${id}`);
    return found;
}

/** @returns {FlameData} */
export function readData() {
    return JSON.parse(byId("data", Element).textContent ?? "");
}
