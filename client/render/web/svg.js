// Makes the SVG interactive. Without a script it is a picture of fixed width; with this one it fits
// the window, and is drawn again from the whole tree at every zoom.

import { boxAt, layOut } from "./frames.js";
import { Graph, LABEL_PADDING, MATCH_COLOR, ROW_HEIGHT, fitLabel, showTip } from "./graph.js";
import { byId, element, readData } from "./text.js";

/** @import { Box } from "./frames.js" */

// In pixels, as in svg.c.
const MARGIN = 12;
const HEADER_HEIGHT = 72;
const LETTER_WIDTH = 6.63;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, `${value}`);
    made.append(...children);
    return made;
}

class Drawing {
    /** @param {Graph} graph */
    constructor(graph) {
        this.graph = graph;
        this.svg = byId("flame", SVGSVGElement);
        this.frames = byId("frames", SVGGElement);
        this.height = this.svg.viewBox.baseVal.height;
        /** @type {Box[][]} */
        this.rows = [];
        this.matched = element("output", { id: "matched" });
        this.reset = element("button", { id: "reset", title: "Escape" }, "Reset zoom");
        this.input = element("input", { id: "search", placeholder: "Search (regex)   /" });
        this.input.spellcheck = false;
        this.tip = element("div", { id: "tip", hidden: "" });
        this.outline = shape("rect", { id: "outline", height: ROW_HEIGHT - 1, rx: 2 });

        const tools = element("div", { id: "tools" }, this.matched, this.reset, this.input);
        const overlay = { id: "overlay", width: "100%", height: "100%" };
        this.frames.after(this.outline);
        byId("header", SVGGElement).append(shape("foreignObject", overlay, tools, this.tip));
        this.svg.removeAttribute("viewBox");
        this.svg.setAttribute("width", "100%");
    }

    /** @param {number} row */
    rowTop(row) {
        if (this.graph.data.start.icicle) return HEADER_HEIGHT + row * ROW_HEIGHT;
        return this.height - MARGIN - (row + 1) * ROW_HEIGHT;
    }

    /**
     * @param {Box} box
     * @param {number} y
     */
    drawBox(box, y) {
        const { color, part, partColor, faded } = this.graph.paint(box);
        const x = MARGIN + box.x;
        const width = box.width > 3 ? box.width - 1 : box.width;
        const size = { x, y, width, height: ROW_HEIGHT - 1, rx: width > 6 ? 2 : 0 };
        const group = shape("g", faded ? { class: "faded" } : {});
        group.append(shape("rect", { ...size, fill: color }));
        if (part > 0) {
            const match = partColor === MATCH_COLOR;
            const partWidth = Math.max(width * part, match ? 1 : 0);
            const style = { fill: partColor, class: match ? "match" : "" };
            group.append(shape("rect", { ...size, ...style, width: partWidth }));
        }
        const label = fitLabel(this.graph.name(box.frame.fn), box.width, LETTER_WIDTH);
        if (label) group.append(shape("text", { x: x + LABEL_PADDING, y: y + 12.5 }, label));
        if (this.graph.vanished(box.frame)) group.classList.add("vanished");
        return group;
    }

    draw() {
        const { graph } = this;
        this.rows = layOut(graph.focus, Math.max(100, this.svg.clientWidth - 2 * MARGIN));
        // The picture never shrinks and the view follows its growth, so the root stays in place.
        const needed = HEADER_HEIGHT + this.rows.length * ROW_HEIGHT + MARGIN;
        const growth = Math.max(0, needed - this.height);
        this.height += growth;
        this.svg.setAttribute("height", `${this.height}`);
        if (!graph.data.start.icicle) scrollBy(0, growth);

        const boxes = document.createDocumentFragment();
        this.rows.forEach((row, i) => {
            for (const box of row) boxes.append(this.drawBox(box, this.rowTop(i)));
        });
        this.frames.replaceChildren(boxes);
        this.matched.textContent = graph.searchText();
        this.reset.hidden = graph.focus === graph.root;
        this.hideTip();
    }

    /** @param {MouseEvent} event */
    boxUnder({ clientY, pageX, pageY }) {
        const { icicle } = this.graph.data.start;
        const fromRoot = icicle ? pageY - HEADER_HEIGHT : this.height - MARGIN - pageY - 1;
        const row = Math.floor(fromRoot / ROW_HEIGHT);
        return { row, box: clientY < HEADER_HEIGHT ? null : boxAt(this.rows[row], pageX - MARGIN) };
    }

    hideTip() {
        this.tip.hidden = true;
        this.outline.setAttribute("width", "0");
    }

    /** @param {MouseEvent} event */
    hover(event) {
        const { row, box } = this.boxUnder(event);
        if (!box) return this.hideTip();
        this.outline.setAttribute("x", `${MARGIN + box.x}`);
        this.outline.setAttribute("y", `${this.rowTop(row)}`);
        this.outline.setAttribute("width", `${Math.max(1, box.width - 1)}`);
        showTip(this.tip, this.graph.describe(box.frame), event.clientX, event.clientY);
    }

    /** @param {import("./frames.js").Frame} frame */
    zoom(frame) {
        this.graph.zoom(frame);
        this.draw();
    }

    /** @param {string} pattern */
    search(pattern) {
        this.input.value = pattern;
        this.graph.search(pattern);
        this.draw();
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const typing = event.target === this.input;
        const find = event.key === "f" && (event.ctrlKey || event.metaKey);
        if (find || (event.key === "/" && !typing)) {
            event.preventDefault();
            this.input.focus({ preventScroll: true });
            this.input.select();
        } else if (event.key === "Escape") {
            if (typing || this.reset.hidden) this.search("");
            else this.zoom(this.graph.root);
            this.input.blur();
        } else if (event.key === "Enter") {
            this.input.blur();
        }
    }

    listen() {
        const header = byId("header", SVGGElement);
        addEventListener("resize", () => this.draw());
        addEventListener("scroll", () => {
            header.setAttribute("transform", `translate(0 ${scrollY})`);
            this.hideTip();
        });
        addEventListener("keydown", (event) => this.press(event));
        this.svg.addEventListener("mousemove", (event) => this.hover(event));
        this.svg.addEventListener("mouseleave", () => this.hideTip());
        this.svg.addEventListener("click", (event) => {
            const { box } = this.boxUnder(event);
            if (box && event.detail) this.zoom(box.frame);
        });
        this.reset.addEventListener("click", () => this.zoom(this.graph.root));
        this.input.addEventListener("input", () => this.search(this.input.value));
    }
}

const drawing = new Drawing(new Graph(readData()));
drawing.graph.weigh();
drawing.listen();
drawing.draw();
if (!drawing.graph.data.start.icicle) scrollTo(0, drawing.height);
