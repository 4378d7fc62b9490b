client_sources += files(
  'annotate.c',
  'answer.c',
  'describe.c',
  'diff.c',
  'diff_folded.c',
  'events.c',
  'firefox.c',
  'grid.c',
  'json.c',
  'pprof.c',
  'record.c',
  'report.c',
  'resident.c',
  'speedscope.c',
  'tables.c',
  'terminal.c',
  'timeline.c',
  'top.c',
  'flame/columns.c',
  'flame/data.c',
  'flame/flame.c',
  'flame/palette.c',
  'flame/svg.c',
  'flame/tree.c',
  'live/live.c',
  'live/pane.c',
  'live/screen.c',
  'status/prometheus.c',
  'status/text.c',
  'waits/chain_text.c',
  'waits/json.c',
  'waits/phrases.c',
  'waits/stacks_text.c',
  'waits/stalls_text.c',
  'waits/why_text.c',
)
client_dependencies += [dependency('libprotobuf-c'), dependency('ncursesw'), dependency('zlib')]

client_sources += custom_target(
  input: 'pprof.proto',
  output: ['pprof.pb-c.c', 'pprof.pb-c.h'],
  command: protoc_command,
)

# The files of web/ become the strings that flame/assets.h declares.
graph_scripts = ['text.js', 'tree.js', 'frames.js', 'graph.js']
assets = {
  'svg_css': ['svg.css', 'tip.css'],
  'svg_js': graph_scripts + ['svg.js'],
  'page_html': ['page.html'],
  'page_css': ['page.css', 'tip.css'],
  'page_js': graph_scripts + ['canvas.js', 'timeline.js', 'functions.js', 'page.js'],
}
foreach name, parts : assets
  inputs = []
  foreach part : parts
    inputs += files('web' / part)
  endforeach
  client_sources += custom_target(
    input: inputs,
    output: name + '.c',
    command: [find_program('web/embed.sh'), 'asset_' + name, '@INPUT@'],
    capture: true,
  )
endforeach
