// What the SVG and the page have in common: which frames are shown, their colours and their words.

import { BUNDLE, CalleeFrame, CallerFrame } from "./frames.js";
import { bytesText, element, numberText, percentText, timeText, wholeText } from "./text.js";
import { Tree } from "./tree.js";

/** @import { Box, Frame } from "./frames.js" */
/** @import { Filter } from "./tree.js" */

export const ROW_HEIGHT = 18;
export const MATCH_COLOR = "#da70ff";
export const LABEL_PADDING = 4;
const LABEL_WIDTH_MIN = 30;
/** As qualifier_length() in svg.c: "org/", "std::", or "java.util." before a capital. */
const QUALIFIER = /^[\w.$-]*?(\/|::|\.(?=[A-Z]))(?=[^])/;

/**
 * @param {string} name
 * @param {number} width of the box
 * @param {number} letterWidth
 */
export function fitLabel(name, width, letterWidth) {
    if (width < LABEL_WIDTH_MIN) return "";
    const room = Math.floor((width - 2 * LABEL_PADDING) / letterWidth);
    if (name.length <= room) return name;
    // The end of a qualified name says more than its package or namespace.
    let rest = name;
    while (rest.length >= room && QUALIFIER.test(rest)) rest = rest.replace(QUALIFIER, "");
    if (rest.length < room) return `…${rest}`;
    return `${[...rest.slice(0, 2 * room)].slice(0, room - 1).join("")}…`;
}

export class Graph {
    /** @param {FlameData} data */
    constructor(data) {
        const { idle } = data.start;
        const kind = data.kinds.find(({ name }) => name === data.start.kind) ?? data.kinds[0];
        this.data = data;
        this.tree = new Tree(data);
        /** @type {Filter} */
        this.filter = { kind, idle, process: 0, first: 0, last: Infinity };
        this.reversed = data.start.reverse && !data.reversed;
        /** @type {Frame} */
        this.root = new CalleeFrame(this.tree);
        /** The frame zoomed into. */
        this.focus = this.root;
        /** The one asked for, which comes back when a filter stops hiding it. */
        this.wanted = this.root;
        this.badSearch = false;
    }

    /** Call after any change to `filter` or `reversed`. */
    weigh() {
        if (this.data.diff) this.tree.weighSides(this.data.diff);
        else this.tree.weigh(this.filter);
        this.root = this.reversed ? CallerFrame.root(this.tree) : new CalleeFrame(this.tree);
        this.focus = this.root.find(this.wanted);
    }

    /** @param {Frame} frame */
    zoom(frame) {
        this.focus = this.wanted = frame;
    }

    /** @param {string} pattern a regular expression, which ignores case until it has a capital */
    search(pattern) {
        let expression = null;
        try {
            const exact = /\p{Lu}/u.test(pattern.replace(/\\./g, ""));
            if (pattern) expression = new RegExp(pattern, exact ? "" : "i");
        } catch {
            // Half-typed, most likely: searchText() says so.
        }
        this.badSearch = pattern !== "" && !expression;
        this.tree.search(expression && expression.test.bind(expression));
    }

    searchText() {
        const { root, focus, tree } = this;
        if (this.badSearch) return "Not a regular expression";
        if (!tree.matches) return "";
        if (this.data.diff) {
            const [before, after] = tree.sides.map((totals) => this.matchedOf(totals));
            return `Matched ${this.rateText(before)} → ${this.rateText(after)}`;
        }
        const all = `Matched ${percentText(root.matched(), root.total)}`;
        if (focus === root) return all;
        return `${all} of all, ${percentText(focus.matched(), focus.total)} of the zoom`;
    }

    /** @param {Float64Array} totals */
    matchedOf(totals) {
        const { underMatch, parent } = this.tree;
        return totals.reduce(
            (sum, total, node) => sum + (underMatch[node] - underMatch[parent[node]]) * total,
            0,
        );
    }

    /** @param {number} fn */
    name(fn) {
        return fn === BUNDLE ? "" : this.data.functions.name[fn];
    }

    /** @param {number} fn */
    role(fn) {
        return this.data.roles[this.data.functions.role[fn]];
    }

    /** @param {number} weight */
    weightText(weight) {
        const { unit, singular } = this.filter.kind;
        if (unit === "bytes") return bytesText(weight);
        if (unit) return `${wholeText(weight)} ${weight === 1 ? singular : unit}`;
        return this.data.unit === "microseconds" ? timeText(weight) : wholeText(weight);
    }

    /** @param {number} rate a scaled weight of a differential graph */
    rateText(rate) {
        if (this.data.diff?.shares) return percentText(rate, 1);
        if (this.filter.kind.unit === "bytes") return `${bytesText(rate)}/s`;
        return this.filter.kind.unit ? `${numberText(rate)}/s` : `${timeText(rate)}/s`;
    }

