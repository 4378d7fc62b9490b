// What client/render/flame/data.c writes into a graph.

interface FlameData {
    title: string;
    subtitle: string;
    /** What a weight of CPU or waiting is. Faults are always counted. */
    unit: "microseconds" | "counts";
    /** What to show first. */
    start: { kind: Kind; idle: boolean; reverse: boolean; icicle: boolean };
    /** Names for `functions.role`. */
    roles: string[];
    /** Colours by role, then by shade. */
    palette: { warm: string[][]; cool: string[][]; green: string[][] };
    /** Function 0 is the root's. The others are in order of name. */
    functions: { name: string[]; role: number[]; shade: number[] };
    /** The call tree in preorder, with siblings sorted by name. Node 0 is the root. */
    nodes: { depth: number[]; function: number[] };
    /** Whether the tree is already merged from the leaves, as an SVG's can be. */
    reversed: boolean;
    /** How many frames of --by come before the process. */
    labels: number;
    /** Four numbers each: node, column, category, weight. */
    samples: number[];
    /** The names of the C library's functions. */
    libc?: string[];
    timeline?: TimelineData;
    diff?: DiffData;
}

type Kind = "cpu" | "offcpu" | "wall" | "faults";

/** Times are milliseconds since the epoch. */
interface TimelineData {
    /** In order of time. Any time between two of them is a gap in the recording. */
    columns: { start: number; end: number; utcOffset: number }[];
}

/** The samples of a differential graph are in column 0 for before and column 1 for after. */
interface DiffData {
    /** Whether the scaled weights are shares of the whole, or amounts for each second. */
    shares: boolean;
    scales: [number, number];
    /** For each node, an index into `colors`. The middle one is no change. */
    tones: number[];
    colors: string[];
}
