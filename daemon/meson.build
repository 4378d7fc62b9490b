subdir('lib')

daemon_base = declare_dependency(dependencies: base, include_directories: '.')

subdir('indexer')
subdir('capture')
subdir('processes')
subdir('runtimes')
subdir('naming')
subdir('record')
subdir('store')
subdir('server')

# What runs before recording starts.
startup = declare_dependency(
  dependencies: [daemon_base, capture],
  link_with: static_library(
    'startup',
    files('check.c', 'config.c', 'privileges.c'),
    dependencies: [daemon_base, dependency('inih'), dependency('libcap')],
  ),
)

lookbackd = executable(
  'lookbackd',
  files('main.c', 'status.c'),
  dependencies: [record, server, startup, store, json_c, libsystemd],
  install: true,
  install_dir: get_option('sbindir'),
)
