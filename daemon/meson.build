subdir('base')
subdir('profile')
subdir('store')
subdir('protocol')
subdir('server')
subdir('indexer')
subdir('symbols')
subdir('runtimes')
subdir('capture')
subdir('record')

# What runs before recording starts.
startup = declare_dependency(
  dependencies: [base, capture],
  link_with: static_library(
    'startup',
    files('check.c', 'config.c', 'privileges.c'),
    dependencies: [base, dependency('inih'), dependency('libcap')],
  ),
)

lookbackd = executable(
  'lookbackd',
  files('main.c', 'status.c'),
  dependencies: [record, server, startup, store, json_c, libsystemd],
  install: true,
  install_dir: get_option('sbindir'),
)
