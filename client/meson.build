client_sources = files(
  'answer.c',
  'call_tree.c',
  'describe.c',
  'functions.c',
  'groups.c',
  'output.c',
  'query.c',
  'source.c',
  'diff/compare.c',
  'diff/tables.c',
  'diff/two_counts.c',
  'render/grid.c',
  'render/json.c',
  'render/status/prometheus.c',
  'render/status/text.c',
  'render/tables.c',
  'render/terminal.c',
  'timeline/chart.c',
  'timeline/series.c',
  'top/live.c',
  'top/page.c',
  'top/print.c',
  'top/screen.c',
  'top/tasks.c',
  'waits/chain.c',
  'waits/crowd.c',
  'waits/deadlocks.c',
  'waits/excerpt.c',
  'waits/phrases.c',
  'waits/ranking.c',
  'waits/scene.c',
  'waits/suspects.c',
  'waits/why_text.c',
)
client_sources += files(
  'commands/diff.c',
  'commands/export.c',
  'commands/flame.c',
  'commands/folded.c',
  'commands/push.c',
  'commands/report.c',
  'commands/save.c',
  'commands/stacks.c',
  'commands/status.c',
  'commands/timeline.c',
  'commands/top.c',
  'commands/why.c',
)

subdir('query')

client_dependencies = [base, profile, protocol, reader, json_c, xxhash, cc.find_library('m')]
client_dependencies += dependency('ncursesw')

client_sources += files(
  'annotate/instructions.c',
  'annotate/print.c',
  'annotate/sites.c',
  'annotate/source_lines.c',
  'commands/annotate.c',
  'debuginfo/build.c',
  'debuginfo/debuginfo.c',
  'debuginfo/download.c',
  'debuginfo/search.c',
)
client_dependencies += [index, dependency('libdebuginfod')]

# Apart, so that its fuzzer needs nothing else.
times = declare_dependency(
  dependencies: [base, profile],
  link_with: static_library('times', 'calendar.c', 'times.c', dependencies: [base, profile]),
)
client_dependencies += times

subdir('formats')
client_dependencies += formats

subdir('push')

subdir('render/flame')
client_dependencies += flame

# All but main(), so that unit tests and fuzzers can link it.
client = declare_dependency(
  dependencies: client_dependencies,
  link_with: static_library('client', client_sources, dependencies: client_dependencies),
)

executable('lookback', 'main.c', dependencies: client, install: true)

subdir('completion')
