sources = files('cgroups.c', 'dictionary.c', 'kernel_stack.c', 'kernel_symbols.c', 'naming.c')
sources += files('containers.c', 'raw_window.c', 'reasons.c', 'targets.c', 'threads.c', 'users.c')
sources += files('global_lock.c', 'goroutines.c', 'pauses.c', 'stacks.c', 'tries.c')
dependencies = [runtimes]
