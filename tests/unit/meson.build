cmocka = dependency('cmocka')

windows = declare_dependency(
  dependencies: [store, reader, xxhash],
  link_with: static_library('windows', 'windows.c', dependencies: [store, reader, xxhash]),
)
profiles = declare_dependency(
  dependencies: client,
  link_with: static_library('profiles', 'profiles.c', dependencies: client),
)
scenes = declare_dependency(
  dependencies: [profiles, stalls],
  link_with: static_library('scenes', 'scenes.c', dependencies: [profiles, stalls]),
)
disk_calls = declare_dependency(
  link_args: '-Wl,--wrap=write,--wrap=fsync,--wrap=renameat,--wrap=unlinkat',
)

# Each test_NAME.c, with what it links.
unit_tests = {}
unit_tests += {'base': [base, libsystemd]}
unit_tests += {'check': [startup]}
unit_tests += {'config': [startup]}
unit_tests += {'demangle': [indexer_readers]}
unit_tests += {'estimator': [daemon_base]}
unit_tests += {'global_lock': [naming, profiles]}
unit_tests += {'goroutines': [processes, runtimes, profiles]}
unit_tests += {'images': [processes]}
unit_tests += {'long_waits': [daemon_base]}
unit_tests += {'managed': [naming, profiles]}
unit_tests += {'period': [daemon_base]}
unit_tests += {'perf_map': [indexer_readers]}
unit_tests += {'probe_places': [indexer_readers]}
unit_tests += {'ruby': [runtimes, profiles]}
unit_tests += {'runtimes': [runtimes]}
unit_tests += {'profile': [windows]}
unit_tests += {'store': [windows]}
unit_tests += {'store_kills': [windows, disk_calls]}
unit_tests += {'store_room': [windows]}
unit_tests += {'store_times': [windows]}
unit_tests += {'rows': [indexer_readers]}
unit_tests += {'sandbox': [indexer_readers]}
unit_tests += {'reasons': [naming]}
unit_tests += {'times': [times]}
unit_tests += {'analysis': [profiles]}
unit_tests += {'partial_stacks': [windows, client]}
unit_tests += {'why': [profiles]}
unit_tests += {'record': [record]}
unit_tests += {'record_times': [profiles]}
unit_tests += {'stalls': [scenes]}
unit_tests += {'shares': [record, busy_host]}
unit_tests += {'summary': [client]}
unit_tests += {'table_space': [processes]}
unit_tests += {'timeline': [daemon_base]}
unit_tests += {'walk': [indexer_readers]}

foreach name, dependencies : unit_tests
  executable('test_' + name, 'test_' + name + '.c', dependencies: [cmocka] + dependencies)
endforeach
