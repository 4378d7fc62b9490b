foreach program : ['lookback', 'lookbackd']
  install_data(
    'lookback.bash',
    rename: program,
    install_dir: get_option('datadir') / 'bash-completion/completions',
  )
endforeach

install_data('_lookback', install_dir: get_option('datadir') / 'zsh/site-functions')
