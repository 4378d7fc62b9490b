# systemd reads these under both /usr and /usr/local, and never in a multiarch library folder.
unitdir = 'lib/systemd/system'
program_dirs = {
  'bindir': get_option('prefix') / get_option('bindir'),
  'sbindir': get_option('prefix') / get_option('sbindir'),
}

foreach unit : ['lookbackd.service', 'lookback-push.service']
  configure_file(input: unit + '.in', output: unit, configuration: program_dirs, install_dir: unitdir)
endforeach

install_data('lookback.sysusers', rename: 'lookback.conf', install_dir: 'lib/sysusers.d')

# Not into /etc, where installing again would overwrite the operator's settings.
install_data('lookback.conf', install_dir: get_option('datadir') / 'doc/lookback/examples')
