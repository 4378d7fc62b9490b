# Each fuzz_NAME.c, with what it links.
fuzz_targets = {}
fuzz_targets += {'input': [formats]}
fuzz_targets += {'times': [times]}
fuzz_targets += {'perf_map': [indexer_readers]}
fuzz_targets += {'containers': [indexer_readers]}
fuzz_targets += {'hotspot': [indexer_readers]}
fuzz_targets += {'runtimes': [runtimes]}
fuzz_targets += {'protocol': [server]}
fuzz_targets += {'elf': [indexer_readers]}
fuzz_targets += {'indexer_answers': [index, xxhash]}
fuzz_targets += {'lines': [indexer_readers]}
fuzz_targets += {'store': [store, reader, xxhash, declare_dependency(sources: function_sums_sources)]}

foreach name, dependencies : fuzz_targets
  source = 'fuzz_' + name + '.c'
  if get_option('fuzz')
    executable('fuzz_' + name, source, dependencies: dependencies, link_args: '-fsanitize=fuzzer')
  else
    # Compiled all the same, so that the target keeps up with the code and is linted.
    static_library('fuzz_' + name, source, dependencies: dependencies)
  endif
endforeach