    /**
     * @param {number} fn
     * @param {boolean} waiting
     */
    color(fn, waiting) {
        const { palette, functions } = this.data;
        const shades = palette[waiting ? "cool" : this.filter.kind.color][functions.role[fn]];
        return shades[functions.shade[fn]];
    }

    /**
     * How to fill a box: with `color`, then the share `part` from its left with `partColor`.
     * @param {Box} box
     */
    paint({ frame, outer }) {
        const { diff } = this.data;
        const { matches } = this.tree;
        const bundle = frame.fn === BUNDLE;
        const { fn, node } = bundle ? frame.children()[0] : frame;
        const fill = {
            color: diff ? diff.colors[diff.tones[node]] : this.color(fn, frame.waiting > 0),
            part: frame.waiting > 0 ? 1 - frame.waiting / frame.total : 0,
            partColor: this.color(fn, false),
            faded: outer || bundle || matches !== null,
        };
        if (matches?.[frame.fn]) return { ...fill, color: MATCH_COLOR, part: 0, faded: outer };
        // A match too narrow to see shows in its bundle, unless a caller shows it already.
        if (matches && bundle && !frame.path().some((caller) => matches[caller.fn]))
            return { ...fill, part: frame.matched() / frame.total, partColor: MATCH_COLOR };
        return fill;
    }

    /** @param {Frame} frame */
    vanished({ node }) {
        return this.tree.sides[1]?.[node] === 0;
    }

    /**
     * @param {Frame} frame
     * @returns {string[][]} a label, a weight and a share for each row
     */
    weightRows(frame) {
        /** @type {(label: string, weight: number, whole: number) => string[]} */
        const row = (label, weight, whole) => [
            label,
            this.weightText(weight),
            percentText(weight, whole),
        ];
        const all = this.root.total;
        const rows = [row("Total", frame.total, all)];
        const own = frame.children().reduce((left, child) => left - child.total, frame.total);
        if (own > 0 && !this.reversed && !this.data.reversed) rows.push(row("Self", own, all));
        if (this.filter.kind.name === "wall") {
            rows.push(row("On CPU", frame.total - frame.waiting, all));
            rows.push(row("Off CPU", frame.waiting, all));
        }
        if (this.focus !== this.root && frame.total < this.focus.total)
            rows.push(["Of the zoom", "", percentText(frame.total, this.focus.total)]);
        return rows;
    }

    /**
     * @param {Frame} frame
     * @param {DiffData} diff
     */
    changeRows(frame, diff) {
        const nodes = (frame.fn === BUNDLE ? frame.children() : [frame]).map(({ node }) => node);
        const [before, after] = this.tree.sides.map((totals) =>
            nodes.reduce((sum, node) => sum + totals[node], 0),
        );
        const sign = after < before ? "−" : "+";
        const change = Math.abs(after - before);
        let summary = `${sign}${percentText(change, before)}`;
        if (!before || !after) summary = before ? "vanished" : "new";
        if (change && diff.tones[frame.node] === diff.colors.length >> 1) summary = "within noise";
        return [
            ["Before", this.rateText(before), ""],
            ["After", this.rateText(after), ""],
            ["Change", `${sign}${this.rateText(change)}`, summary],
        ];
    }

    /**
     * The contents of a frame's tooltip.
     * @param {Frame} frame
     */
    describe(frame) {
        const { diff } = this.data;
        const bundle = frame.fn === BUNDLE;
        const rows = diff ? this.changeRows(frame, diff) : this.weightRows(frame);
        const name = bundle ? `${frame.children().length} narrow frames` : this.name(frame.fn);
        const role = bundle ? "zoom in to see them" : frame.fn ? this.role(frame.fn) : "";
        return [
            element("div", { class: "name" }, name),
            element("div", { class: "role" }, role),
            element("div", { class: "rows" }, ...rows.flat().map((t) => element("span", {}, t))),
        ];
    }
}

/**
 * Show the tooltip beside a point of the window, and inside the window.
 * @param {HTMLElement} tip
 * @param {Node[]} contents
 * @param {number} x
 * @param {number} y
 */
export function showTip(tip, contents, x, y) {
    const gap = 14;
    tip.replaceChildren(...contents);
    tip.hidden = false;
    const { offsetWidth: width, offsetHeight: height } = tip;
    const left = Math.max(0, Math.min(x + gap, innerWidth - width - 2 * gap));
    const top = y + gap + height > innerHeight ? Math.max(0, y - gap - height) : y + gap;
    tip.style.translate = `${left}px ${top}px`;
}
