# Apart, for the fuzzer of the store: these read a file's stacks without a merge in between.
function_sums_sources = files('function_sums.c', 'functions.c', 'function_weights.c')

client_sources += function_sums_sources
client_sources += files(
  'arena.c',
  'call_tree.c',
  'diff.c',
  'groups.c',
  'series.c',
  'top.c',
  'tracks.c',
  'weights.c',
  'annotate/code_weights.c',
  'annotate/instructions.c',
  'annotate/source_lines.c',
  'waits/breakdown.c',
  'waits/cause.c',
  'waits/chain.c',
  'waits/cpu_use.c',
  'waits/deadlocks.c',
  'waits/excerpt.c',
  'waits/frame_class.c',
  'waits/history.c',
  'waits/lock_queue.c',
  'waits/ranking.c',
  'waits/screen.c',
  'waits/stalls.c',
  'waits/thread_dump.c',
  'waits/time_split.c',
  'waits/why.c',
)
