clang = find_program(get_option('bpf_compiler'))
bpftool = find_program('bpftool', dirs: ['/usr/sbin', '/sbin'])
libbpf = dependency('libbpf', version: '>= 1.1')

# Debian keeps asm/types.h in a folder that clang searches only for the host's target.
multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: true).stdout().strip()

bpf_object = custom_target(
  'lookback.bpf.o',
  input: 'lookback.bpf.c',
  output: 'lookback.bpf.o',
  depfile: 'lookback.bpf.d',
  command: [
    clang, '-target', 'bpf', '-mcpu=v3', '-std=gnu17', '-O2', '-g', '-Wall', '-Wextra', '-Werror',
    '-I', meson.project_source_root(),
    '-idirafter', libbpf.get_variable('includedir'),
    '-idirafter', '/usr/include' / multiarch,
    '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
  ],
)

# Linking drops the DWARF and keeps the BTF.
bpf_linked = custom_target(
  'lookback.linked.o',
  input: bpf_object,
  output: 'lookback.linked.o',
  command: [bpftool, 'gen', 'object', '@OUTPUT@', '@INPUT@'],
)

bpf_skeleton = custom_target(
  'lookback.skel.h',
  input: bpf_linked,
  output: 'lookback.skel.h',
  command: [bpftool, 'gen', 'skeleton', '@INPUT@', 'name', 'programs'],
  capture: true,
)
