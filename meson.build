project(
  'lookback',
  'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'werror=true', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
libexecdir = get_option('prefix') / get_option('libexecdir') / 'lookback'

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DLOOKBACK_VERSION="@0@"'.format(meson.project_version()),
  '-Wshadow',
  '-Wmissing-prototypes',
  language: 'c',
)

# Headers are named from the top ("client/query/reader.h"), from daemon/lib/ ("base/log.h") or from
# daemon/ ("store/store.h"). The last is not on the client's path.
includes = include_directories('.', 'daemon/lib')

json_c = dependency('json-c')
libsystemd = dependency('libsystemd')
libzstd = dependency('libzstd')
threads = dependency('threads')
xxhash = dependency('libxxhash')

subdir('bpf')
subdir('daemon')
subdir('client')
subdir('docs')
subdir('systemd')
if get_option('tests')
  subdir('tests')
endif
