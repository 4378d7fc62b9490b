capture = declare_dependency(
  dependencies: [daemon_base, libbpf],
  link_with: static_library(
    'capture',
    files('drain.c', 'libbpf_log.c', 'load.c', 'maps.c', 'requests.c'),
    files('samplers.c', 'scope.c', 'scratch.c', 'table_memory.c'),
    bpf_skeleton,
    dependencies: [daemon_base, libbpf],
  ),
)
