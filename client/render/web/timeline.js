// The page's timeline: the selection over time, and a brush that picks the columns to look at.

import { freshContext, themed } from "./canvas.js";
import { MATCH_COLOR, showTip } from "./graph.js";
import { byId, bytesText, element, numberText, timeText } from "./text.js";
import { Sample, isWait, wantedCategories } from "./tree.js";

/** @import { Graph } from "./graph.js" */

const DAY_MS = 86400 * 1000;
const CHART_TOP = 16;
const CHART_BOTTOM = 66;
const TIMELINE_HEIGHT = 84;
const TICK_SPACING_MIN = 110;
const TICK_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 43200, 86400];

/**
 * The weight for a millisecond that makes a rate of 1: one thread, or one event a second.
 * @param {Kind} kind
 */
function unitWeight(kind) {
    return kind.unit ? 1e-3 : 1e3;
}

/**
 * @param {number} rate
 * @param {Kind} kind
 */
function rateText(rate, kind) {
    return kind.unit === "bytes" ? `${bytesText(rate)}/s` : `${numberText(rate)} ${kind.rate}`;
}

export class Timeline {
    /**
     * @param {Graph} graph
     * @param {TimelineData} data
     * @param {() => void} onBrush called once `graph.filter` has the new columns
     */
    constructor(graph, data, onBrush) {
        this.graph = graph;
        this.data = data;
        this.onBrush = onBrush;
        this.canvas = byId("timeline", HTMLCanvasElement);
        this.tip = byId("tip", HTMLElement);
        this.start = data.columns[0].start;
        this.end = data.columns[data.columns.length - 1].end;
        this.gaps = data.columns
            .slice(1)
            .map(({ start }, i) => ({ start: data.columns[i].end, end: start }))
            .filter(({ start, end }) => start < end);
        /** @type {{running: number, waiting: number, matched: number}[]} rates, for each column */
        this.bars = [];
        /** The columns where the brush began and where it is now. */
        this.anchor = 0;
        this.head = 0;

        const { canvas } = this;
        canvas.addEventListener("pointerdown", (event) => {
            canvas.setPointerCapture(event.pointerId);
            const column = this.columnAt(event.offsetX);
            this.brush(event.shiftKey && this.brushed() ? this.anchor : column, column);
        });
        canvas.addEventListener("pointermove", (event) => {
            const column = this.columnAt(event.offsetX);
            if (!canvas.hasPointerCapture(event.pointerId)) this.hover(event);
            else if (column !== this.head) this.brush(this.anchor, column);
        });
        canvas.addEventListener("pointerleave", () => (this.tip.hidden = true));
        canvas.addEventListener("dblclick", () => this.clear());
        canvas.addEventListener("keydown", (event) => {
            const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
            if (step) this.move(step, event.shiftKey);
        });
    }

    brushed() {
        return this.graph.filter.last !== Infinity;
    }

    /** The columns shown. */
    columns() {
        return this.data.columns.slice(this.graph.filter.first, this.graph.filter.last + 1);
    }

    /**
     * @param {number} anchor
     * @param {number} head
     */
    brush(anchor, head) {
        this.anchor = anchor;
        this.head = head;
        this.graph.filter.first = Math.min(anchor, head);
        this.graph.filter.last = Math.max(anchor, head);
        this.onBrush();
    }

    clear() {
        Object.assign(this.graph.filter, { first: 0, last: Infinity });
        this.onBrush();
    }

    /**
     * @param {number} step columns to the right
     * @param {boolean} stretch whether the other end stays
     */
    move(step, stretch) {
        const last = this.data.columns.length - 1;
        if (!this.brushed()) return step > 0 ? this.brush(0, 0) : this.brush(last, last);
        const ends = [this.anchor + (stretch ? 0 : step), this.head + step];
        if (ends.every((end) => end >= 0 && end <= last)) this.brush(ends[0], ends[1]);
    }

