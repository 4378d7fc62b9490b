// The page's table of functions, and the callers and callees of the one picked.

import { byId, element, percentText } from "./text.js";

/** @import { Graph } from "./graph.js" */
/** @import { Tree } from "./tree.js" */

const TABLE_ROWS = 100;
const NEIGHBOUR_ROWS = 30;
const PROGRAM_ROLES = ["user", "JIT", "inlined"];

/**
 * Every wait ends in the scheduler, so it counts as the own time of the innermost function outside
 * the kernel and the C library, as in functions.c. Returns that for each node, or 0 with none.
 * @param {Tree} tree
 */
function findWaitCallers({ data, size, fn, parent }) {
    const { name, role } = data.functions;
    const libc = new Set(data.libc);
    const inProgram = name.map(
        (text, i) => PROGRAM_ROLES.includes(data.roles[role[i]]) && !libc.has(text),
    );
    const waitCallers = new Int32Array(size);
    for (let node = 1; node < size; node++)
        waitCallers[node] = inProgram[fn[node]] ? fn[node] : waitCallers[parent[node]];
    return waitCallers;
}

/**
 * Each function's own weight, and its total with recursion counted once.
 * @param {Tree} tree
 * @param {Int32Array} waitCallers
 */
function weighFunctions(tree, waitCallers) {
    const count = tree.data.functions.name.length;
    const [self, total, waiting] = [0, 0, 0].map(() => new Float64Array(count));
    const countedUntil = new Int32Array(count);
    for (let node = 1; node < tree.size; node = tree.total[node] ? node + 1 : tree.end[node]) {
        const fn = tree.fn[node];
        self[fn] += tree.self[node] - tree.selfWaiting[node];
        self[waitCallers[node] || fn] += tree.selfWaiting[node];
        if (node < countedUntil[fn]) continue;
        total[fn] += tree.total[node];
        waiting[fn] += tree.waiting[node];
        countedUntil[fn] = tree.end[node];
    }
    return { self, total, waiting };
}

/**
 * In order, the nodes at which this function is called, or those that it calls.
 * @param {Tree} tree
 * @param {number} fn
 * @param {boolean} callers
 */
function findCalls(tree, fn, callers) {
    const calls = [];
    for (let node = tree.fn.indexOf(fn); node > 0; node = tree.fn.indexOf(fn, node + 1)) {
        if (callers) calls.push(node);
        else
            for (let next = node + 1; next < tree.end[node]; next = tree.end[next])
                calls.push(next);
    }
    return Int32Array.from(calls).sort();
}

/**
 * The weight of the stacks in which each other function calls this one, or is called by it.
 * @param {Tree} tree
 * @param {number} fn
 * @param {boolean} callers
 */
function weighNeighbours(tree, fn, callers) {
    /** @type {Map<number, {fn: number, total: number, countedUntil: number}>} */
    const neighbours = new Map();
    for (const node of findCalls(tree, fn, callers)) {
        const parent = tree.parent[node];
        if (!tree.total[node] || !parent) continue;
        const other = tree.fn[callers ? parent : node];
        const neighbour = neighbours.get(other) ?? { fn: other, total: 0, countedUntil: 0 };
        if (node < neighbour.countedUntil) continue;
        neighbour.total += tree.total[node];
        neighbour.countedUntil = tree.end[node];
        neighbours.set(other, neighbour);
    }
    return [...neighbours.values()].sort((a, b) => b.total - a.total);
}

/**
 * The functions with the largest weights, without sorting them all.
 * @param {Float64Array} weights
 * @param {(fn: number) => boolean} wanted
 */
function heaviest(weights, wanted) {
    /** @type {number[]} */
    const best = [];
    for (let fn = 1; fn < weights.length; fn++) {
        if (!wanted(fn)) continue;
        let place = best.length;
        while (place > 0 && weights[best[place - 1]] < weights[fn]) place--;
        if (place < TABLE_ROWS) best.splice(place, 0, fn);
        best.length = Math.min(best.length, TABLE_ROWS);
    }
    return best;
}

export class FunctionTable {
    /** @param {Graph} graph */
    constructor(graph) {
        this.graph = graph;
        /** @type {"self" | "total"} */
        this.order = "self";
        /** The function whose callers and callees are shown; 0 for the first in the table. */
        this.picked = 0;
        /** @type {number[]} the functions in the table */
        this.shown = [];
        this.waitCallers = findWaitCallers(graph.tree);
        this.weights = weighFunctions(graph.tree, this.waitCallers);

        for (const order of /** @type {const} */ (["self", "total"]))
            byId(`by-${order}`, HTMLElement).addEventListener("click", () => {
                this.order = order;
                this.draw();
            });
        for (const id of ["functions", "callers", "callees"]) this.listen(byId(id, HTMLElement));
    }

