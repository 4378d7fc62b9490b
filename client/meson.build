client_sources = files(
  'options.c',
  'query.c',
  'times.c',
  'render/grid.c',
  'render/json.c',
  'render/terminal.c',
)
client_sources += files('commands/folded.c')

client_dependencies = [base, json_c, cc.find_library('m')]

subdir('formats')
client_dependencies += formats

subdir('render/flame')
client_dependencies += flame

# All but main(), so that unit tests and fuzzers can link it.
client = declare_dependency(
  dependencies: client_dependencies,
  link_with: static_library('client', client_sources, dependencies: client_dependencies),
)

executable('lookback', 'main.c', dependencies: client, install: true)

subdir('completion')
