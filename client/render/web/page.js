// The HTML page: joins the switches and keys to the timeline, the flame graph and the tables.

import { FlameCanvas } from "./canvas.js";
import { FunctionTable } from "./functions.js";
import { Graph } from "./graph.js";
import { byId, element, percentText, readData } from "./text.js";
import { Timeline } from "./timeline.js";
import { Sample, hasWaits, wantedCategories } from "./tree.js";

/** @import { Frame } from "./frames.js" */

const LEGEND_ROLES = ["user", "kernel", "JIT", "inlined", "waker"];

class Page {
    /** @param {FlameData} data */
    constructor(data) {
        this.graph = new Graph(data);
        this.flame = new FlameCanvas(this.graph, (frame) => this.zoom(frame));
        this.table = new FunctionTable(this.graph);
        this.timeline =
            data.timeline && new Timeline(this.graph, data.timeline, () => this.showRange());
        this.tables = byId("tables", HTMLElement);
        this.search = byId("search", HTMLInputElement);
        this.process = byId("process", HTMLSelectElement);

        document.title = byId("title", HTMLElement).textContent = data.title;
        byId("subtitle", HTMLElement).textContent = data.subtitle;
        byId("timeline", HTMLElement).hidden = !this.timeline;
        const held = new Set();
        for (let at = Sample.CATEGORY; at < data.samples.length; at += Sample.SIZE)
            held.add(data.samples[at]);
        data.kinds.forEach((kind, index) => {
            const wanted = wantedCategories({ ...this.graph.filter, kind, idle: true });
            const empty = !wanted.some((taken, category) => taken && held.has(category));
            const key = `${index + 1}`;
            const attributes = {
                id: kind.name,
                "aria-keyshortcuts": key,
                title: `${kind.tooltip} (${key})`,
            };
            const button = element("button", attributes, kind.button);
            button.toggleAttribute("disabled", empty && kind !== this.graph.filter.kind);
            byId("kinds", HTMLElement).append(button);
            byId("kind-keys", HTMLElement).append(index ? ` ${key}` : key);
            const lowered = `, ${kind.button[0].toLowerCase()}${kind.button.slice(1)}`;
            byId("kind-names", HTMLElement).append(index ? lowered : kind.button);
        });
    }

    /** After a change to anything. */
    showAll() {
        this.timeline?.weigh();
        this.drawSwitches();
        this.showRange();
    }

    /** After a change to the brush. */
    showRange() {
        this.graph.weigh();
        this.table.weigh();
        this.listProcesses();
        this.draw();
    }

    draw() {
        const { graph, timeline } = this;
        const total = graph.weightText(graph.root.total);
        byId("range", HTMLElement).textContent = timeline?.summary() ?? "";
        byId("total", HTMLElement).textContent = `${total} in all`;
        byId("empty", HTMLElement).hidden = graph.root.total > 0;
        byId("whole-range", HTMLElement).hidden = !timeline?.brushed();
        timeline?.draw();
        this.table.draw();
        this.drawZoom();
    }

    /** After a change to the zoom, which leaves the timeline and the table as they are. */
    drawZoom() {
        const { graph } = this;
        byId("matched", HTMLElement).textContent = graph.searchText();
        byId("reset", HTMLElement).hidden = graph.focus === graph.root;
        this.flame.update();
    }

    drawSwitches() {
        const { filter, reversed, data } = this.graph;
        const waits = hasWaits(filter.kind);
        const pressed = {
            idle: filter.idle,
            reverse: reversed,
            icicle: this.flame.icicle,
            table: !this.tables.hidden,
        };
        for (const [id, on] of Object.entries(pressed)) byId(id, HTMLElement).ariaPressed = `${on}`;
        for (const kind of data.kinds)
            byId(kind.name, HTMLElement).ariaPressed = `${kind === filter.kind}`;
        byId("idle", HTMLButtonElement).disabled = !waits;

        const palettes = [data.palette[filter.kind.color], waits && data.palette.cool];
        const legend = data.roles.flatMap((name, role) => {
            if (!LEGEND_ROLES.includes(name) || !data.functions.role.includes(role)) return [];
            const colors = new Set(palettes.flatMap((shades) => (shades ? [shades[role][0]] : [])));
            const swatches = [...colors].map((color) =>
                element("i", { class: "swatch", style: `background: ${color}` }),
            );
            return [element("span", {}, ...swatches, name)];
        });
        if (filter.kind.name === "wall")
            legend.push(element("span", {}, "warm is running, cool is waiting"));
        byId("legend", HTMLElement).replaceChildren(...legend);
    }