    /** @param {number} time */
    xOf(time) {
        return ((time - this.start) / (this.end - this.start)) * this.canvas.clientWidth;
    }

    /**
     * The nearest column.
     * @param {number} x
     */
    columnAt(x) {
        const distances = this.data.columns.map(({ start, end }) =>
            Math.max(this.xOf(start) - x, x - this.xOf(end)),
        );
        return distances.indexOf(Math.min(...distances));
    }

    /**
     * Of the zone of whoever wrote the page.
     * @param {number} time
     */
    utcOffset(time) {
        const { columns } = this.data;
        const begun = columns.filter(({ start }) => start <= time);
        return (begun.pop() ?? columns[0]).utcOffset;
    }

    /**
     * The local date, the time of day with any milliseconds, and the zone.
     * @param {number} time
     */
    stamp(time) {
        const offset = this.utcOffset(time);
        const [date, clock] = new Date(time + offset).toISOString().split(/T|(?:\.000)?Z/);
        const hours = new Date(Math.abs(offset)).toISOString().slice(11, 16);
        return { date, clock, zone: offset ? (offset < 0 ? "-" : "+") + hours : " UTC" };
    }

    /**
     * Its ends can be given to --since and --until, on any day and in any zone.
     * @param {{start: number, end: number}} range
     */
    rangeText({ start, end }) {
        const [from, to] = [this.stamp(start), this.stamp(end)];
        const toDate = to.date === from.date && end - start < DAY_MS ? "" : `${to.date} `;
        return `${from.date} ${from.clock}${from.zone} to ${toDate}${to.clock}${to.zone}`;
    }

    /** The range shown, and the average over it. */
    summary() {
        const columns = this.columns();
        const recorded = columns.reduce((sum, column) => sum + column.end - column.start, 0);
        const range = { start: columns[0].start, end: columns[columns.length - 1].end };
        const { kind } = this.graph.filter;
        const average = rateText(this.graph.root.total / recorded / unitWeight(kind), kind);
        return `${this.rangeText(range)} · ${timeText(recorded * 1e3)} · ${average}`;
    }

    /** Call when anything but the brush has changed. */
    weigh() {
        const { filter, tree, data } = this.graph;
        const { samples } = data;
        const wanted = wantedCategories(filter);
        const unit = unitWeight(filter.kind);
        this.bars = this.data.columns.map(() => ({ running: 0, waiting: 0, matched: 0 }));
        for (let at = 0; at < samples.length; at += Sample.SIZE) {
            const category = samples[at + Sample.CATEGORY];
            if (!wanted[category]) continue;
            const node = samples[at + Sample.NODE];
            if (filter.process && tree.process[node] !== filter.process) continue;
            const column = samples[at + Sample.COLUMN];
            const bar = this.bars[column];
            const { start, end } = this.data.columns[column];
            const rate = samples[at + Sample.WEIGHT] / (end - start) / unit;
            if (isWait(category)) bar.waiting += rate;
            else bar.running += rate;
            if (tree.matches && tree.underMatch[node]) bar.matched += rate;
        }
    }

    /** @param {PointerEvent} event */
    hover({ offsetX, clientX, clientY }) {
        const gap = this.gaps.find(
            ({ start, end }) => offsetX >= this.xOf(start) && offsetX < this.xOf(end),
        );
        const column = this.columnAt(offsetX);
        const { running, waiting, matched } = this.bars[column];
        let text = rateText(running + waiting, this.graph.filter.kind);
        if (this.graph.tree.matches)
            text += `, ${(this.graph.filter.kind.unit === "bytes" ? bytesText : numberText)(matched)} matched`;
        const contents = [
            element("div", { class: "name" }, this.rangeText(gap ?? this.data.columns[column])),
            element("div", {}, gap ? "Not recorded" : text),
        ];
        showTip(this.tip, contents, clientX, clientY);
    }