    /** @param {HTMLElement} body */
    listen(body) {
        /** @param {Element | null | undefined} row */
        const pickRow = (row) => {
            if (!(row instanceof HTMLElement) || !row.dataset.fn) return;
            this.pick(Number(row.dataset.fn));
            const again = body.querySelector("[aria-selected=true]") ?? body.firstElementChild;
            if (again instanceof HTMLElement) again.focus();
        };
        /** @param {Event} event */
        const rowOf = ({ target }) => (target instanceof Element ? target.closest("tr") : null);
        body.addEventListener("click", (event) => pickRow(rowOf(event)));
        body.addEventListener("keydown", (event) => {
            const row = rowOf(event);
            if (event.key === "Enter") return pickRow(row);
            if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
            event.preventDefault();
            const next =
                event.key === "ArrowUp" ? row?.previousElementSibling : row?.nextElementSibling;
            if (body.id === "functions") pickRow(next);
            else if (next instanceof HTMLElement) next.focus();
        });
    }

    weigh() {
        this.weights = weighFunctions(this.graph.tree, this.waitCallers);
    }

    /** @param {number} fn */
    pick(fn) {
        this.picked = fn;
        this.drawPicked();
    }

    /**
     * @param {number} weight
     * @param {number} whole
     */
    weightCells(weight, whole) {
        const share = element("td", { class: "share" }, percentText(weight, whole));
        share.style.setProperty("--share", `${(100 * weight) / whole}%`);
        return [element("td", { class: "weight" }, this.graph.weightText(weight)), share];
    }

    /**
     * @param {number} fn
     * @param {HTMLElement[]} cells that come before its name
     * @param {boolean} reachable by the tab key
     */
    row(fn, cells, reachable) {
        const { graph, weights } = this;
        const swatch = element("i", { class: "swatch" });
        swatch.style.background = graph.color(fn, 2 * weights.waiting[fn] > weights.total[fn]);
        const name = element("span", { class: "name" }, graph.name(fn));
        const role = element("span", { class: "role" }, graph.role(fn));
        const attributes = { "data-fn": `${fn}`, tabindex: reachable ? "0" : "-1" };
        const title = graph.name(fn);
        return element("tr", attributes, ...cells, element("td", { title }, swatch, name, role));
    }

    draw() {
        const { tree, root } = this.graph;
        const { self, total } = this.weights;
        const { order } = this;
        this.shown = heaviest(
            this.weights[order],
            (fn) => total[fn] > 0 && tree.matches?.[fn] !== 0,
        );
        const rows = this.shown.map((fn) => {
            const cells = [self, total].flatMap((of) => this.weightCells(of[fn], root.total));
            return this.row(fn, cells, false);
        });
        byId("functions", HTMLElement).replaceChildren(...rows);
        for (const name of ["self", "total"])
            byId(`by-${name}`, HTMLElement).ariaPressed = `${name === order}`;
        this.drawPicked();
    }

    drawPicked() {
        const { tree } = this.graph;
        const { total } = this.weights;
        const { shown } = this;
        const picked = this.picked && total[this.picked] ? this.picked : (shown[0] ?? 0);
        const reachable = shown.includes(picked) ? picked : shown[0];
        [...byId("functions", HTMLTableSectionElement).rows].forEach((row, i) => {
            row.ariaSelected = `${shown[i] === picked}`;
            row.tabIndex = shown[i] === reachable ? 0 : -1;
        });
        for (const id of ["callers", "callees"]) {
            const neighbours = picked ? weighNeighbours(tree, picked, id === "callers") : [];
            const lines = neighbours
                .slice(0, NEIGHBOUR_ROWS)
                .map((other, i) =>
                    this.row(other.fn, this.weightCells(other.total, total[picked]), i === 0),
                );
            byId(id, HTMLElement).replaceChildren(...lines);
            const cut = neighbours.length - lines.length;
            byId(`${id}-cut`, HTMLElement).textContent = cut ? `and ${cut} more` : "";
            byId(`${id}-of`, HTMLElement).textContent = picked ? this.graph.name(picked) : "";
        }
    }
}
