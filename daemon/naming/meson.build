sources = files('cgroups.c', 'dictionary.c', 'kernel_stack.c', 'kernel_symbols.c', 'naming.c')
sources += files('raw_window.c', 'reasons.c', 'users.c')
dependencies = [runtimes]