    draw() {
        const { filter } = this.graph;
        const context = freshContext(this.canvas, this.canvas.clientWidth, TIMELINE_HEIGHT);
        const peak = Math.max(...this.bars.map(({ running, waiting }) => running + waiting));
        const scale = (CHART_BOTTOM - CHART_TOP) / (peak || 1);
        const colors = [themed("--cool"), themed(`--${filter.kind.color}`), MATCH_COLOR];
        this.data.columns.forEach(({ start, end }, column) => {
            const { running, waiting, matched } = this.bars[column];
            const x = Math.round(this.xOf(start));
            const width = Math.max(1, Math.round(this.xOf(end)) - x);
            context.globalAlpha = column < filter.first || column > filter.last ? 0.3 : 1;
            [waiting && running + waiting, running, matched].forEach((rate, layer) => {
                const height = rate ? Math.max(1, Math.round(rate * scale)) : 0;
                const bar = /** @type {const} */ ([x, CHART_BOTTOM, width - +(width > 4), -height]);
                context.clearRect(...bar);
                context.fillStyle = colors[layer];
                context.fillRect(...bar);
            });
        });
        context.globalAlpha = 1;
        context.font = `11px ${themed("--sans")}`;
        this.drawAxis(context);
        context.fillText(`peak ${rateText(peak, filter.kind)}`, 0, 10);
        for (const gap of this.gaps) this.drawGap(context, gap);
        if (this.brushed()) this.drawBrush(context);
    }

    /** @param {CanvasRenderingContext2D} context */
    drawAxis(context) {
        const width = this.canvas.clientWidth;
        const least = ((this.end - this.start) / 1000) * (TICK_SPACING_MIN / width);
        const seconds = TICK_SECONDS.find((s) => s >= least) ?? Math.ceil(least / 86400) * 86400;
        const step = seconds * 1000;
        const utcOffset = this.utcOffset(this.start);
        context.fillStyle = themed("--muted");
        context.fillRect(0, CHART_BOTTOM, width, 1);
        const first = Math.ceil((this.start + utcOffset) / step) * step - utcOffset;
        for (let time = first; time < this.end; time += step) {
            const x = Math.round(this.xOf(time));
            const stamp = this.stamp(time);
            const clock = stamp.clock.slice(0, seconds < 60 ? 8 : 5);
            const label = clock === "00:00" ? stamp.date : clock;
            context.fillRect(x, CHART_BOTTOM, 1, 6);
            if (x + 4 + context.measureText(label).width < width)
                context.fillText(label, x + 4, TIMELINE_HEIGHT - 4);
        }
    }

    /**
     * Hatched and without a baseline, so that it cannot be taken for a quiet time.
     * @param {CanvasRenderingContext2D} context
     * @param {{start: number, end: number}} gap
     */
    drawGap(context, gap) {
        const left = Math.round(this.xOf(gap.start));
        const width = Math.max(2, Math.round(this.xOf(gap.end)) - left);
        const height = CHART_BOTTOM - CHART_TOP + 1;
        context.save();
        context.beginPath();
        context.rect(left, CHART_TOP, width, height);
        context.clip();
        context.clearRect(left, CHART_TOP, width, height);
        context.beginPath();
        for (let x = left - height; x < left + width; x += 7) {
            context.moveTo(x, CHART_TOP + height);
            context.lineTo(x + height, CHART_TOP);
        }
        context.strokeStyle = themed("--border");
        context.stroke();
        context.textAlign = "center";
        if (width > 80) context.fillText("not recorded", left + width / 2, CHART_TOP + 30);
        context.restore();
    }

    /** @param {CanvasRenderingContext2D} context */
    drawBrush(context) {
        const columns = this.columns();
        const left = Math.round(this.xOf(columns[0].start));
        const width = Math.round(this.xOf(columns[columns.length - 1].end)) - left;
        context.strokeStyle = themed("--text");
        context.strokeRect(left + 0.5, CHART_TOP - 2.5, width - 1, CHART_BOTTOM - CHART_TOP + 3);
    }
}