    /** Offer the processes of the kind and range shown, the heaviest first. */
    listProcesses() {
        const { filter, data } = this.graph;
        const { samples } = data;
        const wanted = wantedCategories(filter);
        const weights = new Map(filter.process ? [[filter.process, 0]] : []);
        let all = 0;
        for (let at = 0; at < samples.length; at += Sample.SIZE) {
            const column = samples[at + Sample.COLUMN];
            if (column < filter.first || column > filter.last) continue;
            if (!wanted[samples[at + Sample.CATEGORY]]) continue;
            const process = this.graph.tree.process[samples[at + Sample.NODE]];
            const weight = samples[at + Sample.WEIGHT];
            if (process) weights.set(process, (weights.get(process) ?? 0) + weight);
            all += weight;
        }
        const options = document.createDocumentFragment();
        options.append(new Option("All processes", "0"));
        for (const [fn, weight] of [...weights].sort((a, b) => b[1] - a[1]))
            options.append(
                new Option(`${this.graph.name(fn)} (${percentText(weight, all)})`, `${fn}`),
            );
        this.process.replaceChildren(options);
        this.process.value = `${filter.process}`;
    }

    /** @param {Frame} frame */
    zoom(frame) {
        this.graph.zoom(frame);
        if (frame.fn > 0) this.table.pick(frame.fn);
        this.drawZoom();
        this.flame.revealFocus();
    }

    /** @param {string} pattern */
    find(pattern) {
        this.search.value = pattern;
        this.graph.search(pattern);
        this.table.picked = 0;
        this.timeline?.weigh();
        this.draw();
    }

    /** Undo one thing: the zoom, else the search, else the brush. */
    back() {
        if (this.graph.focus !== this.graph.root) this.zoom(this.graph.root);
        else if (this.search.value) this.find("");
        else this.timeline?.clear();
    }

    /** @param {boolean} dark */
    setTheme(dark) {
        document.documentElement.dataset.theme = dark ? "dark" : "light";
        this.timeline?.draw();
        this.flame.draw();
    }

    /** What each button does, by its id. Its key is in the markup. */
    actions() {
        const { graph, flame } = this;
        /** @param {() => void} change */
        const changing = (change) => () => {
            change();
            this.showAll();
        };
        const kinds = graph.data.kinds.map((kind) => [
            kind.name,
            changing(() => (graph.filter.kind = kind)),
        ]);
        return {
            .../** @type {Record<string, () => void>} */ (Object.fromEntries(kinds)),
            idle: changing(() => (graph.filter.idle = !graph.filter.idle)),
            reverse: changing(() => {
                graph.reversed = !graph.reversed;
                graph.zoom(graph.root);
            }),
            icicle: () => {
                flame.icicle = !flame.icicle;
                this.drawSwitches();
                flame.update();
                flame.revealFocus();
            },
            table: changing(() => (this.tables.hidden = !this.tables.hidden)),
            reset: () => this.zoom(graph.root),
            "whole-range": () => this.timeline?.clear(),
            theme: () => this.setTheme(document.documentElement.dataset.theme !== "dark"),
            help: () => byId("keys", HTMLDialogElement).showModal(),
        };
    }

    /** @param {KeyboardEvent} event */
    press(event) {
        const { key, target } = event;
        if (event.ctrlKey || event.metaKey || event.altKey) return;
        if (byId("keys", HTMLDialogElement).open) return;
        if (target === this.search || target === this.process) {
            if (key === "Escape" && target === this.search) this.find("");
            if (key === "Escape" || (key === "Enter" && target === this.search))
                this.flame.pane.focus();
            return;
        }
        /** @type {Record<string, () => void>} */
        const keys = {
            "/": () => this.search.focus(),
            p: () => this.process.focus(),
            Escape: () => this.back(),
            Backspace: () => this.zoom(this.graph.focus.parent ?? this.graph.root),
            "[": () => this.timeline?.move(-1, false),
            "]": () => this.timeline?.move(1, false),
            "{": () => this.timeline?.move(-1, true),
            "}": () => this.timeline?.move(1, true),
        };
        for (const button of document.querySelectorAll("button"))
            if (button.ariaKeyShortcuts) keys[button.ariaKeyShortcuts] = () => button.click();
        if (!Object.hasOwn(keys, key)) return;
        event.preventDefault();
        keys[key]();
    }

    listen() {
        for (const [id, action] of Object.entries(this.actions()))
            byId(id, HTMLElement).addEventListener("click", action);
        this.search.addEventListener("input", () => this.find(this.search.value));
        this.process.addEventListener("change", () => {
            this.graph.filter.process = Number(this.process.value);
            this.showAll();
        });
        addEventListener("keydown", (event) => this.press(event));
        addEventListener("resize", () => this.draw());
        const dark = matchMedia("(prefers-color-scheme: dark)");
        dark.addEventListener("change", () => this.setTheme(dark.matches));
        this.setTheme(dark.matches);
    }
}

const page = new Page(readData());
page.showAll();
page.listen();
page.flame.pane.focus();
