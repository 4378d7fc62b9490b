# Each NAME.c is built as a distribution would build it, whatever this build's options are.
workloads = ['shares', 'stall', 'toucher']
workloads += ['lives', 'shop', 'tiers', 'waiters']
workloads += ['generator']
workloads += ['pollers', 'rally', 'spinners', 'wanderer']
workloads += ['cadence', 'edges', 'lockers']

workloads += ['crowd', 'forker', 'mapper']
workloads += ['drill', 'hiccups']
workloads += ['paced', 'phases', 'service']
workloads += ['callers', 'grower', 'leaker']

workload_flags = ['-O2', '-fomit-frame-pointer', '-fno-optimize-sibling-calls']
workload_options = ['b_sanitize=none', 'b_ndebug=false']

foreach name : workloads
  executable(
    name,
    name + '.c',
    c_args: workload_flags,
    include_directories: includes,
    dependencies: threads,
    override_options: workload_options,
  )
endforeach

executable(
  'forms',
  'allocations/forms.c',
  c_args: workload_flags,
  override_options: workload_options,
)

executable(
  'narrow',
  'narrow.c',
  c_args: ['-m32', '-ffreestanding', '-fno-stack-protector', '-fno-omit-frame-pointer'],
  link_args: ['-m32', '-nostdlib', '-static', '-Wl,--entry=start'],
  override_options: workload_options + ['b_pie=false'],
)

shared_module(
  'bridge',
  'runtimes/bridge.c',
  c_args: workload_flags,
  override_options: workload_options,
)

executable('make_store', 'make_store.c', dependencies: [store, reader, json_c])
executable('locate', 'locate.c', dependencies: client)
