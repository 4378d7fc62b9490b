sources = files('drain.c', 'libbpf_log.c', 'load.c', 'maps.c', 'requests.c', 'samplers.c')
sources += files('probes.c', 'scope.c', 'scratch.c', 'table_memory.c')
sources += bpf_skeleton
dependencies = [daemon_base, libbpf]
