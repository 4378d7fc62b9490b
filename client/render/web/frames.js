// The boxes of a flame graph. A frame finds its children when it is first drawn, so the cost of a
// view follows what is on the screen and not the size of the profile.

/** @import { Tree } from "./tree.js" */

/** The function of a bundle: a frame that stands for several narrow ones. */
export const BUNDLE = -1;

// In pixels, as in svg.c.
const FRAME_WIDTH_MIN = 0.5;
const BUNDLE_WIDTH_MAX = 32;

export class Frame {
    /**
     * @param {Frame | null} parent
     * @param {number} fn
     */
    constructor(parent, fn) {
        this.parent = parent;
        this.fn = fn;
        this.total = 0;
        this.waiting = 0;
        /** The tree's node, if the frame is exactly one. */
        this.node = -1;
        /** @type {Frame[] | null} */
        this.found = null;
    }

    /** From left to right: those that only ran, those that also waited, those that only waited. */
    children() {
        /** @param {Frame} frame */
        const waitClass = (frame) => +(frame.waiting > 0) + +(frame.waiting === frame.total);
        this.found ??= this.findChildren().sort((a, b) => waitClass(a) - waitClass(b));
        return this.found;
    }

    /** @returns {Frame[]} in order of name */
    findChildren() {
        return [];
    }

    /** @returns {number} the weight of this frame's stacks that match the search */
    matched() {
        return this.children().reduce((sum, child) => sum + child.matched(), 0);
    }

    /** The frames from the root to this one. */
    path() {
        const frames = [];
        for (let frame = /** @type {Frame | null} */ (this); frame; frame = frame.parent)
            frames.push(frame);
        return frames.reverse();
    }

    /**
     * The frame under this root with the same path as one from an earlier weighing, or the nearest
     * of its ancestors that is left.
     * @param {Frame} old
     */
    find(old) {
        let frame = /** @type {Frame} */ (this);
        for (const { fn } of old.path().slice(1)) {
            const child = frame.children().find((candidate) => candidate.fn === fn);
            if (!child) break;
            frame = child;
        }
        return frame;
    }
}

/** A node of the tree, whose children are its callees. */
export class CalleeFrame extends Frame {
    /**
     * @param {Tree} tree
     * @param {Frame | null} [parent]
     */
    constructor(tree, parent = null, node = 0) {
        super(parent, tree.fn[node]);
        this.tree = tree;
        this.node = node;
        this.total = tree.total[node];
        this.waiting = tree.waiting[node];
    }

    /** @returns {Frame[]} */
    findChildren() {
        const { tree, node } = this;
        const children = [];
        for (let child = node + 1; child < tree.end[node]; child = tree.end[child])
            if (tree.total[child] > 0) children.push(new CalleeFrame(tree, this, child));
        return children;
    }

    matched() {
        return this.tree.matched[this.node];
    }
}

/** A frame of the reversed graph: the stacks that end alike. Its children are their callers. */
export class CallerFrame extends Frame {
    /**
     * @param {Tree} tree
     * @param {Frame | null} parent
     * @param {number} fn
     */
    constructor(tree, parent, fn) {
        super(parent, fn);
        this.tree = tree;
        /** @type {number[]} */
        this.leaves = [];
        /** @type {number[]} for each leaf, the next node on its way to the root */
        this.callers = [];
    }

    /** @param {Tree} tree */
    static root(tree) {
        const root = new CallerFrame(tree, null, 0);
        for (let node = 0; node < tree.size; node++) if (tree.self[node] > 0) root.add(node, node);
        return root;
    }

    /**
     * @param {number} leaf
     * @param {number} caller
     */
    add(leaf, caller) {
        this.leaves.push(leaf);
        this.callers.push(caller);
        this.total += this.tree.self[leaf];
        this.waiting += this.tree.selfWaiting[leaf];
    }

    /** @returns {Frame[]} */
    findChildren() {
        const { tree } = this;
        /** @type {Map<number, CallerFrame>} */
        const children = new Map();
        this.callers.forEach((caller, i) => {
            if (!caller) return;
            const fn = tree.fn[caller];
            let child = children.get(fn);
            if (!child) children.set(fn, (child = new CallerFrame(tree, this, fn)));
            child.add(this.leaves[i], tree.parent[caller]);
        });
        // Functions are numbered in order of name.
        return [...children.values()].sort((a, b) => a.fn - b.fn);
    }

    matched() {
        const { self, underMatch } = this.tree;
        return this.leaves.reduce((sum, leaf) => sum + underMatch[leaf] * self[leaf], 0);
    }
}

/**
 * Neighbours too narrow to draw become one frame, which can be zoomed into. Left out, they would
 * look like their parent's own time.
 * @param {Frame} parent
 * @param {number} scale pixels for one of weight
 */
function bundleChildren(parent, scale) {
    const frames = [];
    /** @type {Frame | null} */
    let bundle = null;
    for (const child of parent.children()) {
        if (child.total * scale >= FRAME_WIDTH_MIN) {
            frames.push(child);
            bundle = null;
            continue;
        }
        if (!bundle || bundle.total * scale >= BUNDLE_WIDTH_MAX)
            frames.push((bundle = new Frame(parent, BUNDLE)));
        (bundle.found ??= []).push(child);
        bundle.total += child.total;
        bundle.waiting += child.waiting;
    }
    return frames;
}

/**
 * @typedef {object} Box
 * @property {Frame} frame
 * @property {number} x
 * @property {number} width
 * @property {boolean} outer whether it is an ancestor of the frame zoomed into
 */

/**
 * The boxes in each row, from the root's, each row from left to right.
 * @param {Frame} focus the frame that fills the width
 * @param {number} width
 * @returns {Box[][]}
 */
export function layOut(focus, width) {
    if (!focus.total) return [];
    const scale = width / focus.total;
    const rows = focus.path().map((frame) => [{ frame, x: 0, width, outer: frame !== focus }]);
    for (;;) {
        const row = [];
        for (const parent of rows[rows.length - 1]) {
            if (parent.frame.fn === BUNDLE && parent.frame !== focus) continue;
            let { x } = parent;
            for (const frame of bundleChildren(parent.frame, scale)) {
                const box = { frame, x, width: frame.total * scale, outer: false };
                if (box.width >= FRAME_WIDTH_MIN) row.push(box);
                x += box.width;
            }
        }
        if (!row.length) return rows;
        rows.push(row);
    }
}

/**
 * @param {Box[] | undefined} row
 * @param {number} x
 */
export function boxAt(row, x) {
    return row?.find((box) => x >= box.x && x < box.x + box.width) ?? null;
}
