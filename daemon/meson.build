subdir('lib')

daemon_base = declare_dependency(dependencies: base, include_directories: '.')

subdir('indexer')

# Each folder names its `sources` and `dependencies`, and becomes a library of its own name.
foreach folder : ['capture', 'processes', 'probes', 'runtimes', 'naming', 'stalls', 'record', 'store', 'server']
  subdir(folder)
  library = static_library(folder, sources, dependencies: dependencies)
  set_variable(folder, declare_dependency(link_with: library, dependencies: dependencies))
endforeach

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

subdir('private')
