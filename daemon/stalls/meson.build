sources = files('evidence.c', 'queued.c', 'recent.c', 'runs.c', 'stalls.c', 'waits.c')
dependencies = [daemon_base, profile, xxhash, cc.find_library('m')]
