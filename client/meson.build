# Each layer adds its files and libraries to these.
client_sources = []
client_dependencies = [base, index, profile, protocol, json_c, xxhash, cc.find_library('m')]

protoc_command = [find_program('protoc-c'), '-I@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@PLAINNAME@']

subdir('formats')
subdir('debuginfo')
subdir('query')
subdir('analysis')
subdir('render')
subdir('push')
subdir('record')
subdir('cli')
subdir('commands')
client_dependencies += [formats, reader, times]

# All but main(), so that unit tests can link it.
client = declare_dependency(
  dependencies: client_dependencies,
  link_with: static_library('client', client_sources, dependencies: client_dependencies),
)

executable('lookback', 'main.c', dependencies: client, install: true)

subdir('completion')
