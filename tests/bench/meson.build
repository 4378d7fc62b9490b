executable('pingpong', 'pingpong.c', dependencies: [base, threads])

busy_host = declare_dependency(
  dependencies: [store, reader, cc.find_library('m')],
  link_with: static_library('busy_host', 'busy_host.c', dependencies: [store, reader]),
)
executable('store_generator', 'store_generator.c', dependencies: busy_host)
