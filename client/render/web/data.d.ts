// What client/render/flame/data.c writes into a graph.

interface FlameData {
    title: string;
    subtitle: string;
    /** What the weight of a kind without a unit is. */
    unit: "microseconds" | "counts";
    /** What to show first. */
    start: { kind: string; idle: boolean; reverse: boolean; icicle: boolean };
    /** In the order of their buttons and keys. */
    kinds: Kind[];
    /** Names for `functions.role`. */
    roles: string[];
    /** Colours by role, then by shade. */
    palette: Record<Color, string[][]>;
    /** Function 0 is the root's. The others are in order of name. */
    functions: { name: string[]; role: number[]; shade: number[] };
    /** The call tree in preorder, with siblings sorted by name. Node 0 is the root. */
    nodes: { depth: number[]; function: number[] };
    /** Whether the tree is already merged from the leaves, as an SVG's can be. */
    reversed: boolean;
    /** How many frames of --by come before the process. */
    labels: number;
    /** Four numbers each: node, column, category (twice the kind's id, plus 1 if idle), weight. */
    samples: number[];
    /** The names of the C library's functions. */
    libc?: string[];
    timeline?: TimelineData;
    diff?: DiffData;
}

type Color = "warm" | "cool" | "green";

/** A row of the table in profile/kinds.h. */
interface Kind {
    name: string;
    button: string;
    tooltip: string;
    /** What its weights count, and one of those. Both are empty if the weights are time. */
    unit: string;
    singular: string;
    /** What its weight for each second is. */
    rate: string;
    color: Color;
    /** The bit 1 << id for each kind of sample that it shows. */
    parts: number;
}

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
