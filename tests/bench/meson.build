executable('pingpong', 'pingpong.c', dependencies: [base, threads])
executable(
  'store_generator',
  files('busy_host.c', 'store_generator.c'),
  dependencies: [store, cc.find_library('m')],
)
