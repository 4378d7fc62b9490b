syscall_names = custom_target(
  output: 'syscall_names.inc',
  command: [find_program('list-syscalls'), cc.cmd_array()],
  capture: true,
)

profile = declare_dependency(
  dependencies: base,
  link_with: static_library(
    'profile',
    files('defects.c', 'estimates.c', 'folded.c', 'keys.c', 'kinds.c', 'labels.c', 'merge.c'),
    files('processor.c', 'profile.c', 'selection.c', 'times.c', 'track.c'),
    syscall_names,
    dependencies: [base, xxhash],
  ),
)
