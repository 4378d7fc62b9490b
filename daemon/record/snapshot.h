/* What a client can ask for of the present, as opposed to the stored past. */
#pragma once

enum snapshot {
    SNAPSHOT_WINDOW,  /* the open window so far, under the sequence number that it will have */
    SNAPSHOT_THREADS, /* a sample for each thread: where it is now, and for how long */
    SNAPSHOT_COUNT,
};
