// The page's flame graph. The canvas is the size of its pane and holds only the rows in view.

import { boxAt, layOut } from "./frames.js";
import { LABEL_PADDING, MATCH_COLOR, ROW_HEIGHT, fitLabel, showTip } from "./graph.js";
import { byId } from "./text.js";

/** @import { Box, Frame } from "./frames.js" */
/** @import { Graph } from "./graph.js" */

/**
 * Clear a canvas and size it for the screen's pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function freshContext(canvas, width, height) {
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    canvas.style.height = `${height}px`;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    context.scale(devicePixelRatio, devicePixelRatio);
    return context;
}

/** @param {string} name of a custom property of the page's style */
export function themed(name) {
    return getComputedStyle(document.body).getPropertyValue(name);
}

export class FlameCanvas {
    /**
     * @param {Graph} graph
     * @param {(frame: Frame) => void} onZoom
     */
    constructor(graph, onZoom) {
        this.graph = graph;
        this.onZoom = onZoom;
        this.icicle = graph.data.start.icicle;
        this.pane = byId("flame", HTMLElement);
        this.extent = byId("extent", HTMLElement);
        this.canvas = byId("frames", HTMLCanvasElement);
        this.outline = byId("outline", HTMLElement);
        this.tip = byId("tip", HTMLElement);
        /** @type {Box[][]} */
        this.rows = [];
        this.height = 0;
        /** @type {{row: number, box: Box} | null} what the mouse or the keyboard points at */
        this.pointed = null;

        this.pane.addEventListener("scroll", () => this.draw());
        this.pane.addEventListener("keydown", (event) => this.press(event));
        this.pane.addEventListener("blur", () => this.point(0, null));
        this.canvas.addEventListener("mousemove", (event) => this.hover(event));
        this.canvas.addEventListener("mouseleave", () => this.point(0, null));
        this.canvas.addEventListener("click", (event) => {
            this.hover(event);
            if (this.pointed) onZoom(this.pointed.box.frame);
        });
    }

    /** @param {number} row */
    rowTop(row) {
        return this.icicle ? row * ROW_HEIGHT : this.height - (row + 1) * ROW_HEIGHT;
    }

    /** Lay the frames out again, with the root where it was. */
    update() {
        const { pane } = this;
        const below = this.height - pane.scrollTop - pane.clientHeight;
        this.rows = layOut(this.graph.focus, pane.clientWidth);
        this.height = Math.max(pane.clientHeight, this.rows.length * ROW_HEIGHT);
        this.extent.style.height = `${this.height}px`;
        if (!this.icicle) pane.scrollTop = this.height - pane.clientHeight - Math.max(0, below);
        this.point(0, null);
        this.draw();
    }

    /**
     * Scroll just enough to show a row.
     * @param {number} row
     */
    reveal(row) {
        const { pane } = this;
        const top = this.rowTop(row);
        const lowest = top + ROW_HEIGHT - pane.clientHeight;
        pane.scrollTop = Math.max(lowest, Math.min(pane.scrollTop, top));
    }

    /** Scroll the frame zoomed into near the edge, to leave room for what it calls. */
    revealFocus() {
        const row = this.graph.focus.path().length - 1;
        this.reveal(this.rows.length - 1);
        this.reveal(Math.max(0, row - 2));
    }

    draw() {
        const { clientWidth, clientHeight, scrollTop } = this.pane;
        const context = freshContext(this.canvas, clientWidth, clientHeight);
        context.font = `11px ${themed("--mono")}`;
        const letterWidth = context.measureText("m").width;
        const inks = { plain: themed("--frame-text"), faded: themed("--text") };
        const fade = Number(themed("--fade"));
        this.rows.forEach((row, i) => {
            const y = this.rowTop(i) - Math.round(scrollTop);
            if (y < -ROW_HEIGHT || y > clientHeight) return;
            for (const box of row) {
                const { color, part, partColor, faded } = this.graph.paint(box);
                const width = box.width > 3 ? box.width - 1 : box.width;
                const match = partColor === MATCH_COLOR && part > 0;
                const split = Math.max(width * part, match ? 1 : 0);
                context.globalAlpha = faded ? fade : 1;
                context.fillStyle = color;
                context.fillRect(box.x + split, y, width - split, ROW_HEIGHT - 1);
                if (split) {
                    if (match) context.globalAlpha = 1;
                    context.fillStyle = partColor;
                    context.fillRect(box.x, y, split, ROW_HEIGHT - 1);
                }
                const label = fitLabel(this.graph.name(box.frame.fn), box.width, letterWidth);
                if (!label) continue;
                context.globalAlpha = 1;
                context.fillStyle = faded ? inks.faded : inks.plain;
                context.fillText(label, box.x + LABEL_PADDING, y + 12.5, width - LABEL_PADDING);
            }
        });
    }

    /**
     * @param {number} row
     * @param {Box | null} box
     * @param {MouseEvent} [mouse] where the tooltip goes, if not at the box
     */
    point(row, box, mouse) {
        this.pointed = box && { row, box };
        this.tip.hidden = this.outline.hidden = !box;
        if (!box) return;
        this.outline.style.translate = `${box.x}px ${this.rowTop(row)}px`;
        this.outline.style.width = `${Math.max(2, box.width - 1)}px`;
        const { left, bottom } = this.outline.getBoundingClientRect();
        const contents = this.graph.describe(box.frame);
        showTip(this.tip, contents, mouse?.clientX ?? left, mouse?.clientY ?? bottom - 8);
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const y = event.offsetY + this.pane.scrollTop;
        const row = Math.floor((this.icicle ? y : this.height - y - 1) / ROW_HEIGHT);
        this.point(row, boxAt(this.rows[row], event.offsetX), event);
    }

    /**
     * @param {number} row
     * @param {Box | null | undefined} box
     */
    moveTo(row, box) {
        if (!box) return;
        this.reveal(row);
        this.point(row, box);
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        if (!this.rows.length || event.altKey || event.ctrlKey || event.metaKey) return;
        const start = this.graph.focus.path().length - 1;
        const { row, box } = this.pointed ?? { row: start, box: this.rows[start][0] };
        const beside = (/** @type {number} */ step) =>
            this.moveTo(row, this.rows[row][this.rows[row].indexOf(box) + step]);
        const inward = () => this.moveTo(row - 1, boxAt(this.rows[row - 1], box.x + box.width / 2));
        const outward = () => {
            const children = (this.rows[row + 1] ?? []).filter((child) =>
                boxAt([box], child.x + child.width / 2),
            );
            this.moveTo(row + 1, children.sort((a, b) => b.width - a.width)[0]);
        };
        /** @type {Record<string, () => void>} */
        const keys = {
            ArrowLeft: () => beside(-1),
            ArrowRight: () => beside(1),
            ArrowUp: this.icicle ? inward : outward,
            ArrowDown: this.icicle ? outward : inward,
            Enter: () => this.onZoom(box.frame),
        };
        if (!Object.hasOwn(keys, event.key)) return;
        event.preventDefault();
        keys[event.key]();
    }
}
