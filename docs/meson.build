scdoc = find_program('scdoc')

manuals = ['lookback.1', 'lookbackd.8']

foreach manual : manuals
  custom_target(
    input: manual + '.scd',
    output: manual,
    command: scdoc,
    feed: true,
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man' + manual.split('.')[-1],
  )
endforeach
