// The call tree and its weights, in typed arrays: a profile can have millions of nodes.

/** The kinds that are waits, of threads and of goroutines, as a set of parts. */
const WAITS = (1 << 1) | (1 << 6);

/** Where each field is in one of `FlameData.samples`. */
export const Sample = { NODE: 0, COLUMN: 1, CATEGORY: 2, WEIGHT: 3, SIZE: 4 };

/**
 * @typedef {object} Filter
 * @property {Kind} kind
 * @property {boolean} idle
 * @property {number} process a function, or 0 for every process
 * @property {number} first column
 * @property {number} last column
 */

/** @param {number} category */
export function isWait(category) {
    return (WAITS & (1 << (category >> 1))) !== 0;
}

/** @param {Kind} kind */
export function hasWaits(kind) {
    return (kind.parts & WAITS) !== 0;
}

/**
 * Whether the filter takes each category.
 * @param {Filter} filter
 */
export function wantedCategories({ kind, idle }) {
    return Array.from(
        { length: 2 * (32 - Math.clz32(kind.parts)) },
        (_, category) => (kind.parts & (1 << (category >> 1))) !== 0 && (idle || !(category & 1)),
    );
}

export class Tree {
    /** @param {FlameData} data */
    constructor(data) {
        const depths = data.nodes.depth;
        this.data = data;
        this.size = depths.length;
        this.fn = Int32Array.from(data.nodes.function);
        this.parent = new Int32Array(this.size);
        /** A node's descendants are the nodes after it and before its end. */
        this.end = new Int32Array(this.size);
        /** The function that names the node's process; 0 in text that has no processes. */
        this.process = new Int32Array(this.size);
        const processRole = data.roles.indexOf("process");
        const path = [0];
        for (let node = 1; node < this.size; node++) {
            this.parent[node] = path[depths[node] - 1];
            path[depths[node]] = node;
            const fn = this.fn[node];
            const named =
                depths[node] === data.labels + 1 && data.functions.role[fn] >= processRole;
            this.process[node] = named ? fn : this.process[this.parent[node]];
        }
        for (let node = this.size - 1; node >= 0; node--) {
            this.end[node] ||= node + 1;
            this.end[this.parent[node]] ||= this.end[node];
        }

        this.self = new Float64Array(this.size);
        this.total = new Float64Array(this.size);
        /** The parts of those that were spent waiting. */
        this.selfWaiting = new Float64Array(this.size);
        this.waiting = new Float64Array(this.size);
        /** Whether the node or one of its callers matches the search. */
        this.underMatch = new Uint8Array(this.size);
        /** The part of the total in stacks with a match. */
        this.matched = new Float64Array(this.size);
        /** @type {Uint8Array | null} whether each function matches; null with no search */
        this.matches = null;
        /** @type {Float64Array[]} the scaled totals of a differential graph: before, after */
        this.sides = [];
    }

    /**
     * Add each node's value to all its callers'.
     * @param {Float64Array} values
     */
    accumulate(values) {
        const { parent } = this;
        for (let node = this.size - 1; node > 0; node--) values[parent[node]] += values[node];
    }

    /** @param {Filter} filter */
    weigh(filter) {
        const { samples } = this.data;
        const wanted = wantedCategories(filter);
        this.self.fill(0);
        this.selfWaiting.fill(0);
        for (let at = 0; at < samples.length; at += Sample.SIZE) {
            const column = samples[at + Sample.COLUMN];
            const category = samples[at + Sample.CATEGORY];
            if (!wanted[category] || column < filter.first || column > filter.last) continue;
            const node = samples[at + Sample.NODE];
            if (filter.process && this.process[node] !== filter.process) continue;
            this.self[node] += samples[at + Sample.WEIGHT];
            if (isWait(category)) this.selfWaiting[node] += samples[at + Sample.WEIGHT];
        }
        this.total.set(this.self);
        this.accumulate(this.total);
        this.waiting.set(this.selfWaiting);
        if (hasWaits(filter.kind)) this.accumulate(this.waiting);
        this.weighMatches();
    }

    /**
     * Weigh each stack by the side on which it is larger.
     * @param {DiffData} diff
     */
    weighSides(diff) {
        const { samples } = this.data;
        this.sides = diff.scales.map(() => new Float64Array(this.size));
        for (let at = 0; at < samples.length; at += Sample.SIZE) {
            const side = samples[at + Sample.COLUMN];
            const weight = samples[at + Sample.WEIGHT] * diff.scales[side];
            this.sides[side][samples[at + Sample.NODE]] += weight;
        }
        const [before, after] = this.sides;
        this.self = before.map((weight, node) => Math.max(weight, after[node]));
        this.total.set(this.self);
        for (const values of [before, after, this.total]) this.accumulate(values);
    }

    /** @param {((name: string) => boolean) | null} test */
    search(test) {
        const { name } = this.data.functions;
        const matches = test && Uint8Array.from(name, (text, fn) => +(fn > 0 && test(text)));
        this.matches = matches;
        if (!matches) return;
        const { underMatch, parent, fn } = this;
        for (let node = 1; node < this.size; node++)
            underMatch[node] = underMatch[parent[node]] | matches[fn[node]];
        this.weighMatches();
    }

    weighMatches() {
        if (!this.matches) return;
        const { matched, underMatch, self } = this;
        for (let node = 0; node < this.size; node++) matched[node] = underMatch[node] * self[node];
        this.accumulate(matched);
    }
}
